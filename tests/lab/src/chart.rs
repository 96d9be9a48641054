//! The Helm chart, installed on the lab's API server. With no kubelet, the lab runs its Job and its Pod.

mod job;

use std::process::Command;

use serde_json::{Value, json};

use crate::{
    Lab, Process, Watchpost, binary, eventually,
    kube::{Kube, kubeconfig},
    repository, tool,
};

pub const ACCOUNT: &str = "system:serviceaccount:watchpost:watchpost";
pub const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/watchpost/deployments/watchpost";

impl Lab {
    /// `helm VERB` for the release `watchpost/watchpost`, with these values.
    pub fn helm(&self, verb: &str, values: &str) -> Command {
        let mut command = self.command(tool("helm"));
        command.args(verb.split(' ')).arg("watchpost").arg(repository().join("infra/helm/watchpost"));
        command.args(["--namespace=watchpost", "--values", &self.write("values.yaml", values)]);
        command.args(["--set=image.repository=registry.example.org/watchpost", "--set=listen.host=127.0.0.1"]);
        command
    }

    /// Runs `helm ARGS` as the cluster's administrator, and returns its output. Arguments are split at spaces.
    pub async fn helm_by_hand(&self, kube: &Kube, args: &str) -> String {
        let kubeconfig = self.write("kubeconfig", kube.direct_kubeconfig());
        self.run(self.command(tool("helm")).args(args.split(' ')).env("KUBECONFIG", kubeconfig)).await
    }

    /// Runs a Helm command to its end, along with the Job that it waits for. `Err` holds the logs of both.
    pub async fn run_helm(&self, kube: &Kube, helm: &mut Command) -> Result<(), String> {
        let mut helm = Process::start(self, helm.env("KUBECONFIG", self.write("kubeconfig", kube.direct_kubeconfig())));
        let mut job_log = String::new();
        eventually("Helm to end", async || {
            job_log.extend(job::run_if_waiting(self, kube).await);
            (!helm.is_running()).then_some(())
        })
        .await;
        if helm.exit().await.success() { Ok(()) } else { Err(helm.stderr() + &job_log) }
    }
}

/// The configuration in the ConfigMap that a Pod template mounts. `None` if the ConfigMap doesn't exist.
pub async fn mounted_config(kube: &Kube, namespace: &str, pod: &Value) -> Option<String> {
    let name = pod["spec"]["volumes"][0]["configMap"]["name"].as_str().unwrap();
    let map = kube.get(&format!("/api/v1/namespaces/{namespace}/configmaps/{name}")).await?;
    Some(map["data"]["watchpost.yaml"].as_str().unwrap().into())
}

/// The command that runs a Pod template's container locally: our build of its program, with its arguments and `config`.
fn program_of(lab: &Lab, pod: &Value, config: &str) -> Command {
    let container = &pod["spec"]["containers"][0];
    let args = container["args"].as_array().unwrap().iter().filter_map(Value::as_str);
    let program =
        container["command"][0].as_str().map_or("watchpost", |path| path.trim_start_matches("/usr/local/bin/"));
    let mut command = lab.command(binary(program));
    command.args(args).env("WATCHPOST_CONFIG", lab.write("watchpost.yaml", config));
    command
}

impl Lab {
    /// Starts `watchpost ARGS` with no rights but those that `watchpost rbac` prints for `config`.
    pub async fn watchpost_under_its_roles(&self, kube: &Kube, config: &str, args: &str) -> Watchpost {
        let roles = self.run(&mut self.watchpost_command(config, "rbac --user user")).await;
        self.kubectl(kube, &format!("apply --filename {}", self.write("roles.yaml", roles))).await;
        self.start(self.watchpost_command(config, args).env("KUBECONFIG", &kube.user_kubeconfig))
    }

    /// Runs `kubectl ARGS` as the cluster's administrator, and returns its output. Arguments are split at spaces.
    pub async fn kubectl(&self, kube: &Kube, args: &str) -> String {
        let kubeconfig = self.write("kubeconfig", kube.direct_kubeconfig());
        self.run(self.command(tool("kubectl")).args(args.split(' ')).env("KUBECONFIG", kubeconfig)).await
    }
}

pub struct Release<'a> {
    lab: &'a Lab,
    kube: &'a Kube,
    /// The Deployment's Pod template.
    pub pod: Value,
    /// The configuration file, as rendered.
    pub config: String,
    /// The path of a kubeconfig for the release's service account.
    pub kubeconfig: String,
}

impl<'a> Release<'a> {
    /// Installs the chart with one function, which runs inside the forwarder.
    pub async fn with_local(lab: &'a Lab, kube: &'a Kube, function: &str, settings: &str) -> Self {
        let functions = format!("{{{function}: {{sink: local, {settings}}}}}");
        let config = format!("{{cluster: lab, tuning: {{maxBackoff: 500ms}}, functions: {functions}}}");
        Self::install(lab, kube, &format!("config: {config}")).await
    }

    /// Installs or upgrades the chart, in a namespace at the restricted Pod Security level.
    pub async fn install(lab: &'a Lab, kube: &'a Kube, values: &str) -> Self {
        if kube.get("/api/v1/namespaces/watchpost").await.is_none() {
            let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
            kube.create("/api/v1/namespaces", json!({"metadata": {"name": "watchpost", "labels": labels}})).await;
        }
        let mut helm = lab.helm("upgrade --install", values);
        helm.arg(format!("--set=listen.port={}", crate::free_port()));
        lab.run_helm(kube, &mut helm).await.unwrap_or_else(|said| panic!("{said}"));

        let pod = kube.get(DEPLOYMENT).await.unwrap()["spec"]["template"].take();
        let token = kube.create("/api/v1/namespaces/watchpost/serviceaccounts/watchpost/token", json!({})).await;
        let token = token["status"]["token"].as_str().unwrap();
        Self {
            lab,
            kube,
            config: mounted_config(kube, "watchpost", &pod).await.unwrap(),
            pod,
            kubeconfig: lab.write("kubeconfig", kubeconfig(&kube.proxy.url, None, token)),
        }
    }

    /// Checks the rendered file, and runs the container with its arguments, under its service account.
    pub async fn run(&self) -> Watchpost {
        self.lab.run(&mut self.lab.watchpost_command(&self.config, "check")).await;
        let mut command = program_of(self.lab, &self.pod, &self.config);
        let forwarder = self.lab.start(command.env("KUBECONFIG", &self.kubeconfig));
        forwarder.logs(&["listed"]).await;
        forwarder.ready().await;
        forwarder
    }

    /// Stops the container, and asserts that its permissions were sufficient but not excessive. It must have been
    /// denied nothing, and must lack each of `beyond`, written as `VERB GROUP/RESOURCE`, in the namespace
    /// `kube-system`.
    pub async fn assert_least_privilege(&self, mut forwarder: Watchpost, beyond: &[&str]) {
        forwarder.stop().await;
        assert!(!forwarder.stderr().contains("forbidden"), "{}", forwarder.stderr());
        assert!(self.kube.get("/api/v1/namespaces/watchpost/secrets/watchpost-state").await.is_some());
        for wish in beyond {
            let (verb, (group, resource)) =
                wish.split_once(' ').map(|(verb, on)| (verb, on.split_once('/').unwrap())).unwrap();
            let attributes = json!({"namespace": "kube-system", "verb": verb, "group": group, "resource": resource});
            let review = json!({"spec": {"user": ACCOUNT, "resourceAttributes": attributes}});
            let review = self.kube.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", review).await;
            assert_eq!(review["status"]["allowed"], false, "{wish}");
        }
    }
}
