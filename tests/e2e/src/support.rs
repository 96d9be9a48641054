//! Helpers that many tests share.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use serde_json::{Value, json};
use watchpost_lab::{Call, Fault, InjectedFault, Lab, Proxy, Watchpost, eventually, kube::Kube};

/// Short waits, so that a test spends its time on work.
pub const QUICK: &str = "maxBackoff: 500ms, checkpointInterval: 100ms, drainTimeout: 2s";

/// The text at a JSON pointer, or nothing.
pub fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub fn name(event: &Value) -> &str {
    text(event, "/data/metadata/name")
}

pub fn change(event: &Value) -> &str {
    text(event, "/type").trim_start_matches("watchpost.object.")
}

/// Such as `added worker-1`.
pub fn summary(events: &[Value]) -> Vec<String> {
    events.iter().map(|event| format!("{} {}", change(event), name(event))).collect()
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

/// Waits until at least `count` events are on standard output, and gives all that are.
pub async fn printed(forwarder: &Watchpost, count: usize) -> Vec<Value> {
    eventually(&format!("{count} events"), async || Some(forwarder.printed()).filter(|events| events.len() >= count))
        .await
}

pub fn config_map(name: &str, value: &str) -> Value {
    json!({"metadata": {"name": name, "labels": {"test": "yes"}}, "data": {"key": value}})
}

/// The events that the functions in `config`, whose sink is `out`, would be sent for the cluster as it is.
pub async fn current_events(lab: &Lab, kube: &Kube, config: &str) -> Vec<Value> {
    let mut events = lab.watchpost(kube, config, "forward --once").succeeds().await.printed();
    events.sort_by_key(|event| name(event).to_owned());
    events
}

pub fn as_change(event: &Value, change: &str) -> Value {
    let mut event = event.clone();
    event["type"] = format!("watchpost.object.{change}").into();
    event
}

/// Runs `watchpost invoke ARGS`, with a connection if a kubeconfig is given, and gives its outcomes.
pub async fn invoke(lab: &Lab, config: &str, args: &str, kubeconfig: Option<&str>, events: &[&Value]) -> Vec<Value> {
    let file = lab.write("events.jsonl", events.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"));
    let mut command = lab.watchpost_command(config, &format!("invoke {args} {file}"));
    let mut invoke = lab.start(command.envs(kubeconfig.map(|path| ("KUBECONFIG", path))));
    let (status, outcomes) = (invoke.exit().await, invoke.printed());
    assert_eq!(outcomes.len(), events.len());
    assert_eq!(status.success(), outcomes.iter().all(|line| line["outcome"] != "failed"));
    outcomes
}

pub fn statuses(outcomes: &[Value]) -> Vec<&str> {
    outcomes.iter().map(|line| text(line, "/outcome")).collect()
}

/// The Events that watchpost has recorded, as `REASON: NOTE`.
pub async fn notices(kube: &Kube) -> Vec<String> {
    let all = kube.list("/apis/events.k8s.io/v1/events").await;
    let ours = all.iter().filter(|event| text(event, "/reportingController").starts_with("watchpost/"));
    sorted(ours.map(|event| format!("{}: {}", text(event, "/reason"), text(event, "/note"))).collect())
}

/// A hand-made event. A function with a connection needs no more than the identity.
pub fn event_for(kind: &str, namespace: Option<&str>, name: &str) -> Value {
    json!({
        "specversion": "1.0", "id": name, "source": "/clusters/lab", "type": "watchpost.object.changed",
        "data": {"apiVersion": "v1", "kind": kind, "metadata": {"namespace": namespace, "name": name}},
    })
}

/// The `clusters:` line that gives a Lambda its connection.
pub fn connection_to(kube: &Kube) -> String {
    format!("clusters: {{lab: {{api: {{kubeconfig: {{file: {}}}}}}}}}", kube.kubeconfig)
}

pub fn is_write(call: &Call) -> bool {
    call.method != "GET" && call.param("dryRun").is_empty()
}

/// Runs `watchpost invoke`, and kills it when a write has reached the target but its reply has not
/// come back. False if there are no more than `writes_before` writes, so that it finished instead.
pub async fn dies_after_write(
    lab: &Lab,
    config: &str,
    function: &str,
    event: &Value,
    targets: &[&Proxy],
    writes_before: usize,
) -> bool {
    let seen = Arc::new(AtomicUsize::new(0));
    let hold = |proxy: &&Proxy| {
        let seen = seen.clone();
        proxy.inject(
            move |call| is_write(call) && seen.fetch_add(1, Ordering::Relaxed) == writes_before,
            Fault::LoseReply,
        )
    };
    let faults: Vec<_> = targets.iter().map(hold).collect();
    let mut invoke = lab.start(
        &mut lab
            .watchpost_command(config, &format!("invoke {function} {}", lab.write("event.json", event.to_string()))),
    );
    let fired = || faults.iter().any(|fault| fault.count() > 0);
    let died =
        eventually(
            "the write or the end",
            async || if fired() { Some(true) } else { (!invoke.is_running()).then_some(false) },
        )
        .await;
    if died {
        invoke.kill().await;
    }
    faults.iter().for_each(InjectedFault::clear);
    died
}

/// Runs a command until its output has all the parts, and gives whether it then succeeded.
pub async fn comes_to_say(command: impl Fn() -> watchpost_lab::Watchpost, parts: &[&str]) -> bool {
    let says = async || {
        let mut run = command();
        let succeeded = run.exit().await.success();
        parts.iter().all(|part| run.stdout().contains(part)).then_some(succeeded)
    };
    watchpost_lab::eventually(&format!("output with {parts:?}"), says).await
}

/// The file that `watchpost init NAMES` writes.
pub async fn recipe_as_written(lab: &Lab, names: &str) -> String {
    let path = lab.path("recipe.yaml");
    lab.run(&mut lab.watchpost_command("", &format!("init {names} --config {path}"))).await;
    let text = std::fs::read_to_string(path).unwrap();
    let check = lab.start(&mut lab.watchpost_command(&text, "check")).succeeds().await;
    assert_eq!(check.stderr(), "", "a recipe gets no warning");
    text
}

/// The same with short waits. A group's is still longer than the gap between a container's first two runs.
pub async fn recipe(lab: &Lab, names: &str) -> String {
    let text = recipe_as_written(lab, names).await.replace("groupBy:", "for: 4s\n        groupBy:");
    let text = text.replace("for: 5m", "for: 1s").replace("for: 2m", "for: 1s").replace("keepFor: 2m", "keepFor: 1s");
    format!("{text}tuning: {{{QUICK}}}\n")
}
