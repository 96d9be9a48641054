//! A stand-in for what kwok lacks of a kubelet: containers that fail, the end of a deleted Pod, and logs.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    extract::{Path, RawQuery, State},
    http::StatusCode,
    routing::get,
};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::{io::AsyncBufReadExt, time::sleep};
use tokio_util::{io::StreamReader, task::AbortOnDropHandle};

use super::{
    container::Behaviour,
    status::{self, Moment, Warning, items, text},
};
use crate::{
    kube::{Admin, Method, NODES},
    pki::Unsigned,
    tls,
};

/// How often each Pod is looked at. States last whole seconds, so none is missed unless the machine is busy.
const TICK: Duration = Duration::from_millis(400);
const WRITES_AT_ONCE: usize = 8;

/// The scheduled Pods, by `NAMESPACE/NAME`.
type Pods = Arc<Mutex<BTreeMap<String, Arc<Value>>>>;

pub(super) struct Kubelet {
    _tasks: [AbortOnDropHandle<()>; 3],
}

/// What the kubelet remembers of a Pod.
#[derive(Default)]
struct Memory {
    started: i64,
    last_written: Value,
    /// The count of each Warning Event that has been recorded, by its key.
    warnings: HashMap<String, u32>,
}

impl Kubelet {
    /// Serves the Nodes that exist now.
    pub async fn start(kube: &Admin) -> Self {
        let pods = Pods::default();
        let router = Router::new().route("/containerLogs/{namespace}/{pod}/{container}", get(logs));
        let (port, server) =
            tls::serve(router.with_state(pods.clone()), &Unsigned::named("kubelet").self_signed()).await;
        for node in kube.list(NODES).await {
            let status = json!({
                // kwok replaces the addresses unless both are there.
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}, {"type": "Hostname", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
            });
            kube.patch(&format!("{NODES}/{}/status", text(&node["metadata"]["name"])), json!({"status": status})).await;
        }
        let watching = tokio::spawn(watch_for_ever(kube.clone(), pods.clone()));
        let syncing = tokio::spawn(sync_for_ever(kube.clone(), pods));
        Self { _tasks: [server, AbortOnDropHandle::new(watching), AbortOnDropHandle::new(syncing)] }
    }
}

/// On a busy machine the API server may drop a watcher as too slow, and a new watch begins with every Pod.
async fn watch_for_ever(kube: Admin, pods: Pods) {
    loop {
        watch(&kube, &pods).await;
    }
}

async fn watch(kube: &Admin, pods: &Pods) {
    let request = kube.prepare(Method::GET, "/api/v1/pods?watch=true&fieldSelector=spec.nodeName!%3D");
    let chunks = request.send().await.unwrap().bytes_stream().map_err(std::io::Error::other);
    let mut lines = StreamReader::new(chunks).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        let mut event: Value = serde_json::from_str(&line).unwrap();
        let pod = event["object"].take();
        let key = format!("{}/{}", text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"]));
        if event["type"] == "DELETED" {
            pods.lock().unwrap().remove(&key);
        } else {
            pods.lock().unwrap().insert(key, pod.into());
        }
    }
}

async fn sync_for_ever(kube: Admin, pods: Pods) {
    let mut memories = HashMap::<String, Memory>::new();
    loop {
        let present: Vec<_> = pods.lock().unwrap().values().cloned().collect();
        let mut syncs = Vec::new();
        for pod in present {
            let uid = text(&pod["metadata"]["uid"]).to_owned();
            let memory = memories.remove(&uid).unwrap_or(Memory { started: now(), ..Memory::default() });
            let kube = &kube;
            syncs.push(async move { (uid, sync(kube, &pod, memory).await) });
        }
        memories = stream::iter(syncs).buffer_unordered(WRITES_AT_ONCE).collect().await;
        sleep(TICK).await;
    }
}

fn now() -> i64 {
    Timestamp::now().as_second()
}

