use serde_json::json;
use watchpost_lab::{Call, Fault, Lambda, Proxy, Reply, becomes, jenkins::TOKEN, sqs::Sqs};

use super::{AWKWARD, FINALIZER, Site, changed_libraries};
use crate::support::{dies_after_write, is_write, text};

#[tokio::test]
async fn twenty_libraries_made_at_once_all_reach_jenkins_through_sqs_and_lambda() {
    let site = Site::start().await;
    let (sqs, ci) = (Sqs::start(&site.lab).await, site.namespace("ci").await);
    let config = site.config(&sqs.create("libraries").await, &site.direct());
    let lambda = Lambda::behind(&site.lab, &sqs, "libraries", "jenkins-libraries", &config).await;
    let _forwarder = site.lab.watchpost(&site.kube, &config, "forward");
    becomes("base@main", async || site.jenkins.summary().await).await;

    for number in 10..30 {
        ci.declare(&format!("lib{number}"), json!({})).await;
    }
    becomes(["success"; 20], async || ci.statuses().await).await;
    let twenty: Vec<_> = (10..30).map(|number| format!("lib{number}@v3")).collect();
    assert_eq!(site.jenkins.summary().await, format!("base@main {}", twenty.join(" ")));

    ci.edit("lib10", json!({"spec": {"tag": "v4"}})).await;
    site.kube.delete(&ci.library_path("lib11")).await;
    becomes(["success"; 19], async || ci.statuses().await).await;
    becomes(format!("base@main lib10@v4 {}", twenty[2..].join(" ")), async || site.jenkins.summary().await).await;
    assert!(!lambda.log().contains("hunter2") && sqs.depth("libraries-dead").await == 0);
}

