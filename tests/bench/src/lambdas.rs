//! Measures each Lambda's cold start, up to its first reply. That includes a call to AWS over TLS.

use std::{fs, path::Path, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use tokio::time::Instant;
use watchpost_lab::{Lab, binary, kube::Kube};

use crate::{
    cloud::Cloud,
    functions::{Emulator, unzipped},
    measured::Memory,
    relay::Relay,
    report::{Table, repeat},
    tls,
};

const SCRIPT: &str = "scripts: {a: {watch: {apiVersion: v1, kind: Node}, command: [/bin/true], \
    permissions: [{apiGroups: [''], resources: [pods], verbs: [get]}]}}";
const HOOK: &str = "hooks: {a: {watch: {apiVersion: v1, kind: Node}, url: {awsSecret: hook}}}";

/// Each function, its settings, the kind of its first event, and whether it connects to EKS.
const FUNCTIONS: [(&str, &str, &str, bool); 8] = [
    ("node-tagger", "labels: [team]", "Node", false),
    ("volume-tagger", "labels: [team]", "PersistentVolumeClaim", true),
    ("namespace-values", "allReleases: true", "Namespace", true),
    ("jenkins-libraries", "mode: relay, allNamespaces: true", "Jenkins", true),
    ("flux-install", "request: default/default", "ConfigMap", true),
    ("release-report", "", "HelmRelease", true),
    ("script", SCRIPT, "Node", true),
    ("webhook", HOOK, "Node", false),
];

pub async fn cold_starts(lab: &Lab, table: &mut Table) {
    let (kube, _webhook) = Kube::start_with_webhook(lab, |_| Some("lambda".into())).await;
    kube.grant("lambda", "everything", json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}])).await;
    kube.install_helm_releases().await;
    for (kind, plural) in [("Jenkins", "jenkins"), ("JenkinsSharedLibrary", "jenkinssharedlibraries")] {
        kube.install_third_party_crd("v2.edp.epam.com/v1", kind, plural, &[]).await;
    }
    let api = Relay::to(&kube.url).await;
    let endpoint = Cloud::start(Duration::ZERO).await;
    let hook = Relay::to(&endpoint.url).await;
    let cluster =
        json!({"endpoint": api.url, "certificateAuthority": {"data": BASE64_STANDARD.encode(&kube.certificate)}});
    // One reply serves both EKS and Secrets Manager, since each client reads only its own key.
    let cloud = Cloud::start_with(Duration::ZERO, json!({"cluster": cluster, "SecretString": hook.url})).await;
    let aws = Relay::to(&cloud.url).await;

    let measure = async |bootstrap: &Path, config: &str, kind: &str| {
        let emulator = Emulator::start(lab, &aws.url, bootstrap, config).await;
        let start = Instant::now();
        emulator.invoke(kind, 0..1).await;
        let took = start.elapsed();
        assert_eq!(aws.bytes_answered() > 0, !config.is_empty(), "only the empty handler makes no call to AWS");
        let own = took.saturating_sub(aws.waited() + api.waited() + hook.waited());
        let memory = Memory::of(emulator.function_pid().unwrap()).unwrap();
        [own.as_secs_f64() * 1000.0, memory.resident, memory.anonymous]
    };
    let [floor, ..] = repeat(async || measure(&binary("empty-lambda"), "", "Node").await).await;
    table.case("Lambda, from the start to the first reply, less network waits");
    table.row("An empty handler, ms", floor);
    let mut all_memory = Vec::new();
    let mut all_megabytes = Vec::new();
    for (function, settings, kind, connects) in FUNCTIONS {
        let connection = if connects { "bench: {api: {eks: {name: bench}}}" } else { "" };
        let config = format!("{{functions: {{{function}: {{{settings}}}}}, clusters: {{{connection}}}}}");
        let bootstrap = unzipped(lab, function).await;
        let [millis, resident, anonymous] = repeat(async || measure(&bootstrap, &config, kind).await).await;
        table.at_most(&format!("{function}, ms"), millis, 4.0 * floor.median, "4 × that");
        all_memory.push((resident, anonymous));
        all_megabytes.push(fs::metadata(binary(&format!("{function}.zip"))).unwrap().len() as f64 / 1e6);
    }
    tls::trust_only_ours_in(lab);
    let tagger = unzipped(lab, "node-tagger").await;
    let [millis, ..] =
        repeat(async || measure(&tagger, "functions: {node-tagger: {labels: [team]}}", "Node").await).await;
    table.row("node-tagger with one root certificate in place of the system's, ms", millis);
    tls::trust_in(lab);

    let (resident, anonymous) = all_memory.into_iter().max_by(|a, b| a.0.median.total_cmp(&b.0.median)).unwrap();
    table.row("The largest peak resident memory, MiB", resident);
    table.row("Its anonymous memory afterwards, MiB", anonymous);
    let [megabytes] = repeat(async || [all_megabytes.iter().copied().fold(0.0, f64::max)]).await;
    table.at_most("The largest zip, MB", megabytes, 10.0, "10");

    let seeding = async |program: &str| [lab.run(&mut lab.command(binary(program))).await.trim().parse().unwrap()];
    table.case("The first random bytes, which the first TLS handshake waits for");
    table.row("As shipped, ms", repeat(async || seeding("seeding").await).await[0]);
    table.row("With AWS-LC's default seeding, ms", repeat(async || seeding("default-seeding").await).await[0]);
}
