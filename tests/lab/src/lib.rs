//! Starts real servers on loopback for one test or demo, and stops them however it ends.
//!
//! By default, watchpost reaches most servers through a [`Proxy`], which records calls and injects faults. Where an
//! emulator is more lenient than its cloud, the proxy's backend enforces the real rule.
#![allow(
    missing_docs,
    clippy::unwrap_used,
    clippy::return_self_not_must_use,
    reason = "test support, where a panic is the report"
)]

pub mod alertmanager;
pub mod burst;
pub mod chart;
pub mod chats;
pub mod ec2;
mod edit;
pub mod eks;
pub mod endpoints;
mod etcd;
pub mod flux;
pub mod google;
pub mod image;
pub mod jenkins;
pub mod kube;
mod lambda;
pub mod living;
pub mod pki;
pub mod practice;
mod process;
mod proxy;
pub mod pubsub;
pub mod registry;
pub mod sqs;
pub mod stack;
pub mod tls;
pub mod tunnel;
mod watchpost;

use std::{
    collections::BTreeMap,
    env,
    fmt::Debug,
    fs::{self, File},
    net::TcpListener,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use tempfile::TempDir;
use tokio::time::{Instant, sleep};

pub use edit::Edit;
pub use lambda::Lambda;
pub use process::{Process, Signal};
pub use proxy::{Backend, Call, Fault, InjectedFault, Proxy, Reply};
pub use watchpost::Watchpost;

/// The timeout for every wait. It is far longer than anything takes, even on a busy machine, so it is not a speed test.
const TIMEOUT: Duration = Duration::from_mins(2);

/// A scratch folder, and the whole environment of each program that starts in it.
pub struct Lab {
    folder: TempDir,
    env: Mutex<BTreeMap<String, String>>,
    files: AtomicUsize,
}

impl Default for Lab {
    fn default() -> Self {
        let lab = Self {
            folder: TempDir::with_prefix("watchpost-").unwrap(),
            env: Mutex::default(),
            files: AtomicUsize::new(0),
        };
        // Until an emulator starts, each SDK points at a reserved port with no listener, so it can't reach a real
        // cloud.
        let nowhere = format!("127.0.0.1:{}", free_port());
        for (name, value) in [
            ("PATH", env::var("PATH").unwrap().as_str()),
            ("HOME", &lab.folder.path().display().to_string()),
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("AWS_REGION", "us-east-1"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_ENDPOINT_URL", &format!("http://{nowhere}")),
            ("PUBSUB_EMULATOR_HOST", &nowhere),
            ("GCE_METADATA_HOST", &nowhere),
            ("SAM_CLI_TELEMETRY", "0"),
            ("CHECKPOINT_DISABLE", "1"),
        ] {
            lab.set_env(name, value);
        }
        lab.use_google_at(&format!("http://{nowhere}"));
        lab
    }
}

impl Lab {
    /// Sets an environment variable for the programs that start after this call.
    pub fn set_env(&self, name: &str, value: &str) {
        self.env.lock().unwrap().insert(name.into(), value.into());
    }

    pub fn env(&self) -> BTreeMap<String, String> {
        self.env.lock().unwrap().clone()
    }

    /// A unique path in the lab's folder, ending in `name`.
    pub fn path(&self, name: &str) -> String {
        let number = self.files.fetch_add(1, Ordering::Relaxed);
        self.folder.path().join(format!("{number}-{name}")).display().to_string()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::write(&path, content).unwrap();
        path
    }

    pub fn folder(&self, name: &str) -> String {
        let path = self.path(name);
        fs::create_dir(&path).unwrap();
        path
    }

    /// A command that inherits nothing of the user's: no credentials, no kubeconfig, no proxy.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().envs(self.env()).current_dir(self.folder.path());
        command
    }

    /// Runs a command that must succeed, however long it takes, and gives its standard output.
    pub async fn run(&self, command: &mut Command) -> String {
        let mut process = Process::start(self, command);
        while process.is_running() {
            sleep(Duration::from_millis(20)).await;
        }
        assert!(process.exit().await.success(), "{}{}", process.stdout(), process.stderr());
        process.stdout()
    }
}

/// The root of the checkout under test. It is looked up at run time, since a shared target folder may have been built
/// from another checkout.
pub fn repository() -> PathBuf {
    Path::new(&env::var_os("CARGO_MANIFEST_DIR").expect("run this through tests/run or tests/demo")).join("../..")
}

/// A third-party program, at its pinned version.
pub fn tool(name: &str) -> PathBuf {
    let found = Command::new(repository().join("tests/lab/tool")).arg(name).output().unwrap();
    assert!(found.status.success(), "{}", String::from_utf8_lossy(&found.stderr));
    String::from_utf8(found.stdout).unwrap().trim().into()
}

/// The path of one of our programs, from the same build as the running executable.
pub fn binary(name: &str) -> PathBuf {
    let this = env::current_exe().unwrap();
    // `tests/install` has the tests try the programs that it has installed.
    let installed = env::var_os("WATCHPOST_TEST_INSTALLED").map(PathBuf::from);
    let folders = installed.as_deref().into_iter().chain(this.ancestors().skip(1).take(2));
    let found = folders.map(|folder| folder.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not built; use tests/run"))
}

/// Reserves a port until this process ends. The port is below the kernel's ephemeral range, and a file lock keeps other
/// labs from using it.
pub fn free_port() -> u16 {
    static HELD: Mutex<Vec<File>> = Mutex::new(Vec::new());
    let locks = env::temp_dir().join(format!("watchpost-ports-{}", rustix::process::getuid().as_raw()));
    fs::create_dir_all(&locks).unwrap();
    let is_ours = |port: &u16| {
        let lock = File::create(locks.join(port.to_string())).unwrap();
        let free = lock.try_lock().is_ok() && TcpListener::bind(("127.0.0.1", *port)).is_ok();
        HELD.lock().unwrap().extend(free.then_some(lock));
        free
    };
    (21_000..23_000).find(is_ours).expect("a free port")
}

pub fn http_client() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none())
}

/// Polls until `probe` gives something.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        sleep(Duration::from_millis(50)).await;
    }
}

/// Polls until `probe` gives `expected`, and shows the difference if it never does.
pub async fn becomes<T: PartialEq<E> + Debug, E: Debug>(expected: E, mut probe: impl AsyncFnMut() -> T) {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        let found = probe().await;
        if found == expected || Instant::now() >= deadline {
            return assert_eq!(found, expected, "gave up waiting");
        }
        sleep(Duration::from_millis(100)).await;
    }
}
