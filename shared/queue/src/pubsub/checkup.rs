//! For `watchpost doctor`: a topic and its subscriptions.

use watchpost_config::PubSubSink;

use super::{Admin, emulator};
use crate::Checkup;

pub(super) async fn topic(name: &str, settings: &PubSubSink, checkup: &mut Checkup) {
    let credentials = match emulator() {
        Some(_) => "no credentials, at the emulator",
        None => "your Application Default Credentials",
    };
    checkup.section(format_args!("Sink {name}"), credentials);
    let Some(admin) = checkup.require(Admin::new(settings), "gcloud auth application-default login") else { return };
    let fix = "correct `topic` or create it; to check it, you need roles/pubsub.viewer";
    let Some(subscriptions) = checkup.require(admin.subscriptions_of(settings).await, fix) else { return };
    checkup.fine("the topic exists");

    if subscriptions.is_empty() {
        let wanted = settings.subscription.as_deref().unwrap_or("NAME");
        let fix =
            format!("gcloud pubsub subscriptions create {wanted} --topic {} --enable-message-ordering", settings.topic);
        return checkup.problem("its subscription is missing, so its messages are dropped", fix);
    }
    for found in &subscriptions {
        let name = &found.name;
        checkup.expect(
            found.enable_message_ordering,
            &format!("{name} keeps order"),
            &format!("{name} keeps no order, so an old state can win"),
            "create it again with --enable-message-ordering",
        );
        let topic = found.dead_letter_topic().ok_or_else(|| format!("{name} has no dead-letter topic"));
        let fix = format!("gcloud pubsub subscriptions update {name} --dead-letter-topic TOPIC");
        let Some(topic) = checkup.require(topic, &fix) else { continue };
        let Some(kept) = checkup.require(admin.subscriptions(topic).await, fix) else { continue };
        let fix = format!("gcloud pubsub subscriptions create NAME --topic {topic}");
        checkup.expect(!kept.is_empty(), "its dead letters are kept", "its dead letters are dropped", fix);
    }
    checkup.note(format_args!(
        "only Cloud Monitoring knows its backlog; for dead letters, see `watchpost dlq list {name}`"
    ));
}
