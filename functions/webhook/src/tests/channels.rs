//! `to` and `text`, related objects, and bodies that are not JSON.

use watchpost_config::OrderBy;

use super::*;
use crate::chat::{Piece, Service};

const NASTY: &str = "<!channel> <@1> @here a@b ``` [x](y) {{DATE(1)}}";

fn sent_to(channel: &str, text: &str, value: &str) -> Value {
    request(&format!("to: {channel}, text: '{text}'"), &added(value)).1["body"].take()
}

#[test]
fn a_value_mentions_nobody_and_ends_no_code_block_though_the_written_text_can() {
    let text = "<@7> {{ object.data.key }}";
    assert_eq!(
        sent_to("slack", text, NASTY),
        json!({"text": "<@7> &lt;!channel&gt; &lt;@\u{200b}1&gt; @\u{200b}here a@b ˋˋˋ [x](y) {{DATE(1)}}"})
    );
    assert_eq!(
        sent_to("chat", text, NASTY),
        json!({"text": "<@7> ‹!channel› ‹@\u{200b}1› @\u{200b}here a@b ˋˋˋ [x](y) {{DATE(1)}}"})
    );
    assert_eq!(
        sent_to("discord", text, NASTY),
        json!({
            "content": "<@7> \\<!channel\\> \\<@\u{200b}1\\> @\u{200b}here a@b ˋˋˋ \\[x\\](y) {{DATE(1)}}",
            "allowed_mentions": {"parse": [], "users": ["7"], "roles": []},
        })
    );
    let card = sent_to("teams", text, NASTY);
    let runs = &card["attachments"][0]["content"]["body"][0]["inlines"];
    assert_eq!(runs[1], json!({"type": "TextRun", "text": NASTY.replace("{{", "{\u{200b}{")}));
}

#[test]
fn a_long_message_keeps_its_written_text_and_the_end_of_its_log_in_a_closed_block() {
    let log = "<😀>\n".repeat(5000) + "the last line";
    let pieces = [Piece::Written("It fails: ".into()), Piece::Value("&".repeat(9000)), Piece::Log(log)];
    for (service, key, limit) in [(Service::Slack, "text", 4000), (Service::Discord, "content", 2000)] {
        let body = service.body(&pieces);
        let text = body[key].as_str().unwrap();
        assert!((limit - 20..=limit).contains(&text.encode_utf16().count()), "{}", text.len());
        assert!(text.starts_with("It fails: &") && text.ends_with("the last line\n```") && text.contains("…\n```\n…"));
    }
    let card = Service::Teams.body(&pieces).to_string();
    assert!(card.len() < 14_000 && card.contains("the last line"));
}

#[test]
fn an_object_picks_among_the_channels_and_anything_else_goes_to_the_fallback() {
    let hook = "to: '{{ object.data.key.team }}', fallback: slack, text: hello";
    for (value, channel) in [
        (json!({"team": " teams "}), "to teams"),
        (json!({"team": "https://example.org"}), "to slack"),
        (json!({}), "to slack"),
    ] {
        assert_eq!(request(hook, &added(value)).0, channel);
    }
}

#[test]
fn messages_wait_only_for_others_that_go_to_the_same_channel() {
    for (to, order) in [
        ("slack", OrderBy::Cluster),
        ("'{{ namespaceObject.metadata.labels.team }}', fallback: slack", OrderBy::Namespace),
        ("'{{ object.metadata.labels.team }}', fallback: slack", OrderBy::Object),
    ] {
        assert_eq!(settings(&parse(&format!("to: {to}, text: a")).unwrap()).routes()[0].order_by, order);
    }
}

#[test]
fn a_hook_may_read_only_what_its_expressions_name() {
    let needs = |text: &str| settings(&parse(&format!("to: slack, text: '{text}'")).unwrap()).needs("");
    assert!(!needs("see the logs of the namespaceObject").connection);
    let rules = needs("{{ namespaceObject.metadata.name }}").kubernetes;
    assert_eq!(rules, [watchpost_runtime::Rule::new("v1", "namespaces", "get")]);
}

#[test]
fn the_content_type_says_how_a_body_is_written() {
    for (content_type, body, written) in [
        ("application/x-www-form-urlencoded", "{a: '{{ object.data.key }}', b: [1, 2]}", "a=%3Cx%20%26%20y%3E&b=1&b=2"),
        ("application/x-www-form-urlencoded", "'a={{ object.data.key }}&b=1'", "a=%3Cx%20%26%20y%3E&b=1"),
        ("text/plain; charset=utf-8", "'is {{ object.data.key }}'", "is <x & y>"),
        ("application/xml", "'<a>{{ object.data.key }}</a>'", "<a>&lt;x &amp; y&gt;</a>"),
    ] {
        let hook = format!("{URL}, headers: {{content-type: '{content_type}'}}, body: {body}");
        assert_eq!(request(&hook, &added("<x & y>")).1["body"], written);
    }
}

#[test]
fn a_mistake_about_a_channel_or_a_related_object_is_refused_with_its_cause() {
    let with_permission =
        |rule| format!("to: slack, text: '{{{{ workloadObject }}}}', permissions: [{{apiGroups: [''], {rule}}}]");
    for (hook, cause) in [
        ("to: slak, text: a".into(), "there is no channel `slak`; did you mean `slack`?"),
        ("to: '{{ object.kind }}', fallback: pager, text: a".into(), "there is no channel `pager`"),
        ("to: '{{ object.kind }}', text: a".into(), "add `fallback`"),
        ("to: slack".into(), "needs `text`"),
        (format!("{URL}, text: a"), "need `to`"),
        (format!("{URL}, to: slack, text: a"), "there can be no `url`"),
        ("to: slack, text: '{{ group.size }}'".into(), "needs `groupBy`"),
        ("to: slack, groupBy: workload, text: '{{ group.count }}'".into(), "there is no `group.count`"),
        ("to: slack, text: '{{ logs }}'".into(), "watches Pods or Events"),
        ("to: slack, text: '{{ involvedObject.kind }}'".into(), "watches Events"),
        ("to: slack, text: '{{ workloadObject.kind }}'".into(), "add `permissions` with `get` on configmaps"),
        (with_permission("resources: [secrets], verbs: [get]"), "are not Secrets"),
        (with_permission("resources: [configmaps], verbs: [patch]"), "only the verb `get`"),
        (format!("{URL}, expect: response.code == 200"), "there is no `response.code`"),
        (format!("{URL}, keepFor: 1m"), "add a `when`"),
    ] {
        let error = parse(&hook).err().unwrap_or_else(|| panic!("{hook} was accepted"));
        assert!(error.contains(cause), "{hook}: {error}");
    }
}
