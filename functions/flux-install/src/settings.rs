use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use watchpost_config::{List, Located, NamespacedName, OrderBy, Period, Route};
use watchpost_runtime::{Function, Named, Needs, facts};

use crate::{CRD_API, FLUX_API, FluxInstall, NAMESPACE, OPERATOR, artifact::Puller, reference::Artifact};

/// `functions.flux-install`
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    sink: Option<Located<String>>,
    /// The one ConfigMap that counts as a request.
    pub(crate) request: NamespacedName,
    #[serde(default = "official")]
    pub(crate) repositories: List<Artifact>,
    #[serde(default)]
    plain_http: bool,
    #[serde(default = "five_minutes")]
    pub(crate) deadline: Period,
    #[serde(default = "hourly")]
    resync: Period,
}

fn official() -> List<Artifact> {
    [Artifact::official()].into_iter().collect()
}

fn five_minutes() -> Period {
    Period::seconds(300)
}

fn hourly() -> Period {
    Period::seconds(3600)
}

impl Named for Settings {
    const NAME: &str = "flux-install";
}

impl watchpost_runtime::Settings for Settings {
    fn sink(&self) -> Option<&Located<String>> {
        self.sink.as_ref()
    }

    /// Routes for the request ConfigMap, and for each kind of object that an install waits for.
    fn routes(&self) -> Vec<Route> {
        let valid = "built from names";
        // Send `resourceVersion` in place of the content, since a manifest is large and a Secret must not leak.
        let mut request = Route::new("flux-install.request", "v1", "ConfigMap", &["metadata.resourceVersion"]);
        request.watch.field_selector = format!("metadata.name={}", self.request.name).parse().expect(valid);
        request.resync = Some(self.resync);
        let mut credentials = Route::new("flux-install.credentials", "v1", "Secret", &["metadata.resourceVersion"]);

        let mut crds = Route::new(
            "flux-install.crds",
            CRD_API,
            "CustomResourceDefinition",
            &["status.conditions[type=Established].status"],
        );
        crds.watch.label_selector = format!("app.kubernetes.io/name={OPERATOR}").parse().expect(valid);
        let rollout =
            ["status.observedGeneration", "status.replicas", "status.updatedReplicas", "status.availableReplicas"];
        let mut operator = Route::new("flux-install.operator", "apps/v1", "Deployment", &rollout);
        operator.watch.label_selector = crds.watch.label_selector.clone();
        let readiness = ["status.conditions[type=Ready].status", "status.conditions[type=Ready].observedGeneration"];
        let mut instance = Route::new("flux-install.instance", FLUX_API, "FluxInstance", &readiness);
        // The FluxInstance CRD does not exist until the install creates it.
        instance.watch.optional = true;

        for route in [&mut request, &mut credentials] {
            route.watch.namespaces = [self.request.namespace.clone()].into_iter().collect();
        }
        // Use a field selector: `namespaces` needs a Role in `flux-system`, which doesn't exist before the install.
        instance.watch.field_selector = format!("metadata.namespace={NAMESPACE}").parse().expect(valid);
        // Follow-ups catch changes that no route watches, and report what is still not ready at the deadline.
        let waits = [Period::seconds(5), Period::seconds(30), self.deadline.with_margin(), (*self.deadline * 3).into()];
        for route in [&mut request, &mut operator, &mut instance] {
            route.follow_up = waits.into_iter().collect();
        }
        let in_one_line = |mut route: Route| {
            route.order_by = OrderBy::Cluster;
            route.without_deletions()
        };
        [request, credentials, crds, operator, instance].map(in_one_line).into()
    }

    fn needs(&self, _: &str) -> Needs {
        facts::needs(include_str!("../facts.yaml"), &json!({}))
    }

    fn start(&self) -> Box<dyn Function> {
        Box::new(FluxInstall { settings: self.clone(), puller: Puller::new(self.plain_http) })
    }
}
