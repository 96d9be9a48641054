use std::collections::BTreeMap;

use serde_json::{Value, json};
use watchpost_lab::{
    Edit, Fault, Lab, Reply, becomes,
    ec2::{self, Ec2},
    kube::{CONFIG_MAPS, Kube, SECRETS},
    sqs::Sqs,
};

use super::{snapshot, transcript};
use crate::{
    forwarder::http_sink::hook,
    support::{QUICK, config_map, text},
};

/// The check that is the cause on each route, or `none`.
async fn causes(lab: &Lab, kube: &Kube, config: &str, object: &str) -> BTreeMap<String, String> {
    let said = lab.watchpost(kube, config, &format!("explain {object} -o json")).succeeds().await.stdout();
    let report: Value = serde_json::from_str(&said).unwrap();
    let cause =
        |route: &Value| (text(route, "/route").into(), route["cause"]["check"].as_str().unwrap_or("none").into());
    report["routes"].as_array().unwrap().iter().map(cause).collect()
}

fn by_route(causes: &[(&str, &str)]) -> BTreeMap<String, String> {
    causes.iter().map(|(route, cause)| ((*route).into(), (*cause).into())).collect()
}

/// Each route has one reason of its own not to send the ConfigMap `web`, but for the last.
const ROUTES: [(&str, &str, &str, &str); 13] = [
    ("elsewhere", "namespaces: [shop]", "", "namespace"),
    ("excluded", "excludeNamespaces: [default]", "", "namespace"),
    ("mislabelled", "labelSelector: 'Test=yes'", "", "labelSelector"),
    ("other-value", "labelSelector: 'test=no'", "", "labelSelector"),
    ("other-name", "fieldSelector: metadata.name=api", "", "fieldSelector"),
    ("condition", "labelSelector: test", "when: object.data.key == 'on'", "when"),
    ("misspelt", "labelSelector: test", "when: object.data.Key == '2'", "when"),
    ("patient", "labelSelector: test", "for: 1h", "for"),
    ("cooling", "labelSelector: test", "cooldown: 1h", "cooldown"),
    ("refused", "labelSelector: test", "", "backlog"),
    ("births", "labelSelector: test", "events: [added]", "events"),
    ("quiet", "labelSelector: test", "changesOnly: true", "events"),
    ("sound", "labelSelector: test", "", "none"),
];

#[tokio::test]
async fn each_reason_why_a_route_does_not_send_an_object_is_named() {
    let lab = Lab::default();
    let (kube, hook) = (Kube::start(&lab).await, hook().await);
    hook.inject(|call| call.json()["route"] == "refused", Fault::Answer(Reply::new(400, "no such table")));
    let routes = ROUTES.map(|(name, watch, rest, _)| {
        format!("\n- {{name: {name}, watch: {{apiVersion: v1, kind: ConfigMap, {watch}}}, fields: [data], sink: out, {rest}}}")
    });
    let config = format!(
        "cluster: lab\ncheckpoint: {{secret: default/state}}\ntuning: {{{QUICK}}}\nsinks: {{out: {{http: {{url: '{}'}}}}}}\nroutes:{}
- {{name: nodes, watch: {{apiVersion: v1, kind: Node}}, sink: out}}",
        hook.url,
        routes.concat(),
    );
    let sent_on = |route: &'static str| hook.calls(move |call| call.json()["route"] == route).len();
    let path = format!("{CONFIG_MAPS}/web");
    kube.create(CONFIG_MAPS, config_map("web", "1")).await;
    let mut forwarder = lab.watchpost(&kube, &config, "forward --leader-elect");
    becomes([1, 1, 1], async || ["cooling", "births", "sound"].map(sent_on)).await;
    let explain = async |config: &str, object: &str| causes(&lab, &kube, config, object).await;
    becomes("events", async || explain(&config, "cm/web").await["quiet"].clone()).await;
    assert_eq!(sent_on("quiet"), 0);

    kube.patch(&path, json!({"data": {"key": "2"}})).await;
    becomes(by_route(&ROUTES.map(|(name, _, _, cause)| (name, cause))), async || explain(&config, "cm/web").await)
        .await;
    let show =
        async |config: &str, args: &str| transcript(lab.watchpost(&kube, config, &format!("explain {args}"))).await;
    snapshot("explain_routes", &show(&config, "configmap web").await);
    assert_eq!(["patient", "cooling", "births", "sound", "condition"].map(sent_on), [0, 1, 1, 2, 0]);

    let edited = config.edited("name: sound", "name: renamed").edited("events: [added]", "events: [deleted]");
    let said = show(&edited, "cm/web").await;
    assert!(said.contains("renamed: not sent") && said.contains("✗ the forwarder has no such route"), "{said}");
    assert!(said.contains("✗ the forwarder has this route as another file wrote it"), "{said}");

    forwarder.stop().await;
    assert_eq!(explain(&config, "cm/web").await["sound"], "none", "it has nothing left to do");
    kube.patch(&path, json!({"data": {"key": "3"}})).await;
    assert_eq!(explain(&config, "cm/web").await["sound"], "forwarder");
    assert!(show(&config, "cm/web").await.contains("✗ no forwarder is running: nobody holds the Lease default/state"));

    kube.delete(&path).await;
    let said = show(&config, "cm/web").await;
    assert!(said.contains("web no longer exists") && said.contains("the forwarder still selected it"), "{said}");
}

