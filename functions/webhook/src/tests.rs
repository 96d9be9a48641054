mod channels;

use serde::de::MapAccess;
use serde_json::{Value, json};
use watchpost_config::{Config, Source};
use watchpost_event::{Cause, Change, Event};
use watchpost_runtime::{Catalog, Functions, Status, testing};

use super::*;

struct OnlyWebhook;

impl Catalog for OnlyWebhook {
    fn read<'de, A: MapAccess<'de>>(
        _: &str,
        section: &mut A,
    ) -> Result<Option<Box<dyn watchpost_runtime::Settings>>, A::Error> {
        Ok(Some(Box::new(section.next_value::<Settings>()?)))
    }
}

const URL: &str = "url: 'https://example.org/hook'";

const CHANNELS: &str =
    "{slack: {slack: {env: A}}, teams: {teams: {env: B}}, discord: {discord: {env: C}}, chat: {googleChat: {env: D}}}";

/// One hook called `h`, on ConfigMaps' `data`.
fn parse(rest: &str) -> Result<Config<Functions<OnlyWebhook>>, String> {
    let hook = format!("{{watch: {{apiVersion: v1, kind: ConfigMap}}, fields: [data], {rest}}}");
    let source = Source::new("test", format!("functions: {{webhook: {{hooks: {{h: {hook}}}, channels: {CHANNELS}}}}}"));
    let check = |config: &Config<Functions<OnlyWebhook>>| config.functions.diagnostics();
    Config::parse_and(&source, check).map_err(|error| error.to_string())
}

fn settings(config: &Config<Functions<OnlyWebhook>>) -> &dyn watchpost_runtime::Settings {
    config.functions.get("webhook").unwrap()
}

fn state(key: impl Into<Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "uid": "1"}, "data": {"key": key.into()}})
}

fn event(change: Change, mut object: Value, previous: Option<Value>) -> Event {
    if let Some(previous) = previous {
        object["previous"] = previous;
    }
    object["metadata"]["resourceVersion"] = "7".into();
    testing::event(change, object)
}

fn dry_run(rest: &str, event: &Event) -> Outcome {
    struct Started(Box<dyn Function>);
    #[async_trait]
    impl Function for Started {
        async fn handle(&self, event: &Event, context: &Context) -> Result<Outcome, Failure> {
            self.0.handle(event, context).await
        }
    }
    testing::plan(Started(settings(&parse(rest).unwrap()).start()), event)
}

/// Returns the planned request's method and URL, and then its headers and body.
fn request(rest: &str, event: &Event) -> (String, Value) {
    let outcome = dry_run(rest, event);
    let [Edit { key, to, .. }] = &outcome.changes[..] else { panic!("{outcome:?}") };
    (key.trim_start_matches("h: ").into(), to.clone())
}

fn added(key: impl Into<Value>) -> Event {
    event(Change::Added, state(key), None)
}

#[test]
fn an_objects_text_stays_text_in_a_url_a_body_and_a_message() {
    let nasty = "../\"a\"\n<!channel> & {{ event.id }}?x=1#";
    let hook = "url: 'https://example.org/a/{{ object.data.key }}?q={{ object.data.key }}', body: {note: 'is {{ object.data.key }}'}";
    let encoded = "..%2F%22a%22%0A%3C%21channel%3E%20%26%20%7B%7B%20event.id%20%7D%7D%3Fx%3D1%23";
    let (line, sent) = request(hook, &added(nasty));
    assert_eq!(line, format!("POST https://example.org/a/{encoded}?q={encoded}"));
    assert_eq!(sent["body"], json!({"note": format!("is {nasty}")}));

    let (_, sent) = request(&format!("{URL}, slack: '<!here> {{{{ object.data.key }}}}'"), &added(nasty));
    assert_eq!(sent["body"]["text"], "<!here> ../\"a\"\n&lt;!channel&gt; &amp; {{ event.id }}?x=1#");
}

#[test]
fn a_value_that_would_change_the_requests_shape_fails() {
    let in_path = "url: 'https://example.org/a/{{ object.data.key }}'";
    let in_header = &format!("{URL}, headers: {{X-Key: '{{{{ object.data.key }}}}'}}");
    for (hook, value) in [(in_path, ""), (in_path, "."), (in_path, ".."), (in_header, "a\r\nHost: elsewhere")] {
        assert_eq!(dry_run(hook, &added(value)).status, Status::Failed, "{value:?}");
    }
    assert_eq!(
        request("url: 'https://example.org/?q={{ object.data.key }}'", &added("")).0,
        "POST https://example.org/?q="
    );
}

