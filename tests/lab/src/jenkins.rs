//! A stand-in for Jenkins' script console. Scripts run in real Groovy, against the small classes in
//! `tests/lab/jenkins`, which have the plugins' names and signatures.

use std::{collections::BTreeMap, sync::Mutex};

use async_trait::async_trait;
use axum::response::Response;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{Backend, Call, Lab, Process, Proxy, Reply, free_port, http_client, repository, tool};

/// The password and the API token both belong to `admin`. Only a login by password needs a CSRF crumb.
pub const PASSWORD: &str = "password-hunter2";
pub const TOKEN: &str = "token-hunter2";

const IMPORTS: &str = "import org.jenkinsci.plugins.workflow.libs.*; import jenkins.plugins.git.*; import jenkins.plugins.git.traits.*; \
    import org.jenkinsci.plugins.github_branch_source.*; import hudson.plugins.git.*; import hudson.scm.*";

pub struct Jenkins {
    pub proxy: Proxy,
    groovy: Groovy,
    _server: Process,
}

#[derive(Clone)]
struct Groovy {
    client: reqwest::Client,
    url: String,
}

impl Groovy {
    async fn run(&self, script: String) -> String {
        self.client.post(&self.url).body(script).send().await.unwrap().text().await.unwrap()
    }
}

impl Jenkins {
    pub async fn start(lab: &Lab) -> Self {
        let (port, sources) = (free_port(), repository().join("tests/lab/jenkins"));
        let mut command = lab.command(tool("groovy"));
        command.arg(sources.join("Console.groovy")).arg(port.to_string()).arg(sources.join("classes"));
        command
            .env("JAVA_HOME", tool("java-home"))
            .env("JAVA_OPTS", "-XX:TieredStopAtLevel=1 -Djava.net.preferIPv4Stack=true");
        let mut server = Process::start(lab, &mut command);
        let groovy = Groovy { client: http_client().build().unwrap(), url: format!("http://127.0.0.1:{port}") };
        server.serves(&groovy.url).await;
        Self {
            proxy: Proxy::start(Console { groovy: groovy.clone(), crumbs: Mutex::default() }).await,
            groovy,
            _server: server,
        }
    }

    pub fn url(&self) -> String {
        format!("{}/jenkins/", self.proxy.url)
    }

    /// Evaluates Groovy as an administrator would, with the global list as `global`.
    pub async fn evaluate(&self, code: &str) -> Value {
        let script = format!(
            "{IMPORTS}; def global = GlobalLibraries.get(); print groovy.json.JsonOutput.toJson([{{ -> {code} }}.call()])"
        );
        let output = self.groovy.run(script).await;
        serde_json::from_str::<Value>(&output).unwrap_or_else(|_| panic!("{output}"))[0].take()
    }

    /// Runs a script as the operator would.
    pub async fn run(&self, script: &str) -> String {
        self.groovy.run(script.into()).await
    }

    /// Adds a library as an administrator would by hand. `setup` is Groovy code that may change it through `library`.
    pub async fn add_by_hand(&self, name: &str, setup: &str) {
        self.add_with_retriever(name, "new SCMSourceRetriever(new GitSCMSource('by-hand'))", setup).await;
    }

    pub async fn add_with_retriever(&self, name: &str, retriever: &str, setup: &str) {
        let library = format!("new LibraryConfiguration('{name}', {retriever})");
        self.evaluate(&format!("def library = {library}; library.defaultVersion = 'old'; {setup}; global.libraries = global.libraries + library; null")).await;
    }

    /// Each library's name and default version, in Jenkins' order, as in `base@main steps@v3`.
    pub async fn summary(&self) -> String {
        self.evaluate("global.libraries.collect { it.name + '@' + it.defaultVersion }.join(' ')")
            .await
            .as_str()
            .unwrap()
            .into()
    }

    pub async fn library(&self, position: usize) -> Value {
        let settings = "name: it.name, tag: it.defaultVersion, implicit: it.implicit, override: it.allowVersionOverride, path: it.retriever.libraryPath";
        let source = "url: scm.remote, credentialsId: scm.credentialsId, traits: scm.traits.collect { t -> t.hasProperty('templates') ? t.templates : t.class.simpleName }";
        self.evaluate(&format!(
            "global.libraries[{position}].with {{ def scm = it.retriever.scm; [{settings}, {source}] }}"
        ))
        .await
    }
}

/// Jenkins' rules for who may run a script.
struct Console {
    groovy: Groovy,
    /// The CSRF crumb of each session, by its cookie.
    crumbs: Mutex<BTreeMap<String, String>>,
}

#[async_trait]
impl Backend for Console {
    async fn answer(&self, call: Call) -> Response {
        let signs_in_with = |secret| {
            call.header("authorization") == format!("Basic {}", BASE64_STANDARD.encode(format!("admin:{secret}")))
        };
        let reply = match (call.method.as_str(), call.path()) {
            _ if !signs_in_with(PASSWORD) && !signs_in_with(TOKEN) => Reply::new(401, "Unauthorized"),
            ("GET", "/jenkins/crumbIssuer/api/json") => {
                let (cookie, crumb) = (format!("JSESSIONID.1={}", fastrand::u64(..)), fastrand::u64(..).to_string());
                self.crumbs.lock().unwrap().insert(cookie.clone(), crumb.clone());
                Reply::json(200, &json!({"crumb": crumb, "crumbRequestField": "Jenkins-Crumb"}))
                    .with("set-cookie", &format!("{cookie}; Path=/; HttpOnly"))
            }
            ("POST", "/jenkins/scriptText") => {
                let has_crumb = self
                    .crumbs
                    .lock()
                    .unwrap()
                    .get(call.header("cookie"))
                    .is_some_and(|crumb| crumb == call.header("jenkins-crumb"));
                if has_crumb || signs_in_with(TOKEN) {
                    Reply::new(200, self.groovy.run(call.param("script")).await)
                } else {
                    Reply::new(403, "No valid crumb was included in the request")
                }
            }
            _ => Reply::new(404, "Not Found"),
        };
        reply.into()
    }
}
