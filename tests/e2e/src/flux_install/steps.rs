use serde_json::json;
use watchpost_lab::Edit;
use watchpost_lab::kube::{CONFIG_MAPS, Method, crd};

use super::{Cluster, INSTANCE, MANIFEST, OPERATOR, applied, artifact, instance};
use crate::support::{as_change, dies_after_write, event_for, invoke, is_write, notices, statuses, text};

#[tokio::test]
async fn each_run_goes_one_step_further_and_the_last_writes_nothing() {
    let cluster = Cluster::asking_for(json!({"instance": instance("cluster: {multitenant: true}")})).await;
    let kube = &cluster.kube;
    let variables =
        async || kube.get(OPERATOR).await.unwrap()["spec"]["template"]["spec"]["containers"][0]["env"].take();
    assert_eq!((applied(&cluster.handle("--dry-run").await).len(), kube.proxy.calls(is_write).len()), (5, 0));

    let outcome = cluster.handle_until(OPERATOR).await;
    assert!(
        applied(&outcome)
            .ends_with(&["Service/flux-operator created".into(), "Deployment/flux-operator created".into()])
    );
    assert!(kube.get(INSTANCE).await.is_none());
    let interval = json!({"name": "REPORTING_INTERVAL", "value": "30s"});
    assert_eq!(variables().await, json!([interval, {"name": "DEFAULT_SERVICE_ACCOUNT", "value": "flux-operator"}]));
    let two_labels = json!({"app.kubernetes.io/name": "flux-operator", "app.kubernetes.io/instance": "flux-operator"});
    let service = kube.get("/api/v1/namespaces/flux-system/services/flux-operator").await.unwrap();
    assert_eq!([&service["spec"]["selector"], &service["metadata"]["labels"]], [&two_labels; 2]);
    assert_eq!(service["metadata"]["managedFields"][0]["manager"], "kubectl-flux-operator");

    // The tag moves in the middle of the install.
    cluster.registry.push("latest", &artifact(&MANIFEST.edited("operator:1", "operator:2"))).await;
    cluster.make_ready(OPERATOR).await;
    let outcome = cluster.handle("").await;
    assert_eq!((text(&outcome, "/outcome"), applied(&outcome)), ("waiting", vec!["FluxInstance/flux created".into()]));
    assert!(
        text(&outcome, "/reason").ends_with("Service/flux-operator, Deployment/flux-operator"),
        "the unchanged ones: {outcome}"
    );

    cluster.make_ready(INSTANCE).await;
    cluster.handle("").await;
    let writes = kube.proxy.calls(is_write).len();
    assert_eq!(
        (cluster.handle("").await["outcome"].take(), kube.proxy.calls(is_write).len()),
        ("unchanged".into(), writes)
    );

    cluster.edit_request(json!({"instance": instance("cluster: {multitenant: false}")})).await;
    assert_eq!(
        (applied(&cluster.handle("").await), variables().await),
        (vec!["Deployment/flux-operator configured".into()], json!([interval]))
    );
    cluster.make_ready(OPERATOR).await;
    let outcome = cluster.handle("").await;
    assert!(
        text(&outcome, "/reason").starts_with("FluxInstance/flux is not ready"),
        "it is ready for an older generation: {outcome}"
    );

    kube.patch(&format!("{CONFIG_MAPS}/flux"), json!({"metadata": {"annotations": null}})).await;
    cluster.handle("").await;
    assert_eq!(kube.get(OPERATOR).await.unwrap()["spec"]["template"]["spec"]["containers"][0]["image"], "operator:2");

    let writes = kube.proxy.calls(is_write).len();
    kube.delete(&format!("{CONFIG_MAPS}/flux")).await;
    let events =
        [as_change(&Cluster::event(), "deleted"), Cluster::event(), event_for("ConfigMap", Some("other"), "flux")];
    assert_eq!(
        statuses(&invoke(&cluster.lab, &cluster.local(), "flux-install", None, &events.each_ref()).await),
        ["skipped"; 3]
    );
    assert_eq!(kube.proxy.calls(is_write).len(), writes);
}

