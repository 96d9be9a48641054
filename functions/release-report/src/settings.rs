use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::json;
use watchpost_config::{List, Located, Name, Period, Route};
use watchpost_runtime::{Function, Named, Needs, facts};

use crate::{
    ReleaseReport,
    alert::{Notifier, Notify},
    owners::Owners,
    release::API,
};

/// `functions.release-report`
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    sink: Option<Located<String>>,
    /// Where HelmReleases and their storage are. Left out, it means everywhere.
    #[serde(deserialize_with = "at_least_one")]
    pub(crate) namespaces: List<Name>,
    pub(crate) grace: Period,
    pub(crate) notify: Option<Notify>,
    resync: Period,
}

/// Refuses an empty list. A template could render one by accident, and it would grant read access to every Secret.
fn at_least_one<'de, D: Deserializer<'de>>(from: D) -> Result<List<Name>, D::Error> {
    let namespaces = List::deserialize(from)?;
    if namespaces.is_empty() {
        return Err(D::Error::custom("`namespaces` is empty; list some, or leave the key out to watch them all"));
    }
    Ok(namespaces)
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            sink: None,
            namespaces: List::default(),
            grace: Period::seconds(120),
            notify: None,
            resync: Period::seconds(3600),
        }
    }
}

impl Settings {
    pub(crate) fn covers(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|listed| **listed == *namespace)
    }
}

impl Named for Settings {
    const NAME: &str = "release-report";
}

impl watchpost_runtime::Settings for Settings {
    fn sink(&self) -> Option<&Located<String>> {
        self.sink.as_ref()
    }

    fn routes(&self) -> Vec<Route> {
        // Leave out each condition's message, which may quote a release's values.
        let fields = [
            "metadata.generation",
            "status.conditions[*].type",
            "status.conditions[*].status",
            "status.conditions[*].reason",
            "status.conditions[*].observedGeneration",
            "status.history[*].version",
            "status.history[*].status",
        ];
        let mut releases = Route::new("release-report.releases", API, "HelmRelease", &fields).without_deletions();
        releases.resync = Some(self.resync);
        // Select only labels, so that the API server never sends us a Secret's payload.
        let mut storage = Route::new("release-report.storage", "v1", "Secret", &["metadata.labels"]);
        storage.watch.label_selector = "owner=helm".parse().expect("a valid selector");
        storage.target.follows_up_deletions = true;

        // Follow up just after the grace period and the usual timeouts. The resync covers longer timeouts.
        let waits = [self.grace, Period::seconds(5 * 60), Period::seconds(15 * 60)];
        for route in [&mut releases, &mut storage] {
            route.follow_up = waits.into_iter().map(Period::with_margin).collect();
            route.watch.namespaces = self.namespaces.clone();
        }
        vec![releases, storage]
    }

    fn needs(&self, _: &str) -> Needs {
        let notify = match &self.notify {
            Some(Notify::Service(service)) => json!({"service": service.to_string()}),
            Some(Notify::Url(_)) | None => json!({}),
        };
        let namespaces: Vec<_> = self.namespaces.iter().map(Name::to_string).collect();
        facts::needs(include_str!("../facts.yaml"), &json!({"notify": notify, "namespaces": namespaces}))
    }

    fn start(&self) -> Box<dyn Function> {
        let owners = Owners::within(&self.namespaces);
        Box::new(ReleaseReport { settings: self.clone(), notifier: Notifier::default(), owners })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_list_of_namespaces_is_not_taken_for_all_of_them() {
        let refusal = Settings::deserialize(json!({"namespaces": []})).unwrap_err();
        assert!(refusal.to_string().contains("leave the key out"));
        assert!(Settings::deserialize(json!({})).unwrap().covers("any"));
    }
}
