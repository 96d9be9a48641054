//! Runs the `watchpost` program, and reads its output, logs and metrics.

use std::{
    ops::{Deref, DerefMut},
    process::{Command, Stdio},
};

use serde_json::Value;

use crate::{Lab, Process, Signal, binary, eventually, http_client, kube::Kube};

pub struct Watchpost(Process);

pub(crate) fn json_lines(text: &str) -> Vec<Value> {
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

impl Lab {
    /// `watchpost ARGS` with this configuration and no cluster. Arguments are split at spaces.
    pub fn watchpost_command(&self, config: &str, args: &str) -> Command {
        let mut command = self.command(binary("watchpost"));
        command
            .args(args.split_whitespace())
            .env("WATCHPOST_CONFIG", self.write("watchpost.yaml", config))
            .stdin(Stdio::null());
        command
    }

    pub fn start(&self, command: &mut Command) -> Watchpost {
        Watchpost(Process::start(self, command))
    }

    /// Starts `watchpost ARGS` as a cluster's administrator.
    pub fn watchpost(&self, kube: &Kube, config: &str, args: &str) -> Watchpost {
        self.start(self.watchpost_command(config, args).env("KUBECONFIG", &kube.kubeconfig))
    }

    /// Like [`Lab::watchpost`], with an existing configuration file, so that several runs share the checkpoint beside
    /// it.
    pub fn watchpost_on(&self, kube: &Kube, file: &str, args: &str) -> Watchpost {
        self.watchpost(kube, "", &format!("{args} --config {file}"))
    }
}

impl Watchpost {
    /// The JSON lines on standard output.
    pub fn printed(&self) -> Vec<Value> {
        json_lines(&self.stdout())
    }

    /// The JSON lines on standard error.
    pub fn logged(&self) -> Vec<Value> {
        json_lines(&self.stderr())
    }

    /// The log lines that carry an outcome.
    pub fn outcomes(&self) -> Vec<Value> {
        self.logged().into_iter().filter(|line| line["outcome"].is_string()).collect()
    }

    /// Waits for a log line that contains all of `parts`, and returns it.
    pub async fn logs(&self, parts: &[&str]) -> String {
        let find =
            async || self.stderr().lines().find(|line| parts.iter().all(|part| line.contains(part))).map(Into::into);
        eventually(&format!("a log line with {parts:?}"), find).await
    }

    /// Where `--listen` listens.
    pub async fn address(&self) -> String {
        json_lines(&self.logs(&["listening"]).await)[0]["address"].as_str().unwrap().into()
    }

    pub async fn get(&self, path: &str) -> (u16, String) {
        let reply =
            http_client().build().unwrap().get(format!("http://{}{path}", self.address().await)).send().await.unwrap();
        (reply.status().into(), reply.text().await.unwrap())
    }

    pub async fn ready(&self) {
        eventually("readiness", async || (self.get("/readyz").await == (200, "ok\n".into())).then_some(())).await;
    }

    /// The sum of the metric series that begin with `watchpost_` followed by `start`.
    pub async fn metric(&self, start: &str) -> f64 {
        let (text, start) = (self.get("/metrics").await.1, format!("watchpost_{start}"));
        let values: Vec<f64> = text
            .lines()
            .filter(|line| line.starts_with(&start))
            .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
            .collect();
        assert!(!values.is_empty(), "no {start} in\n{text}");
        values.iter().sum()
    }

    pub async fn metric_reaches(&self, start: &str, at_least: f64) {
        eventually(&format!("{start} to reach {at_least}"), async || {
            (self.metric(start).await >= at_least).then_some(())
        })
        .await;
    }

    pub async fn succeeds(mut self) -> Self {
        assert!(self.exit().await.success());
        self
    }

    /// Waits for exit code 1, and gives standard error.
    pub async fn fails(mut self) -> String {
        assert_eq!(self.exit().await.code(), Some(1));
        self.stderr()
    }

    /// Sends SIGTERM, and asserts that the program exits successfully.
    pub async fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert!(self.exit().await.success());
    }
}

impl Deref for Watchpost {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.0
    }
}

impl DerefMut for Watchpost {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.0
    }
}
