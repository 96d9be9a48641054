use serde_json::{Value, json};
use watchpost_lab::{Fault, Lambda, becomes, chart::Release, eventually, sqs::Sqs};

use super::{FINALIZER, Namespace, Site, changed_libraries};
use crate::support::{dies_after_write, is_write, text};

const RELAY: &str = "mode: relay";
const NAME: &str = "jenkins-shared-libraries-controller";

impl Namespace<'_> {
    fn script_path(&self) -> String {
        self.path(&format!("jenkinsscripts/{NAME}"))
    }

    fn map_path(&self, name: &str) -> String {
        format!("/api/v1/namespaces/{}/configmaps/{name}", self.name)
    }

    /// Plays the operator, which runs each JenkinsScript once. Gives what Jenkins then has.
    async fn operate(&self) -> String {
        let Site { kube, jenkins, .. } = self.site;
        if let Some(script) = kube.get(&self.script_path()).await.filter(|script| script["status"]["executed"] != true)
        {
            let map = kube.get(&self.map_path(text(&script, "/spec/sourceConfigMapName"))).await.unwrap();
            jenkins.run(text(&map, "/data/context")).await;
            let done = json!({"metadata": {"resourceVersion": script["metadata"]["resourceVersion"]}, "status": {"executed": true}});
            // The object may have been replaced meanwhile.
            kube.call(watchpost_lab::kube::Method::PATCH, &format!("{}/status", self.script_path()), Some(done))
                .await
                .ok();
        }
        jenkins.summary().await
    }
}

#[tokio::test]
async fn the_operator_is_handed_each_new_list_through_sqs_and_lambda() {
    let site = Site::start().await;
    let (sqs, ci) = (Sqs::start(&site.lab).await, site.namespace("ci").await);
    let config = site.config(&sqs.create("libraries").await, RELAY);
    let _lambda = Lambda::behind(&site.lab, &sqs, "libraries", "jenkins-libraries", &config).await;
    let _forwarder = site.lab.watchpost(&site.kube, &config, "forward");
    site.jenkins.add_by_hand("legacy", "").await;

    ci.declare("deploy", json!({"name": "deploy-steps"})).await;
    becomes("legacy@old base@main deploy-steps@v3", async || ci.operate().await).await;
    becomes(["success"], async || ci.statuses().await).await;
    assert_eq!(ci.finalizers("deploy").await, json!([FINALIZER]));
    let (map, script) =
        (site.kube.get(&ci.map_path(NAME)).await.unwrap(), site.kube.get(&ci.script_path()).await.unwrap());
    let owner = &map["metadata"]["ownerReferences"][0];
    assert_eq!(
        json!([map["metadata"]["labels"], owner["kind"], owner["name"], owner["controller"]]),
        json!([{"app": "main"}, "Jenkins", "main", true])
    );
    assert_eq!(script["spec"], json!({"sourceConfigMapName": NAME, "ownerName": "main"}));

    ci.edit("deploy", json!({"spec": {"tag": "v4"}})).await;
    becomes("legacy@old base@main deploy-steps@v4", async || ci.operate().await).await;
    site.kube.patch(&ci.path("jenkins/main"), json!({"spec": {"sharedLibraries": null}})).await;
    becomes("legacy@old deploy-steps@v4", async || ci.operate().await).await;
    site.kube.delete(&ci.library_path("deploy")).await;
    becomes("legacy@old", async || ci.operate().await).await;
    eventually("the finalizer to go", async || ci.statuses().await.is_empty().then_some(())).await;
    assert!(site.jenkins.proxy.calls(|_| true).is_empty());
}

