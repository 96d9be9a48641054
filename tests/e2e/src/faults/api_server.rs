//! The API server forgets, lies, goes silent or refuses.

use serde_json::json;
use watchpost_lab::{
    Call, Fault, InjectedFault, Lab, Reply, becomes, eventually,
    kube::{BINDINGS, CONFIG_MAPS, CRDS, Kube, NODES, PAGED, crd},
    sqs::Sqs,
};

use super::{ONE_OF_EACH, Pipeline};
use crate::support::{QUICK, config_map, printed, sorted, summary};

fn watches_nodes(call: &Call) -> bool {
    call.path() == NODES && !call.param("timeoutSeconds").is_empty()
}

fn lists_audited(call: &Call) -> bool {
    call.param("labelSelector") == "audited" && call.param("watch").is_empty()
}

/// Leaves the forwarder with no watch on Nodes until this is cleared.
pub async fn cut_off(kube: &Kube) -> InjectedFault {
    let away = kube.proxy.inject(|call| call.path() == NODES, Fault::Answer(Reply::new(503, "away")));
    kube.proxy.cut_watches();
    away.fired(2).await;
    away
}

/// Makes one of each kind of change while the forwarder is cut off, and then erases the history.
async fn miss_changes(pipeline: &mut Pipeline<Sqs>) -> InjectedFault {
    let away = cut_off(&pipeline.kube).await;
    pipeline.one_of_each().await;
    pipeline.kube.kill().await;
    pipeline.kube.restart(&pipeline.lab).await;
    away
}

#[tokio::test]
async fn fault_03_after_the_history_expires_only_the_differences_are_reported() {
    let mut pipeline = Pipeline::<Sqs>::start("").await;
    miss_changes(&mut pipeline).await.clear();
    pipeline.forwarder.logs(&["audit", "the watch history has expired"]).await;
    pipeline.settle().await;
    assert_eq!(sorted(summary(pipeline.news())), ONE_OF_EACH);
}

#[tokio::test]
async fn fault_04_no_deletion_is_inferred_from_a_list_that_is_cut_short() {
    let mut pipeline = Pipeline::<Sqs>::start_with("pageSize: 2", "", PAGED).await;
    let away = miss_changes(&mut pipeline).await;
    let second_page = |call: &Call| lists_audited(call) && !call.param("continue").is_empty();
    let failed = pipeline.kube.proxy.inject(second_page, Fault::Answer(Reply::new(500, "no second page"))).times(3);
    let held = pipeline.kube.proxy.inject(second_page, Fault::Hang).times(1);
    away.clear();
    failed.fired(3).await;
    held.fired(1).await;
    let deleted: Vec<_> =
        summary(&pipeline.published("audit")).into_iter().filter(|event| event.starts_with("deleted")).collect();
    assert!(deleted.iter().all(|event| event == "deleted n2"), "only a namesake proves a deletion: {deleted:?}");

    pipeline.forwarder.kill().await;
    pipeline.forwarder = pipeline.another_forwarder();
    pipeline.settle().await;
}

