//! Runs a program under measurement, and reads its memory and CPU time from `/proc`.

use std::{
    fs::{self, File},
    process::{Command, Stdio},
    time::Duration,
};

use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout},
    sync::watch,
    time::{sleep, timeout},
};
use watchpost_lab::{Lab, binary};

use crate::cloud::Cloud;

pub const NODES: usize = 5000;
pub const TAGGER: &str = "functions: {node-tagger: {sink: out, labels: [team]}}";
/// The unit of CPU time in `/proc`, which is the same on every Linux.
const TICKS_A_SECOND: f64 = 100.0;
/// The kernel records no peak of anonymous memory, so we sample it this often.
const SAMPLE_EVERY: Duration = Duration::from_millis(2);

/// A process's peak memory, in MiB.
#[derive(Clone, Copy, Default)]
pub struct Memory {
    /// Resident memory includes the program's code, which the kernel can drop and read again.
    pub resident: f64,
    pub anonymous: f64,
}

impl Memory {
    /// Reads a process's peak resident memory and its current anonymous memory. `None` once the process has ended.
    pub fn of(pid: u32) -> Option<Self> {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let mib = |key| Some(status.split_once(key)?.1.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0);
        Some(Self { resident: mib("VmHWM:")?, anonymous: mib("RssAnon:")? })
    }

    pub fn max(self, other: Self) -> Self {
        Self { resident: self.resident.max(other.resident), anonymous: self.anonymous.max(other.anonymous) }
    }
}

/// User and system time, of every thread.
pub fn cpu_seconds(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let after_name = stat.rsplit_once(") ").unwrap().1.split(' ');
    after_name.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_A_SECOND
}

/// Builds a configuration with an SQS sink called `out`. `rest` holds its other top-level keys, as YAML.
pub fn config(cloud: &Cloud, rest: &str) -> String {
    // The programs that we compare with keep no checkpoint, so ours has one only if the case asks for it.
    let checkpoint = if rest.contains("checkpoint:") { "" } else { "checkpoint: none, " };
    format!("{{cluster: bench, {checkpoint}sinks: {{out: {{sqs: {{queueUrl: '{}/1/out.fifo'}}}}}}, {rest}}}", cloud.url)
}

pub struct MeasuredProcess {
    child: Child,
    pid: u32,
    peaks: watch::Receiver<Memory>,
    lines: Lines<BufReader<ChildStdout>>,
    log: String,
}

impl MeasuredProcess {
    pub fn start(lab: &Lab, command: Command, kubeconfig: &str) -> Self {
        let mut command = tokio::process::Command::from(command);
        let log = lab.path("peer.log");
        command.env("KUBECONFIG", kubeconfig).stdout(Stdio::piped()).stderr(File::create(&log).unwrap());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        let pid = child.id().unwrap();

        let (sampler, peaks) = watch::channel(Memory::default());
        tokio::spawn(async move {
            while let Some(now) = Memory::of(pid) {
                sampler.send_modify(|peaks| *peaks = peaks.max(now));
                sleep(SAMPLE_EVERY).await;
            }
        });
        Self { pid, peaks, lines: BufReader::new(child.stdout.take().unwrap()).lines(), child, log }
    }

    /// Starts a program that sends to `cloud`. `command` is the program's name followed by its arguments.
    pub fn sending(lab: &Lab, cloud: &Cloud, kubeconfig: &str, config: &str, command: &str) -> Self {
        let mut words = command.split_whitespace();
        let mut command = lab.command(binary(words.next().unwrap()));
        command
            .args(words)
            .env("WATCHPOST_CONFIG", lab.write("watchpost.yaml", config))
            .env("AWS_ENDPOINT_URL", &cloud.url);
        Self::start(lab, command, kubeconfig)
    }

    pub fn lean(lab: &Lab, cloud: &Cloud, kubeconfig: &str, config: &str, flags: &str) -> Self {
        Self::sending(lab, cloud, kubeconfig, config, &format!("watchpost-forward {flags}"))
    }

    /// Starts `watchpost-forward` with the configuration that [`config`] builds from `rest`.
    pub fn forwarder(lab: &Lab, cloud: &Cloud, kubeconfig: &str, rest: &str) -> Self {
        Self::lean(lab, cloud, kubeconfig, &config(cloud, rest), "")
    }

    /// Starts a forwarder for node-tagger, and waits until it has sent every Node.
    pub async fn for_the_tagger(lab: &Lab, cloud: &Cloud, kubeconfig: &str) -> Self {
        let forwarder = Self::forwarder(lab, cloud, kubeconfig, TAGGER);
        cloud.until(|tally| tally.messages >= NODES).await;
        forwarder
    }

    /// Starts `bare-loop`, and waits until it has seen every Node.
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

    pub fn cpu_seconds(&self) -> f64 {
        cpu_seconds(self.pid)
    }

    pub fn anonymous_now(&self) -> f64 {
        Memory::of(self.pid).unwrap().anonymous
    }

    pub fn peaks(&self) -> Memory {
        self.peaks.borrow().max(Memory::of(self.pid).unwrap())
    }

    /// Sends SIGTERM and returns the peak memory. Sampling goes on until the exit, so that the final save is included.
    pub async fn stop(mut self) -> Memory {
        assert!(Command::new("kill").arg(self.pid.to_string()).status().unwrap().success());
        assert!(self.child.wait().await.unwrap().success(), "{}", fs::read_to_string(&self.log).unwrap());
        *self.peaks.borrow()
    }
}