#[tokio::test]
async fn an_operator_that_was_applied_by_hand_is_upgraded_in_place_from_an_inline_manifest() {
    let cluster =
        Cluster::asking_for(json!({"artifact": null, "manifest": MANIFEST.edited("operator:1", "operator:2")})).await;
    let kube = &cluster.kube;
    kube.create_namespace("flux-system").await;
    let by_hand = kube
        .send(Method::POST, OPERATOR.trim_end_matches("/flux-operator"), MANIFEST.split("---").next().unwrap().into())
        .await;

    cluster.handle_until("/api/v1/namespaces/flux-system/services/flux-operator").await;
    let upgraded = kube.get(OPERATOR).await.unwrap();
    assert_eq!(
        [&upgraded["metadata"]["uid"], &upgraded["spec"]["selector"]],
        [&by_hand["metadata"]["uid"], &by_hand["spec"]["selector"]]
    );
    let pod = &upgraded["spec"]["template"];
    assert_eq!(
        (pod["metadata"]["labels"].as_object().unwrap().len(), text(pod, "/spec/containers/0/image")),
        (3, "operator:2")
    );
    assert!(cluster.registry.proxy.calls(|_| true).is_empty());
}

#[tokio::test]
async fn it_stands_back_from_a_resource_set_and_waits_for_missing_credentials() {
    let sync = instance("sync: {url: 'https://git.example.org/fleet', pullSecret: git}");
    let cluster = Cluster::asking_for(json!({"instance": sync, "credentialsSecret": "login"})).await;
    let kube = &cluster.kube;
    kube.create_namespace("flux-system").await;
    for (kind, plural) in [("ResourceSet", "resourcesets"), ("FluxInstance", "fluxinstances")] {
        kube.install(crd("fluxcd.controlplane.io", &["v1"], kind, plural)).await;
    }
    let set = json!({"apiVersion": "fluxcd.controlplane.io/v1", "kind": "ResourceSet", "metadata": {"name": "flux-operator"}});
    kube.create("/apis/fluxcd.controlplane.io/v1/namespaces/flux-system/resourcesets", set).await;
    assert!(text(&cluster.handle("").await, "/reason").starts_with("the Secret default/login does not exist"));

    kube.create(
        watchpost_lab::kube::SECRETS,
        json!({"metadata": {"name": "login"}, "stringData": {"credentials": "bot:token"}}),
    )
    .await;
    assert_eq!(applied(&cluster.handle("").await), ["Secret/git created", "FluxInstance/flux created"]);
    assert!(notices(kube).await.iter().any(|notice| notice.starts_with("StandingBack: the ResourceSet")));
    assert!(cluster.registry.proxy.calls(|_| true).is_empty() && kube.get(OPERATOR).await.is_none());
}

#[tokio::test]
async fn fault_11_an_install_that_is_killed_after_each_write_in_turn_still_converges() {
    let cluster = Cluster::asking_for_everything().await;
    let (Cluster { kube, lab, .. }, mut deaths) = (&cluster, 0);
    watchpost_lab::eventually("the install to finish", async || {
        // Every run dies at its first write, so each write is the last that some run makes.
        if dies_after_write(lab, &cluster.local(), "flux-install", &Cluster::event(), &[&kube.proxy], 0).await {
            deaths += 1;
            return None;
        }
        cluster.make_ready(OPERATOR).await;
        cluster.make_ready(INSTANCE).await;
        notices(kube).await.contains(&"Ready: Flux is ready".into()).then_some(())
    })
    .await;
    assert_eq!(deaths, kube.proxy.calls(is_write).len());
    assert_eq!(
        kube.proxy.calls(|call| is_write(call) && call.method == "PATCH").len(),
        7,
        "the pin and six objects, once each"
    );
}
