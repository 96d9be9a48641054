use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use watchpost_config::{History, List, Located, Period, Route};
use watchpost_runtime::{Function, Named, Needs, facts};
use watchpost_tagging::{Also, Keys, Pattern, Prune, Selection, Tagger};

use crate::VmFinder;

/// The delay of a follow-up. By then, the network plugin has attached a new Node's initial interfaces.
const LOOK_FOR_ATTACHMENTS_AFTER: Period = Period::seconds(600);

/// `functions.node-tagger`
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
#[schemars(with = "Written")]
pub struct Settings {
    sink: Option<Located<String>>,
    keys: Keys,
    also: Vec<Also>,
    prune: Prune,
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
    /// What is deleted with a VM, and gets its tags.
    #[serde(default)]
    also: List<Also>,
    /// With `true`, every managed tag that nothing asks for is deleted, and with `false` none is.
    /// Left out, a tag is deleted only when its label is seen to go.
    prune: Option<bool>,
    resync: Option<Period>,
}

impl TryFrom<Written> for Settings {
    type Error = String;

    fn try_from(Written { sink, labels, annotations, rename, also, prune, resync }: Written) -> Result<Self, String> {
        let selection =
            Selection { labels: labels.to_vec(), annotations: annotations.to_vec(), ..Selection::default() };
        let keys = Keys::new(selection, rename)?;
        Ok(Self {
            sink,
            keys,
            also: also.to_vec(),
            prune: Prune::from_setting(prune),
            resync: resync.unwrap_or(Period::seconds(4 * 3600)),
        })
    }
}

impl Settings {
    fn route(&self) -> Route {
        let mut route = Route::new(Self::NAME, "v1", "Node", &["spec.providerID", "metadata.creationTimestamp"])
            .without_deletions();
        route.fields = route.fields.iter().cloned().chain(self.keys.selection.fields()).collect();
        if !self.also.is_empty() {
            route.follow_up = [LOOK_FOR_ATTACHMENTS_AFTER].into_iter().collect();
        }
        route.previous = self.prune.needs_previous();
        route.target.history = History::Interim;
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
        let settings = json!({"cluster": cluster, "tags": self.keys.tags_in_a_policy(), "also": self.also});
        facts::needs(include_str!("../facts.yaml"), &settings)
    }

    fn warnings(&self) -> Vec<String> {
        watchpost_tagging::warnings(&self.keys)
    }

    fn start(&self) -> Box<dyn Function> {
        let fieldset = self.route().projection().fieldset().into();
        Box::new(Tagger::new(VmFinder { fieldset }, self.keys.clone(), self.also.clone(), self.prune))
    }
}
