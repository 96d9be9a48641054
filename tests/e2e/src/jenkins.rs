//! Libraries declared in the cluster become Jenkins' global libraries.

mod config_maps;
mod direct;
mod relay;

use serde_json::{Value, json};
use watchpost_lab::{
    Lab,
    jenkins::{Jenkins, PASSWORD},
    kube::Kube,
};

use crate::support::{QUICK, connection_to, event_for, invoke, text};

const API: &str = "v2.edp.epam.com/v1";
const LIBRARIES: &str = "jenkinssharedlibraries";
const FINALIZER: &str = "shared_library.jenkins.finalizer.name";
/// Text that would be code, or would break, if it were pasted into a script.
const AWKWARD: &str = "a\"${1+1}' \\u0041 \\n\n''' ü 日本 +&=%";

/// A cluster and a Jenkins server.
struct Site {
    kube: Kube,
    jenkins: Jenkins,
    lab: Lab,
}

impl Site {
    async fn start() -> Self {
        let lab = Lab::default();
        let (kube, jenkins) = tokio::join!(Kube::start(&lab), Jenkins::start(&lab));
        for (kind, plural) in
            [("Jenkins", "jenkins"), ("JenkinsScript", "jenkinsscripts"), ("JenkinsSharedLibrary", LIBRARIES)]
        {
            kube.install_third_party_crd(API, kind, plural, &[]).await;
        }
        Self { kube, jenkins, lab }
    }

    /// Every namespace is trusted, unless `settings` lists some.
    fn config(&self, sink: &str, settings: &str) -> String {
        let trusts_all = !settings.contains("namespaces:");
        let function = format!("jenkins-libraries: {{sink: out, allNamespaces: {trusts_all}, {settings}}}");
        format!(
            "cluster: lab\nsinks: {{out: {sink}}}\nfunctions: {{{function}}}\ntuning: {{{QUICK}}}\n{}",
            connection_to(&self.kube)
        )
    }

    fn local(&self, settings: &str) -> String {
        self.config("{stdout: {}}", settings)
    }

    /// The settings for direct mode beside the operator.
    fn direct(&self) -> String {
        format!("mode: direct, allowedUrls: ['{}']", self.jenkins.url())
    }

    /// A new namespace with the Jenkins `main`, which is ready and has the library `base`.
    async fn namespace<'a>(&'a self, name: &'a str) -> Namespace<'a> {
        let namespace = Namespace { site: self, name };
        self.kube.create_namespace(name).await;
        let login =
            json!({"metadata": {"name": "main-admin"}, "stringData": {"username": "admin", "password": PASSWORD}});
        self.kube.create(&format!("/api/v1/namespaces/{name}/secrets"), login).await;
        let base = json!({"name": "base", "url": "https://git.example.org/base.git", "tag": "main"});
        let spec =
            json!({"restAPIUrl": self.jenkins.url(), "keycloakSpec": {"enabled": false}, "sharedLibraries": [base]});
        self.kube
            .create(
                &namespace.path("jenkins"),
                json!({"apiVersion": API, "kind": "Jenkins", "metadata": {"name": "main"}, "spec": spec}),
            )
            .await;
        namespace.set_jenkins_status("ready").await;
        namespace
    }
}

struct Namespace<'a> {
    site: &'a Site,
    name: &'a str,
}

impl Namespace<'_> {
    fn path(&self, below: &str) -> String {
        format!("/apis/{API}/namespaces/{}/{below}", self.name)
    }

    fn library_path(&self, name: &str) -> String {
        self.path(&format!("{LIBRARIES}/{name}"))
    }

    async fn set_jenkins_status(&self, status: &str) {
        self.site
            .kube
            .patch(
                &self.path("jenkins/main/status"),
                json!({"status": {"status": status, "adminSecretName": "main-admin"}}),
            )
            .await;
    }

    /// At `v3`, unless `spec` says otherwise.
    async fn declare(&self, object: &str, spec: Value) {
        let mut whole = json!({"name": object, "url": "https://git.example.org/steps.git", "tag": "v3"});
        whole.as_object_mut().unwrap().extend(serde_json::from_value::<serde_json::Map<_, _>>(spec).unwrap());
        let library =
            json!({"apiVersion": API, "kind": "JenkinsSharedLibrary", "metadata": {"name": object}, "spec": whole});
        self.site.kube.create(&self.path(LIBRARIES), library).await;
    }

    async fn edit(&self, object: &str, patch: Value) {
        self.site.kube.patch(&self.library_path(object), patch).await;
    }

    /// Each library object's `status.value`, by name.
    async fn statuses(&self) -> Vec<String> {
        self.site
            .kube
            .list(&self.path(LIBRARIES))
            .await
            .iter()
            .map(|library| text(library, "/status/value").into())
            .collect()
    }

    async fn finalizers(&self, object: &str) -> Value {
        self.site.kube.get(&self.library_path(object)).await.unwrap()["metadata"]["finalizers"].take()
    }

    fn event(&self, object: &str) -> Value {
        event_for("JenkinsSharedLibrary", Some(self.name), object)
    }

    async fn handle(&self, settings: &str, args: &str, object: &str) -> Value {
        invoke(
            &self.site.lab,
            &self.site.local(settings),
            &format!("jenkins-libraries {args}"),
            None,
            &[&self.event(object)],
        )
        .await
        .remove(0)
    }
}

/// The libraries in an outcome's changes, as in `+new ~changed -removed`.
fn changed_libraries(outcome: &Value) -> String {
    let libraries =
        outcome["changes"].as_array().unwrap().iter().filter(|edit| edit["from"].is_object() || edit["to"].is_object());
    let sign = |edit: &Value| {
        if edit["from"].is_null() {
            '+'
        } else if edit["to"].is_null() {
            '-'
        } else {
            '~'
        }
    };
    libraries.map(|edit| format!("{}{}", sign(edit), text(edit, "/key"))).collect::<Vec<_>>().join(" ")
}
