//! What one more watcher of live Pod updates costs the API server, beside a watcher of protobuf such as the scheduler.
//!
//! The server's whole CPU is too noisy to show that, so this reads the share of its own profile that serves watches.
//! The updates go straight into etcd, since a write through the API would cost many times as much.

use std::time::{Duration, Instant};

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::{Client, Response};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use watchpost_lab::{Lab, http_client, kube::Kube, tool};

use crate::{
    churn::{self, PATH},
    cloud::Cloud,
    encodings::{JSON, PROTOBUF},
    measured::MeasuredProcess,
    replayed::IMAGES,
    report::{Table, repeat},
};

const UPDATES: usize = 5000;
const PROFILE_TIME: Duration = Duration::from_secs(10);
/// The functions under which the server hands an event to a watcher, encodes it and writes it.
const SERVING_WATCHES: &str = "WatchServer|cacheWatcher";

pub async fn measure(lab: &Lab, table: &mut Table) {
    let kube = &Kube::start_with(lab, &["--disable-admission-plugins=ServiceAccount"]).await;
    churn::create_pods(kube).await;
    let root = reqwest::Certificate::from_pem(kube.certificate.as_bytes()).unwrap();
    let client = &http_client().tls_certs_only([root]).http1_only().build().unwrap();
    let get = |path: &str| client.get(format!("{}{path}", kube.url)).bearer_auth(&kube.admin_token);
    let pods = &stored_pods(kube, client).await;

    let micros_with = async |formats: &[&str]| {
        let from = kube.get(&format!("{PATH}?limit=1")).await.unwrap()["metadata"]["resourceVersion"].take();
        let mut watchers = Vec::new();
        for &format in formats {
            let watch = get(&format!("{PATH}?watch=true&resourceVersion={}", from.as_str().unwrap()));
            let reply = watch.header("accept", format).send().await.unwrap();
            watchers.push(AbortOnDropHandle::new(tokio::spawn(drain(reply))));
        }
        let profile = get(&format!("/debug/pprof/profile?seconds={}", PROFILE_TIME.as_secs())).send();
        let (profile, ()) = tokio::join!(profile, update(kube, client, pods));
        assert!(watchers.iter().all(|watcher| !watcher.is_finished()), "the server has dropped a watcher");
        let profile = lab.write("profile", profile.unwrap().bytes().await.unwrap());
        millis_serving_watches(lab, &profile).await * 1000.0 / UPDATES as f64
    };
    let kubeconfig = &lab.write("kubeconfig", kube.direct_kubeconfig());
    let [first, protobuf, json, ours] = repeat(async || {
        let first = micros_with(&[PROTOBUF]).await;
        let protobuf = micros_with(&[PROTOBUF, PROTOBUF]).await;
        let json = micros_with(&[PROTOBUF, JSON]).await;

        let cloud = Cloud::start(Duration::ZERO).await;
        let _forwarder = MeasuredProcess::forwarder(lab, &cloud, kubeconfig, IMAGES);
        cloud.until(|tally| tally.messages >= pods.len()).await;
        let ours = micros_with(&[PROTOBUF]).await;
        [first, protobuf - first, json - first, ours - first]
    })
    .await;
    table.case("What watches of live Pod updates cost the API server");
    table.row("A first watcher, of protobuf: CPU an update, µs", first);
    table.row("What a second adds as protobuf, which client-go asks for", protobuf);
    let limit = protobuf.most.max(1.1 * protobuf.median);
    table.at_most("What `watchpost-forward` adds", ours, limit, "1.1 × that, or within its range");
    table.row("What a second adds as JSON", json);
}

async fn drain(mut reply: Response) {
    while let Ok(Some(_)) = reply.chunk().await {}
}

/// Each Pod's key and value, as etcd's gateway spells them.
async fn stored_pods(kube: &Kube, client: &Client) -> Vec<Value> {
    let range = json!({"key": STANDARD.encode("/registry/pods/"), "range_end": STANDARD.encode("/registry/pods0")});
    let reply = client.post(format!("{}/v3/kv/range", kube.etcd_url())).json(&range).send().await.unwrap();
    let stored: Value = reply.json().await.unwrap();
    stored["kvs"].as_array().unwrap().iter().map(|pod| json!({"key": pod["key"], "value": pod["value"]})).collect()
}

/// A put makes a new version, and so an event, though the value is the same.
async fn update(kube: &Kube, client: &Client, pods: &[Value]) {
    let began = Instant::now();
    for pod in pods.iter().cycle().take(UPDATES) {
        let reply = client.post(format!("{}/v3/kv/put", kube.etcd_url())).json(pod).send().await.unwrap();
        reply.error_for_status().unwrap().bytes().await.unwrap();
    }
    assert!(began.elapsed() < PROFILE_TIME, "the updates have outlasted the profile");
}

async fn millis_serving_watches(lab: &Lab, profile: &str) -> f64 {
    let mut pprof = lab.command(tool("go"));
    pprof.args(["tool", "pprof", "-top", "-unit=ms", "-nodefraction=0", "-focus", SERVING_WATCHES, profile]);
    let report = lab.run(pprof.env("GOTOOLCHAIN", "local").env("CGO_ENABLED", "0")).await;
    let (_, rest) = report.split_once("accounting for ").unwrap();
    rest.split(['m', ',']).next().unwrap().parse().unwrap()
}
