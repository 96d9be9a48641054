//! A child process that can't outlive us.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process, kill_process_group};

use crate::{Lab, eventually, http_client};

pub struct Process {
    name: String,
    child: Child,
    /// A shell that kills the child's process group if our pipe to it closes before we write a line, as happens when
    /// this process gets SIGKILL.
    watchdog: Child,
    stdout: String,
    stderr: String,
}

impl Process {
    pub fn start(lab: &Lab, command: &mut Command) -> Self {
        let name = Path::new(command.get_program()).file_name().unwrap().display().to_string();
        let (stdout, stderr) = (lab.path(&format!("{name}.out")), lab.path(&format!("{name}.log")));
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        let child = command.process_group(0).spawn().unwrap_or_else(|error| panic!("can't start {name}: {error}"));

        let mut watchdog = Command::new("bash");
        watchdog.args(["-c", r#"read -r _ || kill -KILL -- "-$0""#, &child.id().to_string()]);
        let watchdog = watchdog
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap();
        Self { name, child, watchdog, stdout, stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn assert_running(&mut self) {
        let is_running = self.is_running();
        assert!(is_running, "{} has ended: {}", self.name, self.stderr().lines().last().unwrap_or("it said nothing"));
    }

    pub async fn exit(&mut self) -> ExitStatus {
        eventually(&format!("{} to exit", self.name), async || self.child.try_wait().unwrap()).await
    }

    pub async fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.exit().await;
    }

    /// Waits until a GET of `url` succeeds.
    pub async fn serves(&mut self, url: &str) {
        let client = http_client().build().unwrap();
        self.answers(|| client.get(url)).await;
    }

    pub(crate) async fn answers(&mut self, request: impl Fn() -> reqwest::RequestBuilder) {
        eventually(&format!("{} to answer", self.name), async || {
            self.assert_running();
            request().send().await.ok().filter(|reply| reply.status().is_success())
        })
        .await;
    }
}

/// Reads a log file, leaving out a last line that the process has not finished writing.
pub(crate) fn read(path: &str) -> String {
    let text = String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    text[..text.rfind('\n').map_or(0, |end| end + 1)].into()
}

pub(crate) fn show_if_failing(name: &str, log: &str, lines: usize) {
    if std::thread::panicking() {
        let all: Vec<_> = log.lines().map(|line| &line[..line.floor_char_boundary(500)]).collect();
        eprintln!("--- the end of {name}'s log\n{}", all[all.len().saturating_sub(lines)..].join("\n"));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let ended = !self.is_running();
        // Don't signal a child that has been reaped, since its pid may have been reused.
        if !ended {
            kill_process_group(Pid::from_child(&self.child), Signal::KILL).ok();
            self.child.wait().ok();
        }
        self.watchdog.stdin.take().map(|mut pipe| pipe.write_all(b"\n"));
        self.watchdog.wait().ok();
        if ended || self.name.starts_with("watchpost") {
            show_if_failing(&self.name, &self.stderr(), 12);
        }
    }
}
