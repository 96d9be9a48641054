use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use watchpost_config::{LabelSelector, Located, Period, Route};
use watchpost_event::FieldPath;
use watchpost_kubernetes::Meta;
use watchpost_runtime::{Function, Named, Needs, facts};

use crate::{
    NamespaceValues, RELEASE_API,
    pace::{Pace, Pacer},
};

/// `functions.namespace-values`
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
#[schemars(with = "Written")]
pub struct Settings {
    sink: Option<Located<String>>,
    prefix: String,
    source: ReadFrom,
    pub(crate) values_key: String,
    pub(crate) selector: LabelSelector,
    pace: Pace,
    resync: Period,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Written {
    sink: Option<Located<String>>,
    prefix: Option<String>,
    #[serde(default)]
    source: ReadFrom,
    values_key: Option<String>,
    #[serde(default)]
    release_selector: LabelSelector,
    #[serde(default)]
    all_releases: bool,
    #[serde(default)]
    pace: Pace,
    resync: Option<Period>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ReadFrom {
    #[default]
    Annotations,
    Labels,
    Both,
}

impl TryFrom<Written> for Settings {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        if written.all_releases != written.release_selector.as_str().is_empty() {
            return Err(
                "give either `releaseSelector` or `allReleases: true`: each patch makes Flux run a Helm upgrade",
            );
        }
        let prefix = written.prefix.unwrap_or_else(|| "namespace.cozystack.io/".into());
        if prefix.is_empty() || prefix.contains('*') {
            return Err("write `prefix` like example.org/, with no `*`");
        }
        if !prefix.contains('/') && prefix.contains('.') && prefix.ends_with(char::is_alphanumeric) {
            return Err(
                "`prefix` looks like a domain, so every value's name would begin with `/`; add that to its end",
            );
        }
        let values_key = written.values_key.unwrap_or_else(|| "_namespace".into());
        if values_key.is_empty() {
            return Err("`valuesKey` is empty");
        }
        let Written { sink, source, release_selector: selector, pace, resync, .. } = written;
        Ok(Self {
            sink,
            prefix,
            source,
            values_key,
            selector,
            pace,
            resync: resync.unwrap_or(Period::seconds(4 * 3600)),
        })
    }
}

impl Settings {
    /// Labels come first, so that an annotation wins.
    fn sources<T>(&self, labels: T, annotations: T) -> impl Iterator<Item = T> + use<T> {
        let labels = (self.source != ReadFrom::Annotations).then_some(labels);
        let annotations = (self.source != ReadFrom::Labels).then_some(annotations);
        labels.into_iter().chain(annotations)
    }

    /// The map that a Namespace's releases should have.
    pub(crate) fn wanted(&self, namespace: &Meta) -> BTreeMap<String, String> {
        let all = self.sources(&namespace.labels, &namespace.annotations).flatten();
        all.filter_map(|(key, value)| Some((key.strip_prefix(&self.prefix)?.to_owned(), value.clone()))).collect()
    }
}

impl Named for Settings {
    const NAME: &str = "namespace-values";
}

impl watchpost_runtime::Settings for Settings {
    fn sink(&self) -> Option<&Located<String>> {
        self.sink.as_ref()
    }

    fn routes(&self) -> Vec<Route> {
        let mut namespaces = Route::new("namespace-values.namespaces", "v1", "Namespace", &[]).without_deletions();
        let family = format!("{}*", self.prefix);
        namespaces.fields =
            self.sources("labels", "annotations").map(|map| FieldPath::of(["metadata", map, &family])).collect();
        namespaces.resync = Some(self.resync);

        // Send the generation in place of the spec, whose values may hold passwords.
        let fields = ["metadata.generation", "metadata.labels"];
        let mut releases =
            Route::new("namespace-values.releases", RELEASE_API, "HelmRelease", &fields).without_deletions();
        releases.watch.label_selector = self.selector.clone();
        releases.follow_up = self.pace.follow_ups().into_iter().collect();
        vec![namespaces, releases]
    }

    fn needs(&self, _: &str) -> Needs {
        facts::needs(include_str!("../facts.yaml"), &json!({}))
    }

    fn start(&self) -> Box<dyn Function> {
        Box::new(NamespaceValues { settings: self.clone(), pacer: Pacer::new(self.pace) })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_wanted_map_is_the_prefixed_keys_of_the_chosen_source() {
        let namespace =
            json!({"labels": {"p/host": "label", "p/tier": "1"}, "annotations": {"p/host": "note", "owner": "x"}});
        for (source, expected) in [
            ("annotations", json!({"host": "note"})),
            ("labels", json!({"host": "label", "tier": "1"})),
            ("both", json!({"host": "note", "tier": "1"})),
        ] {
            let settings =
                Settings::deserialize(json!({"allReleases": true, "prefix": "p/", "source": source})).unwrap();
            assert_eq!(json!(settings.wanted(&Meta::deserialize(&namespace).unwrap())), expected);
        }
    }

    #[test]
    fn choosing_every_release_must_be_explicit() {
        for written in [json!({}), json!({"releaseSelector": ""}), json!({"releaseSelector": "a", "allReleases": true})]
        {
            assert!(Settings::deserialize(written).unwrap_err().to_string().starts_with("give either"));
        }
    }
}
