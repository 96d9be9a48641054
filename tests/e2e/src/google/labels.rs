use serde_json::Value;
use watchpost_lab::{
    Fault, Lab,
    ec2::Ec2,
    google::{self, Google, sets_labels},
};

use super::{local, node_event};
use crate::support::{invoke, statuses, text};

async fn label(lab: &Lab, args: &str, event: &Value) -> (String, String) {
    let outcome = invoke(lab, &local(), &format!("node-tagger {args}"), None, &[event]).await.remove(0);
    (text(&outcome, "/outcome").into(), text(&outcome, "/reason").into())
}

#[tokio::test]
async fn one_tagger_serves_both_clouds_and_skips_azure_by_name() {
    let lab = Lab::default();
    let (google, ec2) = tokio::join!(Google::start(&lab), Ec2::start(&lab));
    let [instance] = ec2.launch().await;
    let gce = node_event(&format!("{}/further/parts", google.launch("vm")), "Prod");
    assert_eq!((label(&lab, "--dry-run", &gce).await.0.as_str(), google.labels("vm").as_str()), ("changed", ""));

    let others =
        [instance.provider_id().as_str(), "azure:///subscriptions/s/vm", "gce://p/z"].map(|id| node_event(id, "Prod"));
    let outcomes = invoke(&lab, &local(), "node-tagger", None, &[&gce, &gce, &others[0], &others[1], &others[2]]).await;
    assert_eq!(statuses(&outcomes), ["changed", "unchanged", "changed", "skipped", "skipped"]);
    assert!(text(&outcomes[3], "/reason").ends_with("is on Azure, which is not supported"));
    assert_eq!([google.labels("vm"), ec2.tags(&instance).await], ["team=prod", "Name=vm team=Prod"]);
    assert_eq!(google.proxy.calls(sets_labels).len(), 1);
}

#[tokio::test]
async fn a_label_written_by_someone_else_between_our_read_and_our_write_survives() {
    let lab = Lab::default();
    let google = Google::start(&lab).await;
    let event = node_event(&google.launch("vm"), "a");
    let held = google.proxy.inject(sets_labels, Fault::Delay).times(1);
    let edit_meanwhile = async {
        held.fired(1).await;
        google.set_label("vm", "theirs", "1");
        held.clear();
    };
    assert_eq!(tokio::join!(label(&lab, "", &event), edit_meanwhile).0.0, "changed");
    assert_eq!((google.labels("vm").as_str(), google.proxy.calls(sets_labels).len()), ("team=a theirs=1", 2));
}

#[tokio::test]
async fn a_failed_operation_or_a_denial_is_retried_and_bad_input_is_not() {
    let lab = Lab::default();
    let google = Google::start(&lab).await;
    let event = node_event(&google.launch("vm"), "a");
    google.fail_next_operation();
    assert_eq!(label(&lab, "", &event).await, ("failed".into(), "INTERNAL_ERROR: Please try again (HTTP 503)".into()));

    for (status, reason, outcome) in [(403, "forbidden", "failed"), (400, "invalid", "rejected")] {
        google.proxy.inject(sets_labels, Fault::Answer(google::error(status, reason, "no"))).times(1);
        assert_eq!(label(&lab, "", &event).await, (outcome.into(), format!("{reason}: no (HTTP {status})")));
    }
    assert_eq!(label(&lab, "", &node_event("gce://lab/europe-west1-b/gone", "a")).await.0, "skipped");

    for number in 0..64 {
        google.set_label("vm", &format!("theirs{number}"), "");
    }
    assert_eq!(label(&lab, "", &event).await, ("rejected".into(), "team: the VM already has 64 labels".into()));
}

#[tokio::test]
async fn a_rate_limit_and_a_busy_resource_are_waited_out_until_the_deadline() {
    let lab = Lab::default();
    let google = Google::start(&lab).await;
    let provider_id = google.launch("vm");
    let rate_limit = || Fault::Answer(google::error(403, "rateLimitExceeded", "no"));
    let limited = google.proxy.inject(sets_labels, rate_limit()).times(1);
    google.keep_busy("vm", 1);
    assert_eq!(label(&lab, "", &node_event(&provider_id, "a")).await.0, "changed");
    assert_eq!((google.labels("vm").as_str(), limited.count()), ("team=a", 1));

    let hurried = "{functions: {node-tagger: {labels: [team]}}, tuning: {functionTimeout: 5s}}";
    let event = node_event(&provider_id, "b");
    google.proxy.inject(sets_labels, rate_limit()).times(1);
    google.keep_busy("vm", 1);
    for reason in ["rateLimitExceeded: no (HTTP 403)", "resourceNotReady: The resource 'vm' is not ready (HTTP 400)"] {
        let outcome = invoke(&lab, hurried, "node-tagger", None, &[&event]).await.remove(0);
        assert_eq!((text(&outcome, "/outcome"), text(&outcome, "/reason")), ("failed", reason));
    }
}

#[tokio::test]
async fn check_warns_of_keys_that_gce_cannot_take() {
    let lab = Lab::default();
    let check = lab
        .start(&mut lab.watchpost_command("functions: {node-tagger: {labels: [a.b, a-b]}}", "check"))
        .succeeds()
        .await;
    assert_eq!(
        check.stderr(),
        "warning: node-tagger: left out on GCE: a-b and a.b (as a-b): they convert to the same label\n"
    );
}
