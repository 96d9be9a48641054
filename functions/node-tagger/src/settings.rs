use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use watchpost_config::{List, Located, Period, Route};
use watchpost_event::FieldPath;
use watchpost_runtime::{Function, Named, Needs, facts};

use crate::{
    NodeTagger,
    keys::{Keys, Pattern},
};

/// `functions.node-tagger`
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
#[schemars(with = "Written")]
pub struct Settings {
    sink: Option<Located<String>>,
    keys: Keys,
    prune: bool,
    resync: Period,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Written {
    sink: Option<Located<String>>,
    #[serde(default)]
    labels: List<Pattern>,
    #[serde(default)]
    annotations: List<Pattern>,
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Pattern>")]
    rename: BTreeMap<Pattern, Pattern>,
    prune: Option<bool>,
    resync: Option<Period>,
}

impl TryFrom<Written> for Settings {
    type Error = String;

    fn try_from(Written { sink, labels, annotations, rename, prune, resync }: Written) -> Result<Self, String> {
        let keys = Keys::new(&labels, &annotations, rename)?;
        Ok(Self { sink, keys, prune: prune.unwrap_or(true), resync: resync.unwrap_or(Period::seconds(4 * 3600)) })
    }
}

impl Settings {
    fn route(&self) -> Route {
        let mut route = Route::new(Self::NAME, "v1", "Node", &["spec.providerID", "metadata.creationTimestamp"])
            .without_deletions();
        let keys = [("labels", &self.keys.labels), ("annotations", &self.keys.annotations)]
            .into_iter()
            .flat_map(|(map, keys)| keys.iter().map(move |key| FieldPath::of(["metadata", map, &key.to_string()])));
        route.fields = route.fields.iter().cloned().chain(keys).collect();
        route.resync = Some(self.resync);
        route
    }
}

impl Named for Settings {
    const NAME: &str = "node-tagger";
}

impl watchpost_runtime::Settings for Settings {
    fn sink(&self) -> Option<&Located<String>> {
        self.sink.as_ref()
    }

    fn routes(&self) -> Vec<Route> {
        vec![self.route()]
    }

    fn needs(&self, cluster: &str) -> Needs {
        // IAM reads `$` as a variable and `?` as a wildcard.
        let in_a_policy = |tag: &Pattern| tag.to_string().replace('$', "${$}").replace('?', "${?}");
        let tags: Vec<_> = self.keys.tags().iter().map(in_a_policy).collect();
        facts::needs(include_str!("../facts.yaml"), &json!({"cluster": cluster, "tags": tags}))
    }

    fn warnings(&self) -> Vec<String> {
        let warnings = self.keys.warnings();
        #[cfg(feature = "google")]
        let warnings = [warnings, crate::gce::warnings(&self.keys)].concat();
        warnings
    }

    fn start(&self) -> Box<dyn Function> {
        let fieldset = self.route().projection().fieldset().into();
        Box::new(NodeTagger {
            keys: self.keys.clone(),
            prune: self.prune,
            fieldset,
            #[cfg(feature = "aws")]
            ec2: crate::ec2::Clients::default(),
        })
    }
}
