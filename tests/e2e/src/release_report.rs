//! Reports on HelmReleases. The real `helm` makes the storage, and the tests play helm-controller.

use std::fs;

use serde_json::{Value, json};
use watchpost_lab::{
    Call, Fault, Lab, Lambda, Proxy, Reply, Watchpost, becomes,
    chart::Release,
    kube::{Kube, SECRETS, helm_release, helm_releases},
    sqs::Sqs,
};

use crate::support::{QUICK, connection_to, event_for, invoke, is_write, notices, text};

const LONG_AGO: &str = "2020-01-01T00:00:00Z";
const ROLLED_BACK: &str = "OutOfBandChange: Helm has v3, a rollback to v1, but Flux last made v2";

/// The release `default/shop`, installed and upgraded once, with a status that agrees.
struct Shop {
    kube: Kube,
    lab: Lab,
}

impl Shop {
    async fn start() -> Self {
        let lab = Lab::default();
        let kube = Kube::start(&lab).await;
        kube.install_helm_releases().await;
        let chart = lab.path("chart");
        fs::create_dir_all(format!("{chart}/templates")).unwrap();
        fs::write(format!("{chart}/Chart.yaml"), "{apiVersion: v2, name: shop, version: 1.4.0}").unwrap();
        fs::write(
            format!("{chart}/templates/map.yaml"),
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: shop}\ndata:\n  key: {{ .Values.password }}",
        )
        .unwrap();

        let shop = Self { kube, lab };
        shop.helm(&format!("install shop {chart} --set password=first-hunter2")).await;
        shop.helm(&format!("upgrade shop {chart} --set password=later-hunter2")).await;
        shop.kube.create(&helm_releases("default"), helm_release("shop", &Value::Null)).await;
        let snapshot = |version, status| {
            json!({
                "name": "shop", "namespace": "default", "version": version, "status": status, "chartName": "shop", "chartVersion": "1.4.0",
                "digest": "sha256:d", "configDigest": "sha256:c", "ociDigest": "sha256:o", "firstDeployed": LONG_AGO, "lastDeployed": LONG_AGO,
            })
        };
        let mut history = [snapshot(2, "deployed"), snapshot(1, "superseded")];
        history[0]["lastDeployed"] = shop.last_deployed().await;
        history[0]["testHooks"] = json!({"smoke": {"phase": "Succeeded"}});
        shop.set_status(json!({"storageNamespace": "default", "history": history, "conditions": conditions("True")}))
            .await;
        shop
    }

    async fn helm(&self, args: &str) -> String {
        self.lab.helm_by_hand(&self.kube, args).await
    }

    /// The time of the latest revision, which helm-controller copies into its history.
    async fn last_deployed(&self) -> Value {
        serde_json::from_str::<Value>(&self.helm("status shop --output json").await).unwrap()["info"]["last_deployed"]
            .take()
    }

    async fn set_status(&self, status: Value) {
        self.kube.patch(&format!("{}/shop/status", helm_releases("default")), json!({"status": status})).await;
    }

    async fn patch_revision(&self, version: u8, metadata: Value) {
        self.kube.patch(&format!("{SECRETS}/sh.helm.release.v1.shop.v{version}"), json!({"metadata": metadata})).await;
    }

    /// Makes a finished revision look as if Helm wrote it long ago, with this status.
    async fn backdate(&self, version: u8, status: &str) {
        let writer = json!({
            "manager": "helm", "operation": "Update", "apiVersion": "v1", "time": LONG_AGO,
            "fieldsType": "FieldsV1", "fieldsV1": {"f:data": {"f:release": {}}},
        });
        self.patch_revision(version, json!({"labels": {"status": status}, "managedFields": [writer]})).await;
    }

    /// Gives v2 the labels that it has while helm-controller runs a hook: the `modifiedAt` of an old v1, and no `createdAt`.
    async fn be_upgrading(&self) {
        let labels = json!({"status": "pending-upgrade", "createdAt": null, "modifiedAt": "1577836800"});
        self.patch_revision(2, json!({"labels": labels})).await;
    }

    /// Leaves v2 pending until its timeouts have really run out, since a Secret's creation can't be backdated.
    async fn get_stuck(&self) {
        self.be_upgrading().await;
        self.kube.patch(&format!("{}/shop", helm_releases("default")), json!({"spec": {"timeout": "1s"}})).await;
        becomes(json!("changed"), async || self.handle("grace: 1s", "--dry-run").await["outcome"].take()).await;
    }

    fn config(&self, sink: &str, settings: &str) -> String {
        let function = format!("release-report: {{sink: out, {settings}}}");
        format!(
            "cluster: lab\nsinks: {{out: {sink}}}\nfunctions: {{{function}}}\ntuning: {{{QUICK}}}\n{}",
            connection_to(&self.kube)
        )
    }

    async fn handle(&self, settings: &str, args: &str) -> Value {
        let mut event = event_for("HelmRelease", Some("default"), "shop");
        event["type"] = json!("watchpost.object.resynced");
        invoke(&self.lab, &self.config("{stdout: {}}", settings), &format!("release-report {args}"), None, &[&event])
            .await
            .remove(0)
    }

    fn releases(&self, args: &str) -> Watchpost {
        self.lab.watchpost(&self.kube, "not read", &format!("releases {args}"))
    }
}

