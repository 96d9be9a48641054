//! What a watch of changing Pods costs the API server, as JSON and as protobuf.
//!
//! The writes cost the server far more than the watch does, and would hide its cost. So the writes are made first, and
//! each watch then replays their history in one encoding. The server encodes history anew for each watcher, unlike `live` events.

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use watchpost_lab::{Lab, http_client, kube::Kube};

use crate::{
    encodings::{JSON, PROTOBUF},
    measured::cpu_seconds,
    objects::{Kind, Template},
    report::{Table, repeat_in_turns},
};

const PODS: usize = 200;
const UPDATES: usize = 2000;
/// The history is read this many times for each measurement, since the kernel reports CPU time in steps of 10 ms.
const READINGS: usize = 5;
pub const PATH: &str = "/api/v1/namespaces/tenant-000/pods";

pub async fn measure(lab: &Lab, table: &mut Table) {
    let kube = &Kube::start_with(lab, &["--disable-admission-plugins=ServiceAccount"]).await;
    let from = churn(kube).await;
    let root = reqwest::Certificate::from_pem(kube.certificate.as_bytes()).unwrap();
    let client = http_client().tls_certs_only([root]).build().unwrap();

    let cost = async |format: &str| {
        let before = cpu_seconds(kube.server_id());
        let mut bytes = Vec::new();
        for _ in 0..READINGS {
            let watch = client.get(format!("{}{PATH}?watch=true&resourceVersion={from}", kube.url));
            let mut reply = watch.bearer_auth(&kube.admin_token).header("accept", format).send().await.unwrap();
            bytes.clear();
            let mut read = 0;
            for _ in 0..UPDATES {
                read += loop {
                    match first_event(&bytes[read..], format) {
                        Some(length) => break length,
                        None => bytes.extend(reply.chunk().await.unwrap().expect("the history is still there")),
                    }
                };
            }
        }
        let micros = (cpu_seconds(kube.server_id()) - before) * 1e6 / (READINGS * UPDATES) as f64;
        [micros, (bytes.len() / UPDATES) as f64]
    };
    let [protobuf, json] = repeat_in_turns([PROTOBUF, JSON], cost).await;
    table.case("What a watch that replays Pod updates costs the API server");
    table.row("As protobuf: CPU an update, µs; bytes", format!("{}; {}", protobuf[0], protobuf[1]));
    table.row("As JSON: the same", format!("{}; {}", json[0], json[1]));
}

/// The length of the first event in `bytes`, or `None` if it is incomplete. A JSON event ends at a newline, and a
/// protobuf event starts with its length.
fn first_event(bytes: &[u8], format: &str) -> Option<usize> {
    if format == JSON {
        return bytes.iter().position(|byte| *byte == b'\n').map(|end| end + 1);
    }
    let (length, rest) = bytes.split_first_chunk::<4>()?;
    let length = u32::from_be_bytes(*length) as usize;
    (rest.len() >= length).then_some(4 + length)
}

fn pod(template: &Template, index: usize) -> Value {
    let text = template.fill(&Kind::Pod.values(index, 0, "team"));
    serde_json::from_str(&text).unwrap()
}

/// Returns the resource version of the last.
pub async fn create_pods(kube: &Kube) -> String {
    let template = Template::of(Kind::Pod);
    kube.create_namespace("tenant-000").await;
    let mut version = Value::Null;
    for index in 0..PODS {
        let mut pod = pod(&template, index);
        pod["metadata"]["resourceVersion"].take();
        pod["spec"]["volumes"] = json!([{"name": "kube-api-access", "emptyDir": {}}]);
        version = kube.create(PATH, pod).await["metadata"]["resourceVersion"].take();
    }
    version.as_str().unwrap().into()
}

/// Creates the Pods and then updates their status. Returns the resource version from just before the updates.
async fn churn(kube: &Kube) -> String {
    let template = &Template::of(Kind::Pod);
    let from = create_pods(kube).await;
    let update = async |number: usize| {
        let mut status = pod(template, number % PODS)["status"].take();
        status["containerStatuses"][0]["restartCount"] = (number / PODS).into();
        kube.patch(&format!("{PATH}/{}/status", Kind::Pod.name_of(number % PODS)), json!({"status": status})).await;
    };
    stream::iter(0..UPDATES).for_each_concurrent(4, update).await;
    from
}
