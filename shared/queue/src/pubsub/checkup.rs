//! For `watchpost doctor`: a topic and its subscriptions.

use watchpost_config::PubSubSink;

use super::{Admin, emulator};
use watchpost_checkup::{Checkup, Shell};

pub(super) async fn topic(name: &str, settings: &PubSubSink, checkup: &mut Checkup) {
    let credentials = match emulator() {
        Some(_) => "no credentials, at the emulator",
        None => "your Application Default Credentials",
    };
    checkup.section(format_args!("Sink {name}"), credentials);
    let sign_in = Shell::new("gcloud auth application-default login");
    let Some(admin) = checkup.require(Admin::new(settings), sign_in.as_fix()) else { return };
    let fix = "correct `topic` or create it; to check it, you need roles/pubsub.viewer";
    let Some(subscriptions) = checkup.require(admin.subscriptions_of(settings).await, fix) else { return };
    checkup.fine("the topic exists");

    if subscriptions.is_empty() {
        let fix = subscribe(&settings.topic, settings.subscription.as_deref());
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
        let fix = "give it a --dead-letter-topic, on which Pub/Sub's service agent may publish";
        let Some(topic) = checkup.require(topic, fix) else { continue };
        let Some(kept) = checkup.require(admin.subscriptions(topic).await, fix) else { continue };
        let fix = subscribe(topic, None);
        checkup.expect(!kept.is_empty(), "its dead letters are kept", "its dead letters are dropped", fix);
    }
    checkup.note(format_args!(
        "only Cloud Monitoring knows its backlog; for dead letters, see `watchpost dlq list {name}`"
    ));
}

/// The command that creates a subscription. Without a `name`, the subscription is named after its topic.
fn subscribe(topic: &str, name: Option<&str>) -> String {
    let like_topic = topic.replacen("/topics/", "/subscriptions/", 1);
    let create = Shell::new("gcloud pubsub subscriptions create").value(name.unwrap_or(&like_topic));
    create.words("--topic").value(topic).words("--enable-message-ordering").as_fix()
}