fn conditions(ready: &str) -> Value {
    let condition = |kind, status| json!({"type": kind, "status": status, "reason": "UpgradeSucceeded", "message": "all\twell", "observedGeneration": 1, "lastTransitionTime": LONG_AGO});
    json!([condition("Ready", ready), condition("Released", "True")])
}

#[tokio::test]
async fn a_rollback_behind_fluxs_back_gives_exactly_one_out_of_band_change() {
    let shop = Shop::start().await;
    let (Shop { kube, lab }, sqs) = (&shop, Sqs::start(&shop.lab).await);
    let controller = Proxy::start(|_: &Call| Reply::new(202, "")).await;
    let config = shop
        .config(&sqs.create("reports").await, &format!("grace: 3s, resync: 2s, notify: {{url: '{}'}}", controller.url));
    let lambda = Lambda::behind(lab, &sqs, "reports", "release-report", &config).await;
    let forwarder = lab.watchpost(kube, &config, "forward --listen 127.0.0.1:0");
    forwarder.ready().await;

    shop.helm("rollback shop 1").await;
    let raised = ["AlertPosted: notification-controller was told of OutOfBandChange", ROLLED_BACK];
    becomes(raised, async || notices(kube).await).await;
    let repeats = || {
        lambda
            .outcomes()
            .iter()
            .filter(|line| line["outcome"] == "unchanged" && text(line, "/reason").ends_with("OutOfBandChange"))
            .count()
    };
    becomes(true, async || repeats() >= 2).await;
    assert_eq!(notices(kube).await, raised);

    let events = kube.list("/apis/events.k8s.io/v1/namespaces/default/events").await;
    let event = events.iter().find(|event| event["reason"] == "OutOfBandChange").unwrap();
    let flux = json!({"helm.toolkit.fluxcd.io/revision": "1.4.0", "helm.toolkit.fluxcd.io/token": "sha256:c", "helm.toolkit.fluxcd.io/oci-digest": "sha256:o"});
    assert_eq!(
        json!([event["type"], event["regarding"]["kind"], event["metadata"]["annotations"]]),
        json!(["Warning", "HelmRelease", flux])
    );
    let post = controller.calls(|_| true)[0].json();
    assert_eq!(
        json!([post["involvedObject"], post["severity"], post["message"], post["metadata"]]),
        json!([event["regarding"], "error", event["note"], flux])
    );

    assert!(kube.proxy.calls(is_write).iter().all(|call| call.path().ends_with("/events")));
    let listings = kube.proxy.calls(|call| call.path().ends_with("/secrets"));
    assert!(
        !listings.is_empty() && listings.iter().all(|call| call.header("accept").contains("PartialObjectMetadata"))
    );
    let said = format!("{}{}{}", json!(sqs.published("reports")), lambda.log(), forwarder.stderr());
    assert!(!said.contains("hunter2") && !said.contains("SDRzSU"), "no payload, encoded or not");
}

#[tokio::test]
async fn each_finding_waits_out_its_grace_and_is_raised_once() {
    let shop = Shop::start().await;
    let is = async |status: &str, reason: &str| {
        let outcome = shop.handle("", "").await;
        assert!(outcome["outcome"] == status && text(&outcome, "/reason").ends_with(reason), "{outcome}");
    };
    is("unchanged", "default/shop: Ready True, summary True, snapshot v2, stored v2").await;

    shop.backdate(2, "deployed").await;
    shop.set_status(json!({"conditions": conditions("Unknown")})).await;
    is("changed", "StaleReady").await;
    shop.set_status(json!({"conditions": conditions("True")})).await;

    shop.helm("uninstall shop --keep-history").await;
    is("waiting", "ReleaseMissing not yet confirmed").await;
    shop.backdate(2, "uninstalled").await;
    is("changed", "stored v2, ReleaseMissing").await;
    shop.helm("uninstall shop").await;
    is("unchanged", "stored none, ReleaseMissing").await;
    let expected =
        ["ReleaseMissing: Flux deployed v2, but it is uninstalled", "StaleReady: Ready is Unknown, but v2 is deployed"];
    assert_eq!(notices(&shop.kube).await, expected);
}

