//! A program under measurement, as the kernel accounts for it.

use std::{
    fs::{self, File},
    process::{Command, Stdio},
    time::Duration,
};

use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout},
    time::{sleep, timeout},
};
use watchpost_lab::{Lab, binary};

use crate::cloud::Cloud;

pub const NODES: usize = 5000;
/// What `/proc` counts CPU time in, on every Linux.
const TICKS_A_SECOND: f64 = 100.0;

pub struct Contender {
    child: Child,
    pub pid: u32,
    lines: Lines<BufReader<ChildStdout>>,
    log: String,
}

impl Contender {
    pub fn start(lab: &Lab, command: Command, kubeconfig: &str) -> Self {
        let (mut command, log) = (tokio::process::Command::from(command), lab.path("contender.log"));
        command.env("KUBECONFIG", kubeconfig).stdout(Stdio::piped()).stderr(File::create(&log).unwrap());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        Self { pid: child.id().unwrap(), lines: BufReader::new(child.stdout.take().unwrap()).lines(), child, log }
    }

    /// `watchpost forward`, sending to the sink `out` on SQS. `rest` is the rest of its file.
    pub fn forwarder(lab: &Lab, cloud: &Cloud, kubeconfig: &str, rest: &str) -> Self {
        Self::forwarder_with(lab, cloud, kubeconfig, rest, "")
    }

    pub fn forwarder_with(lab: &Lab, cloud: &Cloud, kubeconfig: &str, rest: &str, flags: &str) -> Self {
        let config =
            format!("{{cluster: bench, sinks: {{out: {{sqs: {{queueUrl: '{}/1/out.fifo'}}}}}}, {rest}}}", cloud.url);
        let mut command = lab.watchpost_command(&config, &format!("forward {flags}"));
        command.env("AWS_ENDPOINT_URL", &cloud.url);
        Self::start(lab, command, kubeconfig)
    }

    /// A forwarder for node-tagger, once it has sent every Node.
    pub async fn for_the_tagger(lab: &Lab, cloud: &Cloud, kubeconfig: &str) -> Self {
        let forwarder =
            Self::forwarder(lab, cloud, kubeconfig, "functions: {node-tagger: {sink: out, labels: [team]}}");
        cloud.until(|tally| tally.messages >= NODES).await;
        forwarder
    }

    /// Once it has seen every Node.
    pub async fn bare_loop(lab: &Lab, kubeconfig: &str) -> Self {
        let mut command = lab.command(binary("bare-loop"));
        command.arg(NODES.to_string());
        Self::start(lab, command, kubeconfig).synced().await
    }

    pub async fn synced(mut self) -> Self {
        self.prints("synced").await;
        self
    }

    pub async fn prints(&mut self, wanted: &str) {
        let line = timeout(Duration::from_mins(5), self.lines.next_line()).await.unwrap().unwrap();
        assert_eq!(line.as_deref(), Some(wanted), "{}", fs::read_to_string(&self.log).unwrap());
    }

    /// User and system time, of every thread.
    pub fn cpu_seconds(&self) -> f64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid)).unwrap();
        let after_name = stat.rsplit_once(") ").unwrap().1.split(' ');
        after_name.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_A_SECOND
    }

    pub fn peak_mib(&self) -> f64 {
        peak_mib(self.pid).unwrap()
    }

    /// SIGTERM. Gives the peak, which is followed to the end since the last save counts too.
    pub async fn stop(mut self) -> f64 {
        let mut peak = self.peak_mib();
        assert!(Command::new("kill").arg(self.pid.to_string()).status().unwrap().success());
        while let Some(latest) = peak_mib(self.pid) {
            peak = latest;
            sleep(Duration::from_millis(1)).await;
        }
        assert!(self.child.wait().await.unwrap().success());
        peak
    }
}

/// The most that has been resident, code included. `None` once the process has ended.
pub fn peak_mib(pid: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}
