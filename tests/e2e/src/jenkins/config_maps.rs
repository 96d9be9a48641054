use serde_json::{Value, json};
use watchpost_lab::{Edit, becomes, jenkins::TOKEN};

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
        &config.edited("clusters: {lab:", "clusters: {other:"),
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
                  library.retriever.scm.credentialsId = 'theirs'; library.retriever.scm.traits = [new SubmoduleOptionTrait()]";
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
            library["traits"][3]
        ]);
        assert_eq!(found, json!(["u", credentials, implicit, false, "sub/", "SubmoduleOptionTrait"]), "after {data}");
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

#[tokio::test]
async fn a_typo_in_a_live_librarys_config_map_leaves_the_library_as_it_was() {
    let site = Site::start().await;
    let config = site.standing_alone().await;
    site.put_map("a", "steps", json!({})).await;
    site.lab.watchpost(&site.kube, &config, "run --once").succeeds().await;
    for data in [
        json!({"tag": null, "tga": "v2"}),
        json!({"tag": "v2", "tga": null, "url": " "}),
        json!({"url": "u", "name": null, "nmae": "steps"}),
    ] {
        site.kube.patch("/api/v1/namespaces/a/configmaps/steps", json!({"data": data})).await;
        site.lab.watchpost(&site.kube, &config, "run --once").fails().await;
        assert_eq!(site.jenkins.summary().await, "steps@v1", "after {data}");
    }
    assert_eq!(notices(&site.kube).await.iter().filter(|notice| notice.starts_with("Rejected")).count(), 3);
}

#[tokio::test]
async fn a_takeover_keeps_the_credential_and_refspecs_of_any_git_source_or_is_refused() {
    const PULLS: &str = "+refs/pull/*/head:refs/remotes/@{remote}/pr/*";
    let site = Site::start().await;
    let config = site.standing_alone().await;
    let github = "new SCMSourceRetriever(new GitHubSCMSource('org', 'steps'))";
    let legacy = |refspec: &str| {
        format!("new SCMRetriever(new GitSCM([new UserRemoteConfig('u', 'up', '{refspec}', 'theirs')]))")
    };
    let with_traits = |traits: &str| {
        format!("library.retriever.scm.credentialsId = 'theirs'; library.retriever.scm.traits = [{traits}]")
    };
    let kept = [
        (
            "git",
            "new SCMSourceRetriever(new GitSCMSource('u'))",
            with_traits(&format!("new RefSpecsSCMSourceTrait('{PULLS}')")),
        ),
        ("github", github, with_traits("new OriginPullRequestDiscoveryTrait()")),
        ("legacy", &legacy("+refs/pull/*/head:refs/remotes/up/pr/*"), "null".into()),
    ];
    let refused = [
        ("ssh", github, with_traits("new SSHCheckoutTrait('key')")),
        ("variable", &legacy("${library.variable.version}"), "null".into()),
        ("extended", &legacy(""), "library.retriever.scm.extensions.add('submodules')".into()),
        ("svn", "new SCMRetriever(new SubversionSCM())", "null".into()),
    ];
    for (name, retriever, setup) in kept.iter().chain(&refused) {
        site.jenkins.add_with_retriever(name, retriever, setup).await;
        site.put_map("a", name, json!({})).await;
    }
    site.lab.watchpost(&site.kube, &config, "run --once").fails().await;

    assert_eq!(site.jenkins.summary().await, "git@v1 github@v1 legacy@v1 ssh@old variable@old extended@old svn@old");
    let refspecs = ["+refs/heads/*:refs/remotes/@{remote}/*", "+refs/changes/*:refs/remotes/@{remote}/*", PULLS];
    for position in 0..kept.len() {
        let library = site.jenkins.library(position).await;
        assert_eq!(library["credentialsId"], "theirs");
        assert_eq!(library["traits"], json!(["BranchDiscoveryTrait", refspecs, "TagDiscoveryTrait"]));
    }
    let notices = notices(&site.kube).await;
    assert!(notices.len() == refused.len() && notices.iter().all(|notice| notice.ends_with("delete it there first")));
}

#[tokio::test]
async fn a_library_that_is_already_ours_gains_tag_discovery() {
    let site = Site::start().await;
    let config = site.standing_alone().await;
    let as_first_written = "library.defaultVersion = 'v1'; library.retriever.scm.id = 'watchpost:lab:a::steps'";
    site.jenkins.add_with_retriever("steps", "new SCMSourceRetriever(new GitSCMSource('u'))", as_first_written).await;
    site.put_map("a", "steps", json!({})).await;
    let event = event_for("ConfigMap", Some("a"), "steps");
    let outcomes = invoke(&site.lab, &config, "jenkins-libraries", None, &[&event, &event]).await;
    assert_eq!(statuses(&outcomes), ["changed", "unchanged"]);
    assert_eq!(outcomes[0]["changes"][0]["to"], "TagDiscoveryTrait");
    assert_eq!(site.jenkins.library(0).await["traits"][2], "TagDiscoveryTrait");
}