#[tokio::test]
async fn an_uninstall_of_an_old_release_waits_out_its_grace_and_is_then_found_with_no_further_change() {
    let shop = Shop::start().await;
    let run = shop.lab.watchpost(&shop.kube, &shop.config("{stdout: {}}", "grace: 5s"), "run");
    // The follow-ups of the first list must be over, since they can't know when a revision went.
    becomes(6, async || run.outcomes().len()).await;
    shop.helm("uninstall shop").await;
    becomes(["ReleaseMissing: Flux deployed v2, but Helm no longer has it"], async || notices(&shop.kube).await).await;
    let outcomes = run.outcomes();
    let first = outcomes.iter().find(|line| text(line, "/reason").contains("ReleaseMissing")).unwrap();
    assert_eq!(first["outcome"], "waiting");
}

#[tokio::test]
async fn an_upgrade_of_an_old_release_is_stuck_only_once_its_own_time_has_run_out() {
    let shop = Shop::start().await;
    shop.be_upgrading().await;
    let healthy = shop.handle("grace: 1s", "").await;
    assert_eq!(healthy["outcome"], "waiting", "{healthy}");
    assert!(notices(&shop.kube).await.is_empty());

    shop.get_stuck().await;
    for status in ["changed", "unchanged"] {
        assert_eq!(shop.handle("grace: 1s", "").await["outcome"], status);
    }
    let stuck = "StuckPending: v2 has been pending-upgrade for longer than 3 steps of 1s may take";
    assert_eq!(notices(&shop.kube).await, [stuck]);
}

#[tokio::test]
async fn storage_that_cannot_be_read_is_noted_and_not_retried() {
    let shop = Shop::start().await;
    let notes = async |note: &str| {
        let outcome = shop.handle("", "").await;
        assert!(outcome["outcome"] == "unchanged" && text(&outcome, "/reason").contains(note), "{outcome}");
    };
    shop.kube
        .patch(&format!("{SECRETS}/sh.helm.release.v1.shop.v2"), json!({"stringData": {"release": "garbage"}}))
        .await;
    notes("stored v2, v2 is reported from its labels alone: its payload does not decode").await;

    shop.kube
        .proxy
        .inject(|call| call.mentions("/secrets"), Fault::Answer(Reply::new(403, "secrets is forbidden")))
        .times(1);
    notes("Helm's storage is not checked: secrets is forbidden").await;
    shop.kube
        .patch(
            &format!("{}/shop", helm_releases("default")),
            json!({"spec": {"kubeConfig": {"secretRef": {"name": "remote"}}}}),
        )
        .await;
    notes("Helm's storage is in another cluster").await;
}

#[tokio::test]
async fn the_event_comes_first_and_the_post_is_tried_until_notification_controller_has_it() {
    const NOTIFY: &str = "grace: 1s, notify: {service: flux-system/notification-controller}";
    let shop = Shop::start().await;
    shop.get_stuck().await;
    let through_the_api_server =
        |call: &Call| call.path() == "/api/v1/namespaces/flux-system/services/notification-controller:80/proxy/";
    for (status, outcome, events) in [(503, "failed", 1), (503, "failed", 1), (429, "unchanged", 2)] {
        let answer = shop.kube.proxy.inject(through_the_api_server, Fault::Answer(Reply::new(status, ""))).times(1);
        assert_eq!(
            (text(&shop.handle(NOTIFY, "").await, "/outcome"), notices(&shop.kube).await.len(), answer.count()),
            (outcome, events, 1)
        );
    }
    assert_eq!(shop.handle(NOTIFY, "").await["outcome"], "unchanged");
    assert!(shop.kube.proxy.calls(through_the_api_server).is_empty());
}

