//! The Lambda zips, under AWS's runtime interface emulator.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::net::TcpStream;
use watchpost_lab::{Lab, Process, binary, burst::Burst, ec2::Ec2, eventually, free_port, http_client, sqs::Sqs, tool};

use crate::{
    cloud::Cloud,
    report::{Table, repeat},
};

pub struct Emulator {
    process: Process,
    address: String,
    client: reqwest::Client,
}

impl Emulator {
    /// Starts the emulator, which doesn't start the function until the first invocation.
    pub async fn start(lab: &Lab, aws: &str, bootstrap: &Path, config: &str) -> Self {
        let [address, runtime] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
        let mut command = lab.command(tool("lambda-emulator"));
        command
            .args(["--runtime-interface-emulator-address", &address, "--runtime-api-address", &runtime])
            .arg(bootstrap);
        let process = Process::start(lab, command.env("WATCHPOST_CONFIG_YAML", config).env("AWS_ENDPOINT_URL", aws));
        eventually("the emulator", async || TcpStream::connect(&address).await.ok()).await;
        Self { process, address, client: http_client().build().unwrap() }
    }

    /// Invokes the function with a batch of one event for each number, and asserts that all of them succeed.
    pub async fn invoke(&self, kind: &str, numbers: impl Iterator<Item = usize>) {
        let record = |number: usize| {
            let metadata = json!({"name": "default", "namespace": "default", "uid": number.to_string(), "labels": {"team": format!("team-{}", number % 5)}});
            let data = json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": {"providerID": format!("aws:///eu-west-1b/i-{number:017x}")}});
            let event = json!({"specversion": "1.0", "id": "1", "source": "/clusters/bench", "type": "watchpost.object.added", "data": data});
            json!({"messageId": number.to_string(), "body": event.to_string(), "attributes": {"MessageGroupId": number.to_string()}})
        };
        let url = format!("http://{}/2015-03-31/functions/function/invocations", self.address);
        let reply =
            self.client.post(url).json(&json!({"Records": numbers.map(record).collect::<Value>()})).send().await;
        let reply: Value = reply.unwrap().json().await.unwrap();
        assert_eq!(reply, json!({"batchItemFailures": []}), "{}", self.process.stdout() + &self.process.stderr());
    }

    /// `None` if the function isn't running.
    pub fn function_pid(&self) -> Option<u32> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.process.id())).ok()?;
        let mut children = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("children")).ok());
        children.find_map(|pids| pids.trim().parse().ok())
    }
}

impl Drop for Emulator {
    /// Kills the function separately, since it is outside the emulator's process group.
    fn drop(&mut self) {
        if let Some(pid) = self.function_pid() {
            std::process::Command::new("kill").arg(pid.to_string()).status().ok();
        }
    }
}

pub async fn unzipped(lab: &Lab, function: &str) -> PathBuf {
    let folder = lab.path(function);
    lab.run(lab.command("unzip").arg(binary(&format!("{function}.zip"))).args(["-d", &folder])).await;
    Path::new(&folder).join("bootstrap")
}

pub async fn ec2_calls(lab: &Lab, table: &mut Table) {
    let bootstrap = unzipped(lab, "node-tagger").await;
    let [calls] = repeat(async || {
        let cloud = Cloud::start(Duration::ZERO).await;
        let tagger = Emulator::start(lab, &cloud.url, &bootstrap, "functions: {node-tagger: {labels: [team]}}").await;
        for first in (0..1000).step_by(10) {
            tagger.invoke("Node", first..first + 10).await;
        }
        assert_eq!(tagger.process.stdout().matches(r#""outcome":"changed""#).count(), 1000);
        [cloud.tally().calls as f64]
    })
    .await;
    table.case("1,000 new Nodes, with five tag sets in every batch of ten");
    table.at_most("EC2 calls", calls, 2000.0 / 3.0, "a third of 2,000");
}

pub async fn burst(table: &mut Table) {
    // The fastest that EC2's rate limit allows: a burst of 100 writes, and then the other 900 at 10 a second.
    const LEAST_SECONDS: f64 = 90.0;
    let [seconds, dead_letters, wrong_tags] = repeat(async || {
        let lab = Lab::default();
        let (sqs, ec2) = tokio::join!(Sqs::start(&lab), Ec2::start(&lab));
        let burst = Burst::of::<1000>(&lab, &sqs, &ec2, || {}).await;
        [burst.took.as_secs_f64(), burst.dead_letters as f64, burst.wrong_tags as f64]
    })
    .await;
    table.case("1,000 Nodes with distinct tags, through four workers and EC2's buckets");
    table.at_most("Seconds", seconds, 1.25 * LEAST_SECONDS, "1.25 × 90");
    table.at_most("Dead letters", dead_letters, 0.0, "0");
    table.at_most("Wrong tags", wrong_tags, 0.0, "0");
}
