//! Kubeconfigs as people really have them. kubectl is the oracle: it is run on each one too.

mod credentials;
mod files;
mod network;

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use watchpost_lab::{Lab, Process, free_port, kube::Kube, tool};

use crate::support::{event_for, text};

/// One kubeconfig, whose current context joins this cluster and this user.
fn kubeconfig(cluster: &Value, user: &Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "it",
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": user}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    })
}

/// `base`, with these keys added or replaced.
fn with(base: &Value, more: &Value) -> Value {
    let mut merged = base.clone();
    merged.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    merged
}

fn base64(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

fn cluster(kube: &Kube) -> Value {
    json!({"server": kube.url, "certificate-authority-data": base64(&kube.certificate)})
}

fn admin(kube: &Kube) -> Value {
    json!({"token": kube.admin_token})
}

fn script(lab: &Lab, body: &str) -> String {
    let path = lab.write("plugin", format!("#!/bin/sh\n{body}\n"));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).unwrap();
    path
}

/// One way to run both programs.
struct Case<'a> {
    lab: &'a Lab,
    env: Vec<(&'a str, String)>,
}

impl<'a> Case<'a> {
    /// `paths` is the value of `KUBECONFIG`.
    fn of_files(lab: &'a Lab, paths: &str) -> Self {
        // With no cluster, kubectl would otherwise try port 8080.
        let nowhere = format!("http://127.0.0.1:{}", free_port());
        Self { lab, env: vec![("KUBECONFIG", paths.into()), ("KUBERNETES_MASTER", nowhere)] }
    }

    fn of(lab: &'a Lab, cluster: &Value, user: &Value) -> Self {
        Self::of_files(lab, &lab.write("kubeconfig", kubeconfig(cluster, user).to_string()))
    }

    fn with_env(mut self, name: &'a str, value: &str) -> Self {
        self.env.push((name, value.into()));
        self
    }

    /// `Ok` holds standard output, and `Err` all that was printed.
    async fn run(&self, command: &mut Command) -> Result<String, String> {
        let mut process = Process::start(self.lab, command.envs(self.env.clone()).stdin(std::process::Stdio::null()));
        let succeeded = process.exit().await.success();
        if succeeded { Ok(process.stdout()) } else { Err(process.stdout() + &process.stderr()) }
    }

    async fn kubectl(&self) -> Result<String, String> {
        let mut command = self.lab.command(tool("kubectl"));
        let review = self.run(command.args(["auth", "whoami", "--output=json"])).await?;
        Ok(serde_json::from_str::<Value>(&review).unwrap()["status"]["userInfo"]["username"].as_str().unwrap().into())
    }

    async fn watchpost(&self) -> Result<String, String> {
        let config = "{cluster: lab, sinks: {out: {stdout: {}}}, \
            routes: [{name: r, watch: {apiVersion: v1, kind: Node}, sink: out}]}";
        // The exit code also says whether the user may watch Nodes, which is no part of signing in.
        let (Ok(report) | Err(report)) = self.run(&mut self.lab.watchpost_command(config, "doctor")).await;
        if !report.contains("✔ the API server answers") {
            return Err(report);
        }
        Ok(report.lines().find_map(|line| line.split_once("kubeconfig's user ")).unwrap().1.into())
    }

    /// kubectl, on the kubeconfig that a script is given.
    async fn script(&self) -> Result<String, String> {
        let whoami = json!([tool("kubectl"), "auth", "whoami", "--output=jsonpath={.status.userInfo.username}"]);
        let permissions = "[{apiGroups: [''], resources: [pods], verbs: [get]}]";
        let script = format!("{{watch: {{apiVersion: v1, kind: Pod}}, command: {whoami}, permissions: {permissions}}}");
        let config = format!("{{cluster: lab, functions: {{script: {{scripts: {{whoami: {script}}}}}}}}}");
        let event = self.lab.write("event.json", event_for("Pod", None, "any").to_string());
        let mut invoke = self.lab.watchpost_command(&config, &format!("invoke script {event}"));
        let mut invoke = self.lab.start(invoke.envs(self.env.clone()));
        invoke.exit().await;
        let printed = invoke.logged().into_iter().find(|line| line["stream"] == "stdout");
        printed.map(|line| text(&line, "/line").into()).ok_or_else(|| invoke.stderr())
    }

    async fn signs_in_as(&self, user: &str, about: &str) {
        assert_eq!(self.kubectl().await.as_deref(), Ok(user), "kubectl: {about}");
        assert_eq!(self.watchpost().await.as_deref(), Ok(user), "watchpost: {about}");
        assert_eq!(self.script().await.as_deref(), Ok(user), "a script: {about}");
    }

    async fn is_refused(&self, cause: &str) {
        assert!(self.kubectl().await.is_err(), "kubectl: {cause}");
        let said = self.watchpost().await.expect_err(cause);
        assert!(said.contains(cause) && !said.contains("hunter2"), "{cause}: {said}");
    }
}