#[tokio::test]
async fn watchpost_releases_prints_the_report_and_can_fail_a_build() {
    let shop = Shop::start().await;
    shop.kube.create_namespace("other").await;
    shop.kube.create(&helm_releases("other"), helm_release("new", &Value::Null)).await;
    shop.releases("-A --exit-code").succeeds().await;
    shop.helm("rollback shop 1").await;
    shop.backdate(3, "deployed").await;

    let overview = "\
NAMESPACE   NAME   READY   SUMMARY   CHART        FLUX          HELM          FINDINGS
default     shop   True    True      shop@1.4.0   v2 deployed   v3 deployed   OutOfBandChange
other       new    -       Unknown   -            -             -             -
";
    assert_eq!(shop.releases("-A -o table").succeeds().await.stdout(), overview);
    let details = format!(
        "\
Release:   default/shop
Ready:     True UpgradeSucceeded all well
Summary:   True UpgradeSucceeded all well
Finding:   {ROLLED_BACK}

REVISION   FLUX         HELM         CHART        TESTS
3          -            deployed     -            -
2          deployed     superseded   shop@1.4.0   smoke=Succeeded
1          superseded   superseded   shop@1.4.0   -
"
    );
    assert_eq!(shop.releases("shop -o table").succeeds().await.stdout(), details);

    let mut in_a_pipe = shop.releases("--exit-code");
    assert_eq!(in_a_pipe.exit().await.code(), Some(2));
    let reports: Vec<Value> = serde_json::from_str(&in_a_pipe.stdout()).unwrap();
    assert_eq!(
        json!([reports.len(), reports[0]["findings"][0]["kind"], reports[0]["stored"][0]["rollbackTo"]]),
        json!([1, "OutOfBandChange", 1])
    );
    assert!(!in_a_pipe.stdout().contains("hunter2") && shop.kube.proxy.calls(is_write).is_empty());
    shop.releases("-n other --exit-code").succeeds().await;
    assert!(shop.releases("missing").fails().await.contains("there is no HelmRelease default/missing"));
}

#[tokio::test]
async fn under_the_chart_it_may_report_and_no_more() {
    let shop = Shop::start().await;
    let release = Release::with_local(&shop.lab, &shop.kube, "release-report", "grace: 1s").await;
    let forwarder = release.run().await;
    shop.helm("rollback shop 1").await;
    becomes([ROLLED_BACK], async || notices(&shop.kube).await).await;
    release.assert_least_privilege(forwarder, &["patch helm.toolkit.fluxcd.io/helmreleases", "update /secrets"]).await;
}

#[tokio::test]
async fn with_namespaces_it_reads_secrets_only_there() {
    let shop = Shop::start().await;
    let release = Release::with_local(&shop.lab, &shop.kube, "release-report", "grace: 1s, namespaces: default").await;
    let forwarder = release.run().await;
    // No HelmRelease is named like this one, so they are listed.
    let stray = json!({"name": "sh.helm.release.v1.by-hand.v1", "labels": {"owner": "helm"}});
    shop.kube.create(SECRETS, json!({"metadata": stray})).await;
    forwarder.logs(&["by-hand", "skipped"]).await;
    shop.helm("rollback shop 1").await;
    becomes([ROLLED_BACK], async || notices(&shop.kube).await).await;
    release.assert_least_privilege(forwarder, &["get /secrets", "list /secrets", "watch /secrets"]).await;
}

#[tokio::test]
async fn helm_secrets_that_flux_does_not_own_share_one_list_of_releases() {
    let shop = Shop::start().await;
    shop.kube.create_namespace("flux").await;
    let mut elsewhere = helm_release("far", &Value::Null);
    elsewhere["spec"]["storageNamespace"] = "default".into();
    shop.kube.create(&helm_releases("flux"), elsewhere).await;

    let names = (0..20).map(|number| format!("by-hand-{number}")).chain(["shop".into(), "far".into()]);
    let events: Vec<_> =
        names.map(|name| event_for("Secret", Some("default"), &format!("sh.helm.release.v1.{name}.v1"))).collect();
    let config = shop.config("{stdout: {}}", "");
    let outcomes = invoke(&shop.lab, &config, "release-report", None, &events.iter().collect::<Vec<_>>()).await;

    assert!(outcomes[..20].iter().all(|outcome| outcome["outcome"] == "skipped"));
    assert!(
        text(&outcomes[20], "/reason").starts_with("default/shop")
            && text(&outcomes[21], "/reason").starts_with("flux/far")
    );
    assert_eq!(shop.kube.proxy.calls(|call| call.path().ends_with("/helmreleases")).len(), 1);
}