#[tokio::test]
async fn fault_05_a_silent_watch_is_replaced_without_a_relist() {
    let mut pipeline = Pipeline::<Sqs>::start("watchTimeout: 2s").await;
    let watches = |pipeline: &Pipeline<Sqs>| pipeline.kube.proxy.calls(watches_nodes).len();
    let before = watches(&pipeline);
    eventually("quiet watches to be renewed", async || (watches(&pipeline) >= before + 4).then_some(())).await;

    pipeline.kube.proxy.silence_watches();
    pipeline.churn(20).await;
    pipeline.forwarder.logs(&["the watch went silent"]).await;
    pipeline.settle().await;
    assert_eq!(pipeline.forwarder.stderr().matches(r#""listed""#).count(), 2, "one list for each watch");
}

#[tokio::test]
async fn fault_06_an_api_server_that_is_away_or_refusing_is_never_read_as_empty() {
    let mut pipeline = Pipeline::<Sqs>::start("").await;
    pipeline.kube.kill().await;
    pipeline.forwarder.logs(&["can't watch"]).await;
    assert_eq!([pipeline.forwarder.get("/healthz").await.0, pipeline.forwarder.get("/readyz").await.0], [200, 503]);

    let refusals = [
        Reply::new(429, "Too many requests").with("retry-after", "1"),
        Reply::new(503, "away"),
        Reply::new(200, "{}\n"),
    ];
    let faults = refusals.map(|refusal| {
        pipeline
            .kube
            .proxy
            .inject(|call| call.path() == NODES && call.param("labelSelector") == "audited", Fault::Answer(refusal))
            .times(3)
    });
    pipeline.kube.restart(&pipeline.lab).await;
    pipeline.churn(20).await;
    faults[2].fired(3).await;
    pipeline.settle().await;
    pipeline.forwarder.ready().await;
}

#[tokio::test]
async fn fault_06_a_late_crd_or_revoked_rights_affect_one_route_and_mend() {
    const CACTI: &str = "/apis/example.org/v1/namespaces/default/cacti";
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let read = |group, plural| json!([{"apiGroups": [group], "resources": [plural], "verbs": ["list", "watch"]}]);
    kube.grant("user", "maps", read("", "configmaps")).await;
    kube.grant("user", "cacti", read("example.org", "cacti")).await;
    let config = format!(
        "cluster: lab
sinks: {{out: {{stdout: {{}}}}}}
tuning: {{{QUICK}, watchTimeout: 2s}}
routes:
- {{name: maps, watch: {{apiVersion: v1, kind: ConfigMap, labelSelector: test}}, sink: out}}
- {{name: cacti, watch: {{apiVersion: example.org/v1, kind: Cactus}}, fields: [spec], sink: out}}"
    );
    let forwarder = lab
        .start(lab.watchpost_command(&config, "forward --listen 127.0.0.1:0").env("KUBECONFIG", &kube.user_kubeconfig));
    let mut expected = Vec::new();
    let mut next = async |event: &'static str| {
        expected.push(event);
        assert_eq!(summary(&printed(&forwarder, expected.len()).await), expected);
    };
    let plant = async |name: &str| {
        kube.create(CACTI, json!({"apiVersion": "example.org/v1", "kind": "Cactus", "metadata": {"name": name}})).await
    };
    let until_reported =
        async |route: &str| becomes(true, async || forwarder.get("/readyz").await.1.starts_with(route)).await;

    until_reported("route cacti: the cluster serves no kind Cactus").await;
    kube.create(CONFIG_MAPS, config_map("m", "1")).await;
    next("added m").await;
    kube.install(crd("example.org", &["v1"], "Cactus", "cacti")).await;
    plant("late").await;
    next("added late").await;

    kube.delete(&format!("{BINDINGS}/maps")).await;
    until_reported("route maps: configmaps is forbidden").await;
    kube.delete(&format!("{CONFIG_MAPS}/m")).await;
    kube.patch(&format!("{CRDS}/cacti.example.org"), crd("example.org", &["v2", "v1"], "Cactus", "cacti")).await;
    plant("versioned").await;
    next("added versioned").await;
    kube.bind("user", "maps").await;
    next("deleted m").await;

    kube.delete(&format!("{CACTI}/late")).await;
    next("deleted late").await;
    kube.delete(&format!("{CRDS}/cacti.example.org")).await;
    until_reported("route cacti: the cluster serves no kind Cactus").await;
    kube.install(crd("example.org", &["v1"], "Cactus", "cacti")).await;
    next("deleted versioned").await;
    plant("again").await;
    next("added again").await;
}

#[tokio::test]
async fn fault_07_a_stale_list_deletes_nothing_and_undoes_nothing() {
    let mut pipeline = Pipeline::<Sqs>::start_with("", "", PAGED).await;
    let old_list = pipeline.kube.proxy.record(&pipeline.kube.proxy.calls(lists_audited)[0]).await;
    pipeline.one_of_each().await;
    pipeline.settle().await;

    let stale = pipeline.kube.proxy.inject(lists_audited, Fault::Answer(old_list)).times(2);
    let expired = pipeline.kube.proxy.inject(watches_nodes, Fault::Answer(Reply::new(410, "gone"))).times(2);
    pipeline.kube.proxy.cut_watches();
    tokio::join!(expired.fired(2), stale.fired(2));
    pipeline.forwarder.logs(&["older than what it sent before"]).await;

    pipeline.set_team("n5", "last").await;
    pipeline.settle().await;
    assert_eq!(summary(&pipeline.news()[ONE_OF_EACH.len()..]), ["changed n5"]);
}