#[tokio::test]
async fn each_reason_why_a_node_is_not_tagged_is_named_and_nothing_is_written() {
    let lab = Lab::default();
    let (kube, sqs, ec2) = tokio::join!(Kube::start(&lab), Sqs::start(&lab), Ec2::start(&lab));
    let config = format!(
        "cluster: lab\ncheckpoint: {{secret: default/state}}\ntuning: {{{QUICK}}}\nsinks: {{tags: {}}}\nfunctions: {{node-tagger: {{sink: tags, labels: team}}}}",
        sqs.create("tags").await
    );
    let [sound, capital, drifted, denied] = ec2.launch().await;
    for (name, provider_id, labels) in [
        ("sound", sound.provider_id(), json!({"team": "a"})),
        ("capital", capital.provider_id(), json!({"Team": "a"})),
        ("drifted", drifted.provider_id(), json!({"team": "a"})),
        ("denied", denied.provider_id(), json!({"team": "a"})),
        ("young", String::new(), json!({"team": "a"})),
        ("foreign", "kind://docker/kind/worker".into(), json!({"team": "a"})),
    ] {
        kube.create_node(name, &provider_id, labels).await;
    }
    let id = denied.id.clone();
    let denial = Fault::Answer(ec2::error(403, "UnauthorizedOperation", "the role may not tag"));
    ec2.proxy.inject(move |call| ec2::is_write(call) && call.mentions(&id), denial);
    let mut forwarder = lab.watchpost(&kube, &config, "forward");
    let mut worker = lab.watchpost(&kube, &config, "work node-tagger");
    becomes((1, 0), async || (sqs.depth("tags-dead").await, sqs.depth("tags").await)).await;
    worker.stop().await;
    let failures: Vec<_> = worker.outcomes().into_iter().filter(|line| line["outcome"] == "failed").collect();
    assert!(!failures.is_empty() && failures.iter().all(|line| line["message"] == "failed"));
    ec2.set_tag(&drifted, "team", "by-hand").await;

    let show = async |args: &str| transcript(lab.watchpost(&kube, &config, args)).await;
    let writes = ec2.writes().len();
    let mut shown = Vec::new();
    for node in ["sound", "capital", "drifted", "denied", "young", "foreign"] {
        shown.push(show(&format!("explain node/{node}")).await);
    }
    snapshot("explain_nodes", &shown.join("\n\n"));
    snapshot("explain_json", &show("explain no capital -o json").await);
    assert_eq!((ec2.writes().len(), sqs.depth("tags-dead").await), (writes, 1));

    let recorded = show("dlq list node-tagger -o text").await;
    let events = "/apis/events.k8s.io/v1/namespaces/default/events";
    kube.delete(events).await;
    snapshot(
        "dlq_why",
        &[recorded, show("dlq list tags -o text").await, show("dlq list node-tagger").await].join("\n"),
    );
    forwarder.stop().await;
}

#[tokio::test]
async fn a_wrong_name_gets_a_suggestion_and_a_secret_shows_no_value() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let config = "cluster: lab\nsinks: {out: {stdout: {}}}\nroutes:
- {name: typo, watch: {apiVersion: v1, kind: Secrets}, sink: out}
- {name: keys, watch: {apiVersion: v1, kind: Secret}, fields: [data], when: object.data.key != '', revealSecrets: true, sink: out}";
    kube.create(SECRETS, json!({"metadata": {"name": "login"}, "stringData": {"key": "hunter2"}})).await;
    kube.create_node("worker", "", json!({})).await;
    let mut shown = Vec::new();
    for args in
        ["secret/login", "secret/logn", "secret/login -n kube-system", "secrt/login", "secrets", "all/x", "no/worker"]
    {
        shown.push(format!(
            "$ explain {args}\n{}",
            transcript(lab.watchpost(&kube, config, &format!("explain {args}"))).await
        ));
    }
    assert!(!shown.concat().contains("hunter2") && !shown.concat().contains("aHVudGVyMg"));
    snapshot("explain_bad_input", &shown.join("\n\n"));
}