/// Brings one Pod's status up to date. A write that fails is let go, since the Pod may have gone meanwhile.
async fn sync(kube: &Admin, pod: &Value, mut memory: Memory) -> Memory {
    let metadata = &pod["metadata"];
    let path = format!("/api/v1/namespaces/{}/pods/{}", text(&metadata["namespace"]), text(&metadata["name"]));
    let write = async |status: &Value| {
        let patch = json!({"metadata": {"uid": metadata["uid"]}, "status": status});
        kube.call(Method::PATCH, &format!("{path}/status"), Some(patch)).await.ok();
    };
    let has_ended = matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed");
    // kwok starts a healthy Pod, but doesn't take over one whose image has been mended.
    let is_ours = containers(pod).any(|spec| Behaviour::of(text(&spec["image"])) != Behaviour::Healthy)
        || !memory.last_written.is_null();

    if metadata["deletionTimestamp"].is_string() {
        if !has_ended {
            write(&status::stopped(pod, now())).await;
        }
        let at_once = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}});
        kube.call(Method::DELETE, &path, Some(at_once)).await.ok();
    } else if !has_ended && is_ours {
        let moment = Moment::of(pod, memory.started, now());
        let status = moment.status();
        if status != memory.last_written {
            write(&status).await;
            memory.last_written = status;
        }
        for warning in moment.warnings() {
            if memory.warnings.insert(warning.key.clone(), warning.count) != Some(warning.count) {
                record(kube, pod, &warning).await;
            }
        }
    }
    memory
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["spec"]["initContainers"]).iter().chain(items(&pod["spec"]["containers"]))
}

async fn record(kube: &Admin, pod: &Value, Warning { key, reason, message, field_path, count }: &Warning) {
    let [name, namespace, uid] = ["name", "namespace", "uid"].map(|key| text(&pod["metadata"][key]));
    let events = format!("/api/v1/namespaces/{namespace}/events");
    let time = status::time(now());
    let repeat = json!({"count": count, "lastTimestamp": time});
    if kube.call(Method::PATCH, &format!("{events}/{name}.{key}"), Some(repeat)).await.is_ok() {
        return;
    }
    let event = json!({
        "metadata": {"name": format!("{name}.{key}")},
        "involvedObject":
            {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name, "uid": uid, "fieldPath": field_path},
        "type": "Warning", "reason": reason, "message": message, "source": {"component": "kubelet"},
        "count": count, "firstTimestamp": time, "lastTimestamp": time,
    });
    kube.call(Method::POST, &events, Some(event)).await.ok();
}

/// Answers as a kubelet does. It picks the run by the Pod's status: the last that ended for `previous`, else the latest.
async fn logs(
    State(pods): State<Pods>,
    Path((namespace, name, container)): Path<(String, String, String)>,
    RawQuery(query): RawQuery,
) -> Result<String, (StatusCode, String)> {
    let query: HashMap<_, _> = url::form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect();
    let pod = pods.lock().unwrap().get(&format!("{namespace}/{name}")).cloned();
    let pod = pod.ok_or((StatusCode::NOT_FOUND, format!("pod {name:?} does not exist")))?;
    let refuse =
        |problem: &str| (StatusCode::BAD_REQUEST, format!("container {container:?} in pod {name:?} {problem}"));

    let statuses = ["containerStatuses", "initContainerStatuses"].map(|list| items(&pod["status"][list])).concat();
    let status = statuses.iter().find(|status| status["name"] == container).ok_or(refuse("is not available"))?;
    let wants_previous = query.contains_key("previous");
    let is_waiting = status["state"]["waiting"].is_object();
    let state = &status[if wants_previous || is_waiting { "lastState" } else { "state" }];
    if state["running"].is_null() && state["terminated"].is_null() {
        return Err(refuse(if wants_previous { "has no previous run" } else { "is waiting to start" }));
    }

    let spec = containers(&pod).find(|spec| spec["name"] == container).unwrap();
    let lines = lines_of_run(spec, &state["terminated"]);
    let number = |key: &str| query.get(key).and_then(|number| number.parse().ok()).unwrap_or(usize::MAX);
    let mut log = lines[lines.len().saturating_sub(number("tailLines"))..].join("\n") + "\n";
    log.truncate(log.floor_char_boundary(number("limitBytes")));
    Ok(log)
}

/// What a container printed in one run. A crash ends with the container's variable `LAST_WORDS`, if it has one.
fn lines_of_run(spec: &Value, terminated: &Value) -> Vec<String> {
    let mut lines = vec![format!("starting {}", text(&spec["image"]))];
    let given = items(&spec["env"]).iter().find(|variable| variable["name"] == "LAST_WORDS");
    let last_words = match (terminated["exitCode"].as_u64(), given) {
        (Some(1), Some(given)) => text(&given["value"]),
        (Some(1), None) => "panic: DATABASE_URL is not set",
        (Some(137), _) => "loading the whole catalogue",
        _ => "ready",
    };
    lines.extend(last_words.lines().map(Into::into));
    lines
}
