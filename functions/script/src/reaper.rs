//! One thread that waits for every program, and for each orphan that a program leaves.
//!
//! An orphan becomes the child of a container's first process, which may be us, and stays a zombie until it is waited
//! for. Only a wait for *any* child finds it. Such a wait can also find a program, so programs are waited for here too.

use std::{
    collections::BTreeMap,
    io,
    os::unix::process::ExitStatusExt,
    process::{Child, Command, ExitStatus},
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    thread::{self, Thread},
    time::Duration,
};

use rustix::process::{RawPid, WaitId, WaitIdOptions, WaitOptions, wait, waitid};
use tokio::sync::oneshot;

/// How many pauses a library gets to reap a child of its own, such as a credential plugin, before we reap it.
const PAUSES_FOR_A_LIBRARY: usize = 200;
const PAUSE: Duration = Duration::from_millis(5);

/// Where to send the status of each running program.
static PROGRAMS: Mutex<BTreeMap<RawPid, oneshot::Sender<ExitStatus>>> = Mutex::new(BTreeMap::new());

static REAPER: LazyLock<Thread> = LazyLock::new(|| {
    // Adopt orphans ourselves: PID 1 may never reap them, and a zombie still counts as a member of its process group.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).ok();
    thread::spawn(reap_for_ever).thread().clone()
});

/// Starts a program. The receiver gets its status, so the caller must not wait for the child itself.
pub(crate) fn spawn(command: &mut Command) -> io::Result<(Child, oneshot::Receiver<ExitStatus>)> {
    let reaper = &*REAPER;
    // Take the lock before spawning. Otherwise a program that exits at once could be reaped as an orphan.
    let mut programs = programs();
    let child = command.spawn()?;
    let (sender, status) = oneshot::channel();
    programs.insert(child.id().cast_signed(), sender);
    reaper.unpark();
    Ok((child, status))
}

fn programs() -> MutexGuard<'static, BTreeMap<RawPid, oneshot::Sender<ExitStatus>>> {
    PROGRAMS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn reap_for_ever() {
    let look_only = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    loop {
        if let Err(rustix::io::Errno::CHILD) = waitid(WaitId::All, look_only) {
            thread::park();
            continue;
        }
        // Let libraries reap their own children first. Those are in our process group, and a script's program never is.
        for _ in 0..PAUSES_FOR_A_LIBRARY {
            let Ok(Some(_)) = waitid(WaitId::Pgid(None), look_only | WaitIdOptions::NOHANG) else { break };
            thread::sleep(PAUSE);
        }
        let mut programs = programs();
        if let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG)
            && let Some(sender) = programs.remove(&pid.as_raw_pid())
        {
            sender.send(ExitStatus::from_raw(status.as_raw())).ok();
        }
    }
}