#[tokio::test]
async fn fault_11_after_dying_at_any_write_the_script_is_renewed_exactly_once() {
    let site = Site::start().await;
    let ci = site.namespace("ci").await;
    let uid = async || site.kube.get(&ci.script_path()).await.unwrap()["metadata"]["uid"].take();
    let creations =
        || site.kube.proxy.calls(|call| call.method == "POST" && call.path().ends_with("/jenkinsscripts")).len();
    ci.declare("deploy", json!({})).await;
    ci.handle(RELAY, "", "deploy").await;
    ci.operate().await;

    // The ConfigMap, the old script's deletion, and the new script.
    for write in 0..=3 {
        ci.edit("deploy", json!({"spec": {"tag": write.to_string()}})).await;
        assert_eq!(changed_libraries(&ci.handle(RELAY, "--dry-run", "deploy").await), "~deploy");
        let died = dies_after_write(
            &site.lab,
            &site.local(RELAY),
            "jenkins-libraries",
            &ci.event("deploy"),
            &[&site.kube.proxy],
            write,
        )
        .await;
        ci.handle(RELAY, "", "deploy").await;
        assert_eq!(
            (died, ci.operate().await, creations()),
            (write < 3, format!("base@main deploy@{write}"), write + 2)
        );
    }

    let before = (uid().await, site.kube.proxy.calls(is_write).len());
    assert_eq!(ci.handle(RELAY, "", "deploy").await["outcome"], "unchanged");
    assert_eq!((uid().await, site.kube.proxy.calls(is_write).len()), before);
}

#[tokio::test]
async fn fault_15_an_edit_to_the_config_map_between_our_read_and_our_write_survives() {
    let site = Site::start().await;
    let ci = site.namespace("ci").await;
    ci.declare("deploy", json!({})).await;
    ci.handle(RELAY, "", "deploy").await;
    ci.edit("deploy", json!({"spec": {"tag": "v4"}})).await;
    let held = site.kube.proxy.inject(is_write, Fault::Delay).times(1);
    let edit_meanwhile = async {
        held.fired(1).await;
        site.kube.patch(&ci.map_path(NAME), json!({"data": {"theirs": "1"}})).await;
        held.clear();
    };
    let (lost_race, ()) = tokio::join!(ci.handle(RELAY, "", "deploy"), edit_meanwhile);
    assert_eq!(lost_race["outcome"], "failed");

    ci.handle(RELAY, "", "deploy").await;
    assert_eq!(site.kube.get(&ci.map_path(NAME)).await.unwrap()["data"]["theirs"], Value::from("1"));
    assert_eq!((ci.operate().await.as_str(), ci.statuses().await), ("base@main deploy@v4", vec!["success".into()]));
}

#[tokio::test]
async fn under_the_chart_either_mode_may_do_its_work_in_its_namespace_and_no_more() {
    let site = Site::start().await;
    for (name, mode) in [("relayed", RELAY.into()), ("direct", site.direct())] {
        let ci = site.namespace(name).await;
        site.kube.patch(&ci.path("jenkins/main"), json!({"spec": {"sharedLibraries": null}})).await;
        let settings = format!("{mode}, namespaces: [{name}]");
        let release = Release::with_local(&site.lab, &site.kube, "jenkins-libraries", &settings).await;
        let forwarder = release.run().await;

        ci.declare("steps", json!({})).await;
        becomes("steps@v3", async || ci.operate().await).await;
        becomes(["success"], async || ci.statuses().await).await;
        site.kube.delete(&ci.library_path("steps")).await;
        becomes((String::new(), 0), async || (ci.operate().await, ci.statuses().await.len())).await;
        release
            .assert_least_privilege(forwarder, &["get /secrets", "create /configmaps", "list v2.edp.epam.com/jenkins"])
            .await;
    }
}

#[tokio::test]
async fn cleanup_frees_library_objects_and_when_asked_withdraws_their_libraries() {
    let site = Site::start().await;
    site.jenkins.add_by_hand("legacy", "").await;
    for (name, mode) in [("relayed", RELAY.into()), ("direct", site.direct())] {
        let (ci, config) = (site.namespace(name).await, site.local(&mode));
        site.kube.patch(&ci.path("jenkins/main"), json!({"spec": {"sharedLibraries": null}})).await;
        ci.declare("steps", json!({})).await;
        ci.edit("steps", json!({"metadata": {"finalizers": ["example.org/theirs"]}})).await;
        ci.handle(&mode, "", "steps").await;
        let cleanup = async |args| {
            site.lab
                .watchpost(&site.kube, &config, &format!("cleanup jenkins-libraries -n {name} {args}"))
                .succeeds()
                .await;
            (ci.finalizers("steps").await, ci.operate().await)
        };
        assert_eq!(
            cleanup("--purge --dry-run").await,
            (json!(["example.org/theirs", FINALIZER]), "legacy@old steps@v3".into())
        );
        assert_eq!(cleanup("").await, (json!(["example.org/theirs"]), "legacy@old steps@v3".into()));
        assert_eq!(cleanup("--purge").await.1, "legacy@old");
    }
}
