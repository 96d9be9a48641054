//! What a real server would refuse of Kubernetes' own kinds. A made-up cluster that took it would let a test pass.

use anyhow::ensure;
use watchpost_config::Watch;
use watchpost_forwarder::BUILT_IN_GROUPS;

use crate::object;

/// Kubernetes' own kinds that have no namespace, apart from those whose name says so.
const WITHOUT_NAMESPACE: &str = "APIService CSIDriver CSINode CertificateSigningRequest CustomResourceDefinition \
    DeviceClass FlowSchema IPAddress IngressClass MutatingWebhookConfiguration Namespace Node PersistentVolume \
    PriorityClass PriorityLevelConfiguration ResourceSlice RuntimeClass ServiceCIDR StorageClass \
    ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment \
    VolumeAttributesClass";

/// The fields that a field selector may name besides `metadata.name` and `metadata.namespace`, for the common kinds.
const SELECTABLE: [(&str, &str, &str); 13] = [
    ("apps/v1", "DaemonSet", ""),
    ("apps/v1", "Deployment", ""),
    ("batch/v1", "CronJob", ""),
    ("batch/v1", "Job", "status.successful"),
    ("v1", "ConfigMap", ""),
    (
        "v1",
        "Event",
        "involvedObject.apiVersion involvedObject.fieldPath involvedObject.kind involvedObject.name \
        involvedObject.namespace involvedObject.resourceVersion involvedObject.uid reason reportingComponent source type",
    ),
    ("v1", "Namespace", "status.phase"),
    ("v1", "Node", "spec.unschedulable"),
    ("v1", "PersistentVolume", ""),
    ("v1", "PersistentVolumeClaim", ""),
    (
        "v1",
        "Pod",
        "spec.hostNetwork spec.nodeName spec.restartPolicy spec.schedulerName spec.serviceAccountName \
        status.nominatedNodeName status.phase status.podIP status.podIPs",
    ),
    ("v1", "Secret", "type"),
    ("v1", "Service", "spec.clusterIP spec.type"),
];

pub fn is_built_in(api_version: &str) -> bool {
    let group = object::group(api_version);
    !group.contains('.') || BUILT_IN_GROUPS.contains(&group)
}

pub fn has_no_namespace(api_version: &str, kind: &str) -> bool {
    is_built_in(api_version) && WITHOUT_NAMESPACE.split(' ').any(|known| known == kind)
}

/// Refuses a kind that one of the oldest groups lacks. Newer groups still gain kinds.
pub fn check_kind(api_version: &str, kind: &str) -> Result<(), String> {
    let is_known =
        !["v1", "apps/v1", "batch/v1"].contains(&api_version) || watchpost_protobuf::has_kind(api_version, kind);
    is_known.then_some(()).ok_or_else(|| format!("Kubernetes has no kind {kind} in {api_version}"))
}

pub fn check_watch(Watch { api_version, kind, namespaces, field_selector, .. }: &Watch) -> anyhow::Result<()> {
    check_kind(api_version, kind).map_err(anyhow::Error::msg)?;
    ensure!(
        namespaces.is_empty() || !has_no_namespace(api_version, kind),
        "a {kind} has no namespace; remove `namespaces`"
    );

    let Some((.., selectable)) = SELECTABLE.iter().find(|known| known.0 == api_version && known.1 == kind) else {
        return Ok(());
    };
    for field in field_selector.fields() {
        let is_selectable =
            selectable.split(' ').chain(["metadata.name", "metadata.namespace"]).any(|known| known == field);
        ensure!(is_selectable, "the API server can't select a {kind} by `{field}`; use `when` for that");
    }
    Ok(())
}
