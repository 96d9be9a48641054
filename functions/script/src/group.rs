//! A program's process group and its scratch folder, which are cleaned up together.

use std::{
    os::fd::{AsFd, OwnedFd},
    process::Child,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::{
    task::spawn_blocking,
    time::{sleep, timeout},
};

use crate::scratch::Scratch;

/// The time between SIGTERM and SIGKILL, in which a program can release a lock.
pub(crate) const TIME_TO_STOP: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// How many [`Abandoned`] groups there are.
static ABANDONED: AtomicUsize = AtomicUsize::new(0);

/// Dropping a group stops it in the background.
pub(crate) struct Group {
    id: Pid,
    /// `None` once the group has been stopped.
    resources: Option<Resources>,
}

/// What must outlive a group's last member.
struct Resources {
    _scratch: Scratch,
    /// The reading ends of its output. If they closed first, a program that prints as it stops would die of SIGPIPE.
    _pipes: Vec<OwnedFd>,
}

impl Group {
    /// `leader` has just been started in a process group of its own. The caller sees that it is reaped, since a zombie
    /// would keep the group from ever being empty.
    pub fn of(leader: &Child, scratch: Scratch) -> Self {
        let output = [leader.stdout.as_ref().map(AsFd::as_fd), leader.stderr.as_ref().map(AsFd::as_fd)];
        let pipes = output.into_iter().flatten().filter_map(|pipe| pipe.try_clone_to_owned().ok()).collect();
        Self { id: Pid::from_child(leader), resources: Some(Resources { _scratch: scratch, _pipes: pipes }) }
    }

    pub async fn wait_until_empty(&self) {
        while has_members(self.id) {
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Sends SIGTERM to any members, and SIGKILL after `grace`. Then it removes the folder.
    pub async fn stop(mut self, grace: Duration) {
        terminate(self.id);
        timeout(grace, self.wait_until_empty()).await.ok();
        kill_process_group(self.id, Signal::KILL).ok();
        let resources = self.resources.take();
        spawn_blocking(move || drop(resources)).await.ok();
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let Some(resources) = self.resources.take() else { return };
        terminate(self.id);
        let abandoned = Abandoned::new(self.id, resources);
        spawn_blocking(move || drop(abandoned));
    }
}

/// A group whose run was cancelled, as by a signal or a reload, and which has been sent SIGTERM.
///
/// Its `drop` blocks until the group is gone. The work is there because a runtime that is shutting down drops a
/// blocking task without running it.
struct Abandoned {
    id: Pid,
    deadline: Instant,
    _resources: Resources,
}

impl Abandoned {
    fn new(id: Pid, resources: Resources) -> Self {
        ABANDONED.fetch_add(1, Ordering::SeqCst);
        Self { id, deadline: Instant::now() + TIME_TO_STOP, _resources: resources }
    }
}

impl Drop for Abandoned {
    fn drop(&mut self) {
        while has_members(self.id) && Instant::now() < self.deadline {
            thread::sleep(POLL_INTERVAL);
        }
        kill_process_group(self.id, Signal::KILL).ok();
        ABANDONED.fetch_sub(1, Ordering::SeqCst);
    }
}

/// Waits until every cancelled program has ended. After a reload, the old one could otherwise undo the new one's work.
pub(crate) async fn wait_for_abandoned() {
    while ABANDONED.load(Ordering::SeqCst) > 0 {
        sleep(POLL_INTERVAL).await;
    }
}

fn terminate(group: Pid) {
    kill_process_group(group, Signal::TERM).ok();
    // A suspended process handles SIGTERM only once it is continued.
    kill_process_group(group, Signal::CONT).ok();
}

fn has_members(group: Pid) -> bool {
    test_kill_process_group(group).is_ok()
}
