//! Heartbeats and outcomes in CloudWatch's embedded format, which turns a log line into metrics.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use watchpost_queue::{Content, Delivery};

use crate::{Outcome, Status};

/// Counts by cluster and metric. Zeros are left out, since each series is billed by the hour.
type Counts = BTreeMap<(String, &'static str), usize>;

/// These metrics are also published without the cluster dimension, so that one alarm covers a fleet.
const FLEET_WIDE: [&str; 2] = ["FailedChecks", "Rejected"];

/// Every heartbeat repeats how many checks last failed, so that an alarm stays up between self-checks.
pub(super) fn count(deliveries: &[Delivery], outcomes: &[Outcome], failed_checks: impl Fn(&str) -> usize) -> Counts {
    let mut counts = Counts::new();
    for (delivery, outcome) in deliveries.iter().zip(outcomes) {
        let series = match Content::parse(&delivery.body) {
            Ok(Content::Heartbeat(beat)) => {
                counts.insert((beat.cluster.clone(), "FailedChecks"), failed_checks(&beat.cluster));
                (beat.cluster, "Heartbeats")
            }
            Ok(Content::Event(event)) => (event.cluster, metric(outcome.status)),
            Err(_) => ("unknown".into(), metric(outcome.status)),
        };
        *counts.entry(series).or_default() += 1;
    }
    counts.retain(|_, count| *count > 0);
    counts
}

pub(super) fn lines(function: &str, counts: Counts, unix_millis: u128) -> Vec<Value> {
    let line = |((cluster, metric), count): ((String, &str), usize)| {
        let mut dimensions = vec![json!(["FunctionName", "Cluster"])];
        if FLEET_WIDE.contains(&metric) {
            dimensions.push(json!(["FunctionName"]));
        }
        let declared =
            json!({"Namespace": "watchpost", "Dimensions": dimensions, "Metrics": [{"Name": metric, "Unit": "Count"}]});
        json!({
            "_aws": {"Timestamp": unix_millis, "CloudWatchMetrics": [declared]},
            "FunctionName": function, "Cluster": cluster, metric: count,
        })
    };
    counts.into_iter().map(line).collect()
}

fn metric(status: Status) -> &'static str {
    match status {
        Status::Changed => "Changed",
        Status::Unchanged => "Unchanged",
        Status::Skipped => "Skipped",
        Status::Waiting => "Waiting",
        Status::Rejected => "Rejected",
        Status::Failed => "Failed",
    }
}

#[cfg(test)]
mod tests {
    use watchpost_event::{Change, Event, Heartbeat, Identity};

    use super::*;
    use crate::Failure;

    #[test]
    fn outcomes_and_heartbeats_are_counted_by_cluster() {
        let event =
            |cluster: &str| Event::new("1".into(), cluster.into(), Change::Added, Identity::default()).to_json();
        let beat = Heartbeat::new("a", "sink", "2026-12-25T10:00:00Z".parse().unwrap()).to_json();
        let deliveries = [event("a"), event("b"), event("b"), beat, "?".into()].map(|body| Delivery::new("id", body));
        let rejected = || Outcome::from(Failure::reject("no"));
        let outcomes =
            [Outcome::done(Vec::new()), rejected(), rejected(), Outcome::skipped(""), Failure::retry("no").into()];

        let lines = lines("f", count(&deliveries, &outcomes, |_| 0), 7);
        let summary = |line: &Value| {
            let name = line["_aws"]["CloudWatchMetrics"][0]["Metrics"][0]["Name"].as_str().unwrap();
            format!("{} {name} {}", line["Cluster"].as_str().unwrap(), line[name])
        };
        let summaries: Vec<_> = lines.iter().map(summary).collect();
        assert_eq!(summaries, ["a Heartbeats 1", "a Unchanged 1", "b Rejected 2", "unknown Failed 1"]);
        let dimensions = &lines[2]["_aws"]["CloudWatchMetrics"][0]["Dimensions"];
        assert_eq!(dimensions, &json!([["FunctionName", "Cluster"], ["FunctionName"]]));
    }
}
