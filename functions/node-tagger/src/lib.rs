//! Copies chosen labels and annotations of a Node onto the cloud VM behind it.

mod provider_id;
mod settings;

use serde::Deserialize;
use watchpost_event::{Change, Event};
use watchpost_kubernetes::Meta;
use watchpost_runtime::{Context, Failure, Named, Outcome, async_trait};
use watchpost_tagging::{Finder, Job, Keys, Kind, Page, Prune, Request, past_states};

pub use settings::Settings;

#[derive(Deserialize)]
struct Node {
    metadata: Meta,
    #[serde(default)]
    spec: NodeSpec,
}

#[derive(Default, Deserialize)]
struct NodeSpec {
    #[serde(default, rename = "providerID")]
    provider_id: String,
}

struct VmFinder {
    /// The hash of our route's fields. An event with another hash came from a forwarder with different settings.
    fieldset: String,
}

#[async_trait]
impl Finder for VmFinder {
    const FUNCTION: &str = Settings::NAME;
    const KIND: Kind = Kind::Instance;

    async fn jobs(&self, event: &Event, _after: &str, keys: &Keys, context: &Context) -> Result<Page, Outcome> {
        if event.object.kind != "Node" {
            return Err(Outcome::skipped("not a Node"));
        }
        if event.change == Change::Deleted {
            return Err(Outcome::skipped("the VM of a deleted Node keeps its tags"));
        }
        let node = current_node(event, context).await?.ok_or_else(|| Outcome::skipped("the Node is gone"))?;
        if node.spec.provider_id.is_empty() {
            return Err(Outcome::waiting("the Node has no providerID yet"));
        }
        let past = past_states(event, &node.metadata);
        let request = Request {
            wanted: keys.wanted(&node.metadata.labels, &node.metadata.annotations),
            past: past.iter().map(|state| keys.wanted(state.labels(), state.annotations())).collect(),
            // If the forwarder selects different keys, a label missing from the event may still be on the Node.
            prune: if event.fieldset == self.fieldset { Prune::Always } else { Prune::WhenItsLabelGoes },
            just_changed: event.change == Change::Changed,
            created: node.metadata.creation_timestamp,
        };
        let resource = provider_id::parse(&node.spec.provider_id).map_err(Outcome::skipped)?;
        Ok(Job { cluster: event.cluster.clone(), resource, request }.into())
    }
}

/// Reads the live Node, since the event may be stale. With no connection to the cluster, uses the event's copy.
async fn current_node(event: &Event, context: &Context) -> Result<Option<Node>, Failure> {
    match context.fleet.connection(&event.cluster).await? {
        Some(connection) => Ok(connection.api("v1", "nodes").get(&event.object.name).await?),
        None if event.gone => Ok(None),
        None if event.truncated => Err(Failure::reject("the event was too large to carry the Node's keys")),
        None => Ok(Some(event.decode()?)),
    }
}
