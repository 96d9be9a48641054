use serde_json::{Value, json};
use watchpost_lab::{becomes, jenkins::TOKEN};

use super::Site;
use crate::support::{event_for, invoke, notices, statuses};

impl Site {
    /// A file that trusts the namespaces `a` and `b`, whose login is a Secret.
    async fn standing_alone(&self) -> String {
        for namespace in ["a", "b", "untrusted"] {
            self.kube.create_namespace(namespace).await;
        }
        let login = json!({"metadata": {"name": "login"}, "stringData": {"username": "admin", "password": TOKEN}});
        self.kube.create(watchpost_lab::kube::SECRETS, login).await;
        self.local(&format!(
            "mode: direct, url: '{}', credentials: {{secret: default/login}}, namespaces: [a, b]",
            self.jenkins.url()
        ))
    }

    /// Declares a library of the ConfigMap's name at `v1`, and then patches that with `data`.
    async fn put_map(&self, namespace: &str, name: &str, data: Value) {
        let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
        let mut map = json!({"metadata": {"name": name, "labels": {"watchpost/jenkins-library": "true"}}, "data": {"name": name, "url": "u", "tag": "v1"}});
        map["data"].as_object_mut().unwrap().extend(serde_json::from_value::<serde_json::Map<_, _>>(data).unwrap());
        self.kube.create(&maps, map).await;
    }
}

#[tokio::test]
async fn two_sources_never_delete_each_others_libraries() {
    let site = Site::start().await;
    let config = site.standing_alone().await;
    let _run = site.lab.watchpost(&site.kube, &config, "run");
    let has = async |expected: &str| becomes(expected, async || site.jenkins.summary().await).await;
    site.put_map("untrusted", "evil", json!({})).await;
    site.put_map("a", "first", json!({})).await;
    has("first@v1").await;
    site.put_map("b", "second", json!({})).await;
    has("first@v1 second@v1").await;

    site.put_map("b", "first", json!({"tag": "stolen"})).await;
    site.put_map("b", "typo", json!({"credentialsID": "x"})).await;
    let expected = [
        r#"Rejected: the library name "first" belongs to another cluster or namespace"#,
        "Rejected: unknown key `credentialsID`; the keys are: name, url, tag, credentialsId, implicit",
    ];
    becomes(expected, async || notices(&site.kube).await).await;
    site.kube.delete("/api/v1/namespaces/b/configmaps/second").await;
    has("first@v1").await;

    // The same namespace name in another cluster, which declares the same library.
    let mut from_elsewhere = event_for("ConfigMap", Some("a"), "first");
    from_elsewhere["source"] = "/clusters/other".into();
    let forged = event_for("ConfigMap", Some("untrusted"), "evil");
    let outcomes = invoke(
        &site.lab,
        &config.replace("clusters: {lab:", "clusters: {other:"),
        "jenkins-libraries",
        None,
        &[&from_elsewhere, &forged],
    )
    .await;
    assert_eq!(statuses(&outcomes), ["rejected", "skipped"]);
    has("first@v1").await;
}

#[tokio::test]
async fn taking_a_library_over_keeps_the_settings_that_are_not_declared() {
    let site = Site::start().await;
    let config = site.standing_alone().await;
    let theirs = "library.implicit = true; library.allowVersionOverride = false; library.retriever.libraryPath = 'sub/'
                  library.retriever.scm.credentialsId = 'theirs'; library.retriever.scm.traits = [new TagDiscoveryTrait()]";
    site.jenkins.add_by_hand("steps", theirs).await;
    site.put_map("a", "steps", json!({})).await;

    for (data, credentials, implicit) in [
        (json!({}), json!("theirs"), true),
        (json!({"tag": "v2"}), json!("theirs"), true),
        (json!({"credentialsId": "ours", "implicit": "True\n"}), json!("ours"), true),
        (json!({"credentialsId": null, "implicit": null}), Value::Null, false),
    ] {
        site.kube.patch("/api/v1/namespaces/a/configmaps/steps", json!({"data": data})).await;
        site.lab.watchpost(&site.kube, &config, "run --once").succeeds().await;
        let library = site.jenkins.library(0).await;
        let found = json!([
            library["url"],
            library["credentialsId"],
            library["implicit"],
            library["override"],
            library["path"],
            library["traits"][2]
        ]);
        assert_eq!(found, json!(["u", credentials, implicit, false, "sub/", "TagDiscoveryTrait"]), "after {data}");
    }
}

#[tokio::test]
async fn cleanup_withdraws_one_namespaces_libraries() {
    let site = Site::start().await;
    let config = site.standing_alone().await;
    site.put_map("a", "first", json!({})).await;
    site.put_map("b", "second", json!({})).await;
    for args in ["run --once", "cleanup jenkins-libraries --purge -n a"] {
        site.lab.watchpost(&site.kube, &config, args).succeeds().await;
    }
    assert_eq!(site.jenkins.summary().await, "second@v1");
}
