//! Detects objects that Flux itself applies. We leave those alone, since two writers would keep undoing each other.

use serde_json::Value;

use crate::yaml::title;

/// Flux labels all that it applies with the name of the object that asked for it.
const LABELS: [(&str, &str); 3] = [
    ("kustomize.toolkit.fluxcd.io/name", "Kustomization"),
    ("helm.toolkit.fluxcd.io/name", "HelmRelease"),
    ("resourceset.fluxcd.controlplane.io/name", "ResourceSet"),
];

/// Says which Flux object manages `live`, if any: `the Kustomization apps is in charge of FluxInstance/flux`.
pub(crate) fn manager_of(live: &Value) -> Option<String> {
    LABELS.iter().find_map(|(label, kind)| {
        let name = live["metadata"]["labels"][label].as_str()?;
        Some(format!("the {kind} {name} is in charge of {}", title(live)))
    })
}