#[test]
fn a_text_that_is_one_expression_keeps_its_type() {
    let body = r#"{list: '{{ [1, object.data.key] }}', map: '{{ {"a": {"b": "}}"}} }}', text: ' {{ 1 }}', fixed: [1, true, '2'], type: '{{ event.type }}'}"#;
    let (_, sent) = request(&format!("{URL}, body: {body}"), &added("x"));
    let expected =
        json!({"list": [1, "x"], "map": {"a": {"b": "}}"}}, "text": " 1", "fixed": [1, true, "2"], "type": "added"});
    assert_eq!(sent["body"], expected);
}

#[test]
fn a_deletion_takes_what_on_deleted_gives_and_a_delete_has_no_other_body() {
    let deleted = event(Change::Deleted, state("x"), None);
    let sent = |changes: &str| request(&format!("{URL}, method: PUT, body: 1, onDeleted: {{{changes}}}"), &deleted);
    assert_eq!(sent("method: DELETE"), ("DELETE https://example.org/hook".into(), json!({})));
    assert_eq!(sent("method: DELETE, body: 2").1, json!({"body": 2}));
    assert_eq!(sent("url: 'https://example.org/gone'"), ("PUT https://example.org/gone".into(), json!({"body": 1})));
    assert_eq!(request(URL, &deleted).1["body"]["type"], "watchpost.object.deleted");
}

#[test]
fn a_hook_about_changes_never_posts_from_a_to_a_unless_requested() {
    let hook = format!("{URL}, changesOnly: true, previous: true, events: [added, changed, deleted], slack: changed");
    let mut requested = state("a");
    requested["metadata"]["annotations"] = json!({"watchpost/requested-at": "now"});
    let mut asked_for = event(Change::Resynced, state("a"), None);
    asked_for.cause = Some(Cause::Requested);
    let mut secret = state("");
    secret["kind"] = "Secret".into();
    let mut changed_secret = event(Change::Changed, secret.clone(), Some(secret));
    changed_secret.route = "webhook.h".into();

    for (event, status) in [
        (event(Change::Changed, state("a"), Some(state("a"))), Status::Skipped),
        (event(Change::Resynced, state("a"), Some(state("a"))), Status::Skipped),
        (event(Change::Resynced, state("a"), None), Status::Skipped),
        (event(Change::Changed, state("a"), Some(requested.clone())), Status::Skipped),
        (event(Change::Resynced, state("b"), Some(state("a"))), Status::Changed),
        (event(Change::Deleted, state("a"), Some(state("a"))), Status::Changed),
        (event(Change::Changed, requested, Some(state("a"))), Status::Changed),
        (asked_for, Status::Changed),
        (changed_secret, Status::Changed),
    ] {
        assert_eq!(dry_run(&hook, &event).status, status, "{}", event.to_json());
    }
    let keeps_a_copy = format!("{URL}, previous: true");
    assert_eq!(dry_run(&keeps_a_copy, &event(Change::Resynced, state("a"), Some(state("a")))).status, Status::Changed);
}

#[test]
fn an_absent_previous_or_a_false_test_skips_and_any_other_failure_is_named() {
    let outcome = |rest: &str| {
        let Outcome { status, reason, .. } = dry_run(&format!("{URL}, previous: true, {rest}"), &added("hunter2"));
        format!("{status}: {reason}")
    };
    assert_eq!(outcome("slack: '{{ previous.data.key }}'"), "skipped: it has no previous state");
    assert_eq!(outcome("slack: '{{ previous == null ? 1 : previous.data.key }}'"), "changed: ");
    assert_eq!(outcome("if: event.type == 'changed'"), "skipped: its `if` is false");
    assert_eq!(
        outcome("slack: '{{ object.data.other }}'"),
        "failed: hook h: `object.data.other` failed: there is no `other`"
    );
    assert!(outcome("slack: '{{ object.data[object.data.key] }}'").ends_with("failed: a key or an element is missing"));
}

#[test]
fn a_truncated_event_erases_nothing() {
    let mut truncated = added("x");
    truncated.data = None;
    truncated.truncated = true;
    let status = |template: &str| dry_run(&format!("{URL}, body: '{{{{ {template} }}}}'"), &truncated).status;
    assert_eq!(status("object.?data.orValue({})"), Status::Failed);
    assert_eq!(status("object.metadata.name"), Status::Changed);
}

