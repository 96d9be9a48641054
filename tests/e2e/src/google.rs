//! The same functions and the same file, on Google Cloud.

mod connections;
mod labels;
mod pubsub;
mod serve;

use serde_json::{Value, json};

use crate::support::{QUICK, event_for};

fn config(sink: &str) -> String {
    format!(
        "cluster: lab\nsinks: {{out: {sink}}}\nfunctions: {{node-tagger: {{sink: out, labels: [team, example.com/tier]}}}}\ntuning: {{{QUICK}}}"
    )
}

fn local() -> String {
    config("{stdout: {}}")
}

/// An event for a Node with this `team`, for a tagger with no connection.
fn node_event(provider_id: &str, team: &str) -> Value {
    let mut event = event_for("Node", None, provider_id.rsplit('/').next().unwrap());
    event["data"]["metadata"]["labels"] = json!({"team": team});
    event["data"]["spec"] = json!({"providerID": provider_id});
    event
}
