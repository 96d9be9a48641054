//! `functions.volume-tagger`

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use watchpost_config::{History, List, Located, Period, Route};
use watchpost_event::Change;
use watchpost_runtime::{Function, Named, Needs, facts};
use watchpost_tagging::{Keys, Pattern, Prune, Selection, Tagger};

use crate::{DiskFinder, reads_namespaces};

/// The delay before a Namespace's claims are checked again. A claim's event may write labels that it read before the
/// Namespace was edited, and EC2's reads lag its writes. Both have settled by this time.
const CHECK_A_NAMESPACE_AFTER: Period = Period::seconds(120);

/// Copies the labels of a claim and its Namespace onto the disk behind it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
#[schemars(with = "Written")]
pub struct Settings {
    sink: Option<Located<String>>,
    keys: Keys,
    prune: Prune,
    resync: Period,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Written {
    /// Where its events go.
    sink: Option<Located<String>>,
    /// Of the claim.
    #[serde(default)]
    labels: List<Pattern>,
    /// Of the claim.
    #[serde(default)]
    annotations: List<Pattern>,
    /// Of its Namespace.
    #[serde(default)]
    namespace_labels: List<Pattern>,
    /// From a key to its tag's name.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Pattern>")]
    rename: BTreeMap<Pattern, Pattern>,
    /// With `true`, every managed tag that nothing asks for is deleted, and with `false` none is.
    /// Left out, a tag is deleted only when its label is seen to go.
    prune: Option<bool>,
    /// How often every claim is looked at again.
    resync: Option<Period>,
}

impl TryFrom<Written> for Settings {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        if written.labels.is_empty() && written.annotations.is_empty() && written.namespace_labels.is_empty() {
            return Err("give at least one key in `labels`, `annotations` or `namespaceLabels`".into());
        }
        let selection = Selection {
            labels: written.labels.to_vec(),
            annotations: written.annotations.to_vec(),
            namespace_labels: written.namespace_labels.to_vec(),
        };
        Ok(Self {
            sink: written.sink,
            keys: Keys::new(selection, written.rename)?,
            prune: Prune::from_setting(written.prune),
            resync: written.resync.unwrap_or(Period::seconds(4 * 3600)),
        })
    }
}

impl Named for Settings {
    const NAME: &str = "volume-tagger";
}

impl watchpost_runtime::Settings for Settings {
    fn sink(&self) -> Option<&Located<String>> {
        self.sink.as_ref()
    }

    fn routes(&self) -> Vec<Route> {
        let binding = ["spec.volumeName", "status.phase"];
        let mut claims =
            Route::new("volume-tagger.claims", "v1", "PersistentVolumeClaim", &binding).without_deletions();
        claims.fields = claims.fields.iter().cloned().chain(self.keys.selection.fields()).collect();
        claims.previous = self.prune.needs_previous();
        claims.target.history = History::Interim;
        claims.resync = Some(self.resync);
        if !reads_namespaces(&self.keys) {
            return vec![claims];
        }

        // Each claim gets its own `added` and resync events, so only a Namespace's edits need to be sent.
        let mut namespaces = Route::new("volume-tagger.namespaces", "v1", "Namespace", &[]);
        namespaces.fields = self.keys.selection.namespace_fields().collect();
        namespaces.events = [Change::Changed].into_iter().collect();
        namespaces.previous = self.prune.needs_previous();
        namespaces.target.history = History::Interim;
        namespaces.follow_up = [CHECK_A_NAMESPACE_AFTER].into_iter().collect();
        vec![claims, namespaces]
    }

    fn needs(&self, cluster: &str) -> Needs {
        let tags = self.keys.tags_in_a_policy();
        let settings = json!({"cluster": cluster, "tags": tags, "namespaceLabels": reads_namespaces(&self.keys)});
        facts::needs(include_str!("../facts.yaml"), &settings)
    }

    fn warnings(&self) -> Vec<String> {
        watchpost_tagging::warnings(&self.keys)
    }

    fn start(&self) -> Box<dyn Function> {
        Box::new(Tagger::new(DiskFinder, self.keys.clone(), Vec::new(), self.prune))
    }
}
