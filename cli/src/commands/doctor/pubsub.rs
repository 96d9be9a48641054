//! A Pub/Sub topic and its subscriptions.

use watchpost_config::PubSubSink;
use watchpost_queue::pubsub::{self, Admin};

use super::Report;

pub async fn topic(name: &str, settings: &PubSubSink, report: &mut Report) {
    let credentials =
        pubsub::emulator().map_or("your Application Default Credentials", |_| "no credentials, at the emulator");
    report.section(format_args!("Sink {name}"), credentials);
    let Some(admin) = report.require(Admin::new(settings), "gcloud auth application-default login") else { return };
    let fix = "correct `topic` or create it; to check it, you need roles/pubsub.viewer";
    let Some(mut subscriptions) = report.require(admin.subscriptions(&settings.topic).await, fix) else { return };
    report.fine("the topic exists");

    subscriptions.retain(|found| settings.subscription.as_ref().is_none_or(|ours| *ours == found.name));
    if subscriptions.is_empty() {
        let wanted = settings.subscription.as_deref().unwrap_or("NAME");
        let fix =
            format!("gcloud pubsub subscriptions create {wanted} --topic {} --enable-message-ordering", settings.topic);
        return report.problem("its subscription is missing, so its messages are dropped", fix);
    }
    for found in &subscriptions {
        let name = &found.name;
        report.expect(
            found.enable_message_ordering,
            &format!("{name} keeps order"),
            &format!("{name} keeps no order, so an old state can win"),
            "create it again with --enable-message-ordering",
        );
        let topic = found.dead_letter_topic().ok_or_else(|| format!("{name} has no dead-letter topic"));
        let fix = format!("gcloud pubsub subscriptions update {name} --dead-letter-topic TOPIC");
        let Some(topic) = report.require(topic, &fix) else { continue };
        let Some(kept) = report.require(admin.subscriptions(topic).await, fix) else { continue };
        let fix = format!("gcloud pubsub subscriptions create NAME --topic {topic}");
        report.expect(!kept.is_empty(), "its dead letters are kept", "its dead letters are dropped", fix);
    }
    report.note(format_args!(
        "only Cloud Monitoring knows its backlog; for dead letters, see `watchpost dlq list {name}`"
    ));
}