#[tokio::test]
async fn a_library_arrives_exactly_as_written_and_others_stay() {
    let site = Site::start().await;
    let (ci, direct) = (site.namespace("ci").await, site.direct());
    site.jenkins.add_by_hand("legacy", "library = new LibraryConfiguration('legacy', new LibraryRetriever())").await;
    ci.declare(
        "deploy",
        json!({"name": AWKWARD, "url": AWKWARD, "tag": AWKWARD, "secret": AWKWARD, "ownerName": "main"}),
    )
    .await;
    ci.declare("empty", json!({"url": ""})).await;
    ci.declare("twin", json!({"name": "base"})).await;

    let planned = ci.handle(&direct, "--dry-run", "deploy").await;
    assert_eq!(changed_libraries(&planned), format!("+base +{AWKWARD}"));
    assert!(site.jenkins.summary().await == "legacy@null" && site.kube.proxy.calls(is_write).is_empty());

    assert_eq!(ci.handle(&direct, "", "deploy").await, planned);
    let refspecs = ["+refs/heads/*:refs/remotes/@{remote}/*", "+refs/changes/*:refs/remotes/@{remote}/*"];
    let expected = json!({
        "name": AWKWARD, "url": AWKWARD, "tag": AWKWARD, "credentialsId": AWKWARD,
        "implicit": false, "override": true, "path": null, "traits": ["BranchDiscoveryTrait", refspecs, "TagDiscoveryTrait"],
    });
    assert_eq!(site.jenkins.library(2).await, expected);
    assert_eq!(
        ci.statuses().await,
        ["success", "the library's url is blank", r#"the library name "base" is already declared by Jenkins main"#]
    );
    assert_eq!(ci.finalizers("deploy").await, json!([FINALIZER]));

    let (saves, writes) = (site.jenkins.evaluate("global.saves").await, site.kube.proxy.calls(is_write).len());
    assert_eq!(ci.handle(&direct, "", "deploy").await["outcome"], "unchanged");
    assert_eq!((site.jenkins.evaluate("global.saves").await, site.kube.proxy.calls(is_write).len()), (saves, writes));
    assert_eq!(ci.handle(&direct, "", "empty").await["outcome"], "rejected");

    site.kube.delete(&ci.library_path("deploy")).await;
    assert_eq!(changed_libraries(&ci.handle(&direct, "", "deploy").await), format!("-{AWKWARD}"));
    assert_eq!((site.jenkins.summary().await.as_str(), ci.statuses().await.len()), ("legacy@null base@main", 2));
}

#[tokio::test]
async fn an_unready_jenkins_is_waited_for_and_a_deleted_one_leaves_no_finalizer_stuck() {
    let site = Site::start().await;
    let ci = site.namespace("ci").await;
    ci.set_jenkins_status("configuring").await;
    ci.declare("deploy", json!({})).await;
    assert_eq!(ci.handle(&site.direct(), "", "deploy").await["outcome"], "waiting");
    assert_eq!(
        (ci.statuses().await, site.jenkins.proxy.calls(|_| true).len()),
        (vec!["root jenkins is not ready".into()], 0)
    );

    let _run = site.lab.watchpost(&site.kube, &site.local(&site.direct()), "run");
    ci.set_jenkins_status("ready").await;
    becomes(["success"], async || ci.statuses().await).await;

    ci.set_jenkins_status("configuring").await;
    site.kube.delete(&ci.library_path("deploy")).await;
    becomes(["root jenkins is not ready"], async || ci.statuses().await).await;
    let calls = site.jenkins.proxy.calls(|_| true).len();
    site.kube.delete(&ci.path("jenkins/main")).await;
    becomes(0, async || ci.statuses().await.len()).await;
    assert_eq!(site.jenkins.proxy.calls(|_| true).len(), calls);
}

#[tokio::test]
async fn credentials_go_only_where_the_settings_allow_and_only_the_marker_is_success() {
    let site = Site::start().await;
    let (ci, direct, elsewhere) =
        (site.namespace("ci").await, site.direct(), Proxy::start(|_: &Call| Reply::new(200, "")).await);
    ci.declare("deploy", json!({})).await;
    let ends_as = async |settings: &str, expected: &str, status: &str| {
        assert_eq!(text(&ci.handle(settings, "", "deploy").await, "/outcome"), expected);
        assert!(ci.statuses().await[0].contains(status), "{:?}", ci.statuses().await);
    };

    let trace = site.jenkins.run("new Object().setLibraries([])").await;
    for (reply, status) in [
        (Reply::new(200, trace), "the script failed: groovy.lang.MissingMethodException"),
        (Reply::new(307, "").with("location", &elsewhere.url), "redirects are not followed"),
    ] {
        site.jenkins.proxy.inject(is_write, Fault::Answer(reply)).times(1);
        ends_as(&direct, "failed", status).await;
    }
    let with_login = |login: &str| format!("{direct}, credentials: {{file: {}}}", site.lab.write("login", login));
    ends_as(&with_login("admin:wrong"), "failed", "401 Unauthorized").await;
    let no_crumbs = site.jenkins.proxy.inject(|call| call.mentions("crumbIssuer"), Fault::Answer(Reply::new(404, "")));
    ends_as(&with_login(&format!("admin:{TOKEN}\n")), "changed", "success").await;
    assert_eq!(no_crumbs.count(), 1);

    site.kube.patch(&ci.path("jenkins/main"), json!({"spec": {"restAPIUrl": elsewhere.url}})).await;
    ends_as(&direct, "rejected", "is not under any of `allowedUrls`").await;
    assert!(elsewhere.calls(|_| true).is_empty());

    site.kube.patch(&ci.path("jenkins/main"), json!({"spec": {"restAPIUrl": null}})).await;
    ends_as(&direct, "failed", "no Ingress or Route").await;
    site.kube.install(watchpost_lab::kube::crd("route.openshift.io", &["v1"], "Route", "routes")).await;
    let route = json!({"apiVersion": "route.openshift.io/v1", "kind": "Route", "metadata": {"name": "main"}, "spec": {"host": "route.example.org"}});
    site.kube.create("/apis/route.openshift.io/v1/namespaces/ci/routes", route).await;
    ends_as(&direct, "rejected", "https://route.example.org/ is not under").await;
    let path = json!({"path": "/jenkins(/|$)(.*)", "pathType": "ImplementationSpecific", "backend": {"service": {"name": "main", "port": {"number": 80}}}});
    let ingress = json!({"metadata": {"name": "main"}, "spec": {"rules": [{"host": "ci.example.org", "http": {"paths": [path]}}]}});
    site.kube.create("/apis/networking.k8s.io/v1/namespaces/ci/ingresses", ingress).await;
    ends_as(&direct, "rejected", "https://ci.example.org/jenkins is not under").await;
}

#[tokio::test]
async fn fault_11_after_dying_at_any_write_the_retry_finishes() {
    let site = Site::start().await;
    let (ci, direct) = (site.namespace("ci").await, site.direct());
    let targets = [&site.kube.proxy, &site.jenkins.proxy];
    // The finalizer, the script and the status; and on deletion, the script and the finalizer.
    for write in 0..=3 {
        let dies = async || {
            dies_after_write(&site.lab, &site.local(&direct), "jenkins-libraries", &ci.event("deploy"), &targets, write)
                .await
        };
        ci.declare("deploy", json!({})).await;
        assert_eq!(dies().await, write < 3);
        ci.handle(&direct, "", "deploy").await;
        assert_eq!(
            (site.jenkins.summary().await.as_str(), ci.finalizers("deploy").await),
            ("base@main deploy@v3", json!([FINALIZER]))
        );
        assert_eq!(ci.statuses().await, ["success"]);

        site.kube.delete(&ci.library_path("deploy")).await;
        assert_eq!(dies().await, write < 2);
        ci.handle(&direct, "", "deploy").await;
        assert_eq!((site.jenkins.summary().await.as_str(), ci.statuses().await.len()), ("base@main", 0));
    }
}

#[tokio::test]
async fn fault_15_edits_between_our_read_and_our_write_survive() {
    let site = Site::start().await;
    let (ci, direct) = (site.namespace("ci").await, site.direct());
    ci.declare("deploy", json!({})).await;
    let [finalizer, script] =
        [&site.kube.proxy, &site.jenkins.proxy].map(|proxy| proxy.inject(is_write, Fault::Delay).times(1));
    let edit_meanwhile = async {
        finalizer.fired(1).await;
        ci.edit("deploy", json!({"metadata": {"finalizers": ["example.org/theirs"]}})).await;
        finalizer.clear();
        script.fired(1).await;
        site.jenkins.add_by_hand("legacy", "").await;
        ci.edit("deploy", json!({"spec": {"tag": "v4"}})).await;
        script.clear();
    };
    tokio::join!(ci.handle(&direct, "", "deploy"), edit_meanwhile);
    assert_eq!(ci.finalizers("deploy").await, json!(["example.org/theirs", FINALIZER]));
    assert_eq!(site.jenkins.summary().await, "legacy@old base@main deploy@v4");
    assert_eq!(ci.handle(&direct, "", "deploy").await["outcome"], "unchanged");
}
