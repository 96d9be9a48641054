//! A program's process group and its scratch folder, which are cleaned up together.

use std::{
    process::Child,
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::task::{JoinHandle, spawn_blocking};

use crate::scratch::Scratch;

/// The time between SIGTERM and SIGKILL, in which a program can release a lock.
pub(crate) const TIME_TO_STOP: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Dropping a group stops it in the background.
pub(crate) struct Group {
    id: Pid,
    /// `None` once the group has been told to stop.
    scratch: Option<Scratch>,
}

impl Group {
    /// `leader` has just been started in a process group of its own. The caller sees that it is reaped, since a zombie
    /// would keep the group from ever being empty.
    pub fn of(leader: &Child, scratch: Scratch) -> Self {
        Self { id: Pid::from_child(leader), scratch: Some(scratch) }
    }

    pub async fn wait_until_empty(&self) {
        while has_members(self.id) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Sends SIGTERM to any members, and SIGKILL after `grace`. Then it removes the folder.
    pub async fn stop(mut self, grace: Duration) {
        self.stop_in_background(grace).await.ok();
    }

    fn stop_in_background(&mut self, grace: Duration) -> JoinHandle<()> {
        kill_process_group(self.id, Signal::TERM).ok();
        // A runtime that is shutting down drops the closure below without running it. This guard then still kills the
        // group and removes the folder.
        let survivors = KillOnDrop { group: self.id, _scratch: self.scratch.take() };
        spawn_blocking(move || {
            let deadline = Instant::now() + grace;
            while has_members(survivors.group) && Instant::now() < deadline {
                thread::sleep(POLL_INTERVAL);
            }
            drop(survivors);
        })
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if self.scratch.is_some() {
            self.stop_in_background(TIME_TO_STOP);
        }
    }
}

struct KillOnDrop {
    group: Pid,
    /// The folder is removed after the kill, when nothing can write to it any more.
    _scratch: Option<Scratch>,
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        kill_process_group(self.group, Signal::KILL).ok();
    }
}

fn has_members(group: Pid) -> bool {
    test_kill_process_group(group).is_ok()
}