#[test]
fn a_dry_run_reads_no_secret_and_shows_none() {
    let hook = "url: {env: NOT_SET}, secrets: {key: {file: /none}}, body: '{{ secrets.key }}', \
        headers: {Authorization: Bearer hunter2, X-Key: {awsSecret: key}, X-Team: shop, X-Name: '{{ object.metadata.name }}'}";
    let headers = json!({"authorization": "HIDDEN", "x-key": "{awsSecret: key}", "x-team": "HIDDEN", "x-name": "a"});
    assert_eq!(
        request(hook, &added("x")),
        ("POST {env: NOT_SET}".into(), json!({"headers": headers, "body": "HIDDEN"}))
    );
    assert_eq!(request(&format!("{URL}, revealSecrets: true"), &added("hunter2")).1, json!({"body": "HIDDEN"}));
    assert_eq!(settings(&parse(hook).unwrap()).needs("").secrets.len(), 2);
}

#[test]
fn a_mistake_in_a_hook_is_refused_with_its_cause() {
    let in_url = |url: &str| format!("url: '{url}'");
    let with_url = |rest: &str| format!("{URL}, {rest}");
    for (hook, cause) in [
        (in_url("https://{{ object.metadata.name }}.example.org/"), "not in its scheme, host or port"),
        (in_url("https://example.org{{ object.metadata.name }}"), "not in its scheme, host or port"),
        (in_url("https:///{{ object.metadata.name }}"), "not in its scheme, host or port"),
        (in_url("{{ object.data.url }}"), "not in its scheme, host or port"),
        (in_url("https://example.org/%2{{ object.data.key }}"), "two digits"),
        (in_url("ftp://example.org/"), "starts with https://"),
        ("url: {evn: URL}".into(), "unknown key `evn`; the keys here are: env, file"),
        ("url: {key: url}".into(), "say where the secret is kept"),
        (with_url("slack: '{{ object.( }}'"), "bad CEL"),
        (with_url(r#"body: '{"a": "{{ object.kind }}"}'"#), "sent as a JSON string"),
        (with_url("slack: '{{ object.data'"), "no `}}`"),
        ("url: {env: URL}, slack: {{ object.kind }}".into(), "put quotes around"),
        (with_url("slack: '{{ .Message }}'"), "no Go template"),
        (with_url("slack: '{{ objet.data }}'"), "did you mean `object`?"),
        (with_url("body: {a: ['{{ previous.data }}']}"), "needs `previous: true`"),
        (with_url("onDeleted: {slack: '{{ previous.data }}'}"), "needs `previous: true`"),
        (with_url("if: has(previous.data)"), "needs `previous: true`"),
        (with_url("if: object.metadata.name"), "needs true or false"),
        (with_url("slack: '{{ event.kind }}'"), "there is no `event.kind`"),
        (with_url("slack: '{{ secrets.key }}'"), "there is no `secrets.key`"),
        (with_url("slack: a, body: b"), "not both"),
        (with_url("body: {'{{ object.kind }}': 1}"), "can't be a template"),
        (with_url("headers: {Host: a}"), "can't be set"),
        (with_url("previous: true, revealSecrets: true"), "in the checkpoint"),
        (with_url("coolDown: 1m"), "did you mean `cooldown`?"),
    ] {
        let error = parse(&hook).err().unwrap_or_else(|| panic!("{hook} was accepted"));
        assert!(error.contains(cause) && error.starts_with("test:1:"), "{hook}: {error}");
    }
}

#[test]
fn a_hook_with_content_of_its_own_is_sent_deletions_only_if_it_allows_for_them() {
    for (rest, takes_deletions, is_silent_at_first) in [
        ("slack: hello", false, true),
        ("slack: hello, changesOnly: false", false, false),
        ("slack: hello, when: 'true'", false, false),
        ("slack: hello, for: 1m", false, false),
        ("slack: hello, onDeleted: {slack: bye}", true, true),
        ("slack: hello, events: [added, deleted]", true, true),
        ("slack: '{{ event.type }}'", true, true),
        ("body: hello", false, false),
        ("body: hello, if: 'event.cause == \"\"'", true, false),
        ("method: PUT", true, false),
    ] {
        let route = settings(&parse(&format!("{URL}, {rest}")).unwrap()).routes().remove(0);
        let found = (route.events.contains(&Change::Deleted), route.changes_only);
        assert_eq!(found, (takes_deletions, is_silent_at_first), "{rest}");
    }
}

#[test]
fn a_deletion_whose_request_needs_a_field_is_made_from_the_last_state() {
    let mut identity = state("");
    identity.as_object_mut().unwrap().remove("data");
    let deletion = event(Change::Deleted, identity.clone(), Some(state("x")));
    for hook in [
        "url: 'https://example.org/{{ object.data.key }}', onDeleted: {method: DELETE}",
        "url: 'https://example.org/x', if: 'has(object.data.key)', onDeleted: {method: DELETE}",
    ] {
        assert_eq!(request(hook, &deletion).0, "DELETE https://example.org/x");
        assert_eq!(dry_run(hook, &event(Change::Deleted, identity.clone(), None)).status, Status::Rejected);
    }
    let names_the_event = format!("{URL}, slack: '{{{{ event.type }}}}: {{{{ object.data.key }}}}'");
    assert_eq!(request(&names_the_event, &deletion).1["body"]["text"], "deleted: x");
}

#[test]
fn a_secret_that_is_written_where_its_place_belongs_is_refused_and_not_shown() {
    for (rest, advice) in [
        ("url: {env: 'https://example.org/hunter2hunter2'}".into(), "takes the name of a variable"),
        (format!("{URL}, secrets: {{token: hunter2}}"), "say where the secret is kept"),
    ] {
        let refusal = parse(&rest).err().unwrap();
        assert!(refusal.contains(advice) && !refusal.contains("hunter2"), "{refusal}");
    }
}

#[test]
fn a_hook_counts_as_edited_when_its_request_changes_and_not_for_a_new_token() {
    let target = |rest: &str| settings(&parse(rest).unwrap()).routes().remove(0).origin;
    let plain = target(&format!("{URL}, body: 1"));
    assert_eq!(plain, target(&format!("{URL}, body: 1, headers: {{Authorization: new}}")));
    assert_ne!(plain, target(&format!("{URL}, body: 2")));
    assert_ne!(plain, target("url: 'https://example.org/other', body: 1"));
}

#[test]
fn what_was_delivered_is_deleted_though_if_has_been_edited_unless_that_asks_about_the_event() {
    let mut deletion = event(Change::Deleted, state(""), Some(state("gold")));
    for (test, is_delivered, status) in [
        ("object.data.key == 'silver'", true, Status::Changed),
        ("object.data.key == 'silver'", false, Status::Skipped),
        ("object.data.key == 'gold' && event.type == 'added'", true, Status::Skipped),
    ] {
        deletion.delivered = is_delivered;
        assert_eq!(dry_run(&format!("{URL}, if: \"{test}\", onDeleted: {{method: DELETE}}"), &deletion).status, status);
    }
}

#[test]
fn a_type_or_a_cause_that_no_event_has_is_refused() {
    for (test, advice) in [("event.type == 'modified'", "added, changed"), ("event.cause == 'unselect'", "unselected")]
    {
        assert!(parse(&format!("{URL}, if: \"{test}\"")).err().unwrap().contains(advice), "{test}");
    }
}

/// What an event of this hook carries of an object.
fn carried(keys: &str, object: &Value) -> Value {
    let source = Source::new("test", format!("functions: {{webhook: {{hooks: {{h: {{{URL}, {keys}}}}}}}}}"));
    let route = settings(&Config::parse(&source).unwrap()).routes().remove(0);
    route.projection().apply(object.to_string().as_bytes()).unwrap().object().clone()
}

#[test]
fn a_list_whose_size_is_read_keeps_the_elements_that_lack_the_chosen_field() {
    let pod = json!({"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "probe": 1}, {"name": "b"}]}});
    let hook = "watch: {apiVersion: v1, kind: Pod}, fields: ['spec.containers[*].probe'], if: size(object.spec.containers) > 1";
    assert_eq!(carried(hook, &pod)["spec"]["containers"], json!([{"probe": 1}, {}]));
}

#[test]
fn a_secrets_annotation_stays_blank_if_only_its_presence_is_tested() {
    let secret = json!({"metadata": {"name": "a", "annotations": {"copy": "hunter2"}}});
    for fields in ["fields: [type], ", ""] {
        let hook =
            format!("watch: {{apiVersion: v1, kind: Secret}}, {fields}if: has(object.metadata.annotations.copy)");
        assert_eq!(carried(&hook, &secret)["metadata"]["annotations"], json!({"copy": ""}));
    }
}
