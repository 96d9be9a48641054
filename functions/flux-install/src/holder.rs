//! Whether Flux itself applies an object. Two writers would undo each other for ever, so we stand back.

use serde_json::Value;

use crate::yaml::title;

/// Flux labels all that it applies with the name of the object that asked for it.
const LABELS: [(&str, &str); 3] = [
    ("kustomize.toolkit.fluxcd.io/name", "Kustomization"),
    ("helm.toolkit.fluxcd.io/name", "HelmRelease"),
    ("resourceset.fluxcd.controlplane.io/name", "ResourceSet"),
];

/// Such as `the Kustomization apps is in charge of FluxInstance/flux`.
pub(crate) fn manager_of(live: &Value) -> Option<String> {
    LABELS.iter().find_map(|(label, kind)| {
        let name = live["metadata"]["labels"][label].as_str()?;
        Some(format!("the {kind} {name} is in charge of {}", title(live)))
    })
}
