//! An event may concern thousands of disks, as a Namespace's does. They are tagged a page at a time, and a try that runs
//! out of time leaves a bookmark, so that the next one goes on from there.

use std::{
    collections::VecDeque,
    mem,
    sync::{Mutex, MutexGuard, PoisonError},
};

use watchpost_event::Event;
use watchpost_runtime::{Outcome, Status};

use crate::Job;

/// An event that is replaced or dropped leaves its bookmark behind, so only the latest few are kept.
const MAX_BOOKMARKS: usize = 100;

/// Some or all of an event's jobs.
pub struct Page {
    pub jobs: Vec<Job>,
    /// If more pages follow: the name of this page's last object.
    pub last: Option<String>,
}

impl From<Job> for Page {
    fn from(job: Job) -> Self {
        Self { jobs: vec![job], last: None }
    }
}

pub(crate) fn split(found: Result<Page, Outcome>) -> (Result<Vec<Job>, Outcome>, Option<String>) {
    match found {
        Ok(Page { jobs, last }) => (Ok(jobs), last),
        Err(outcome) => (Err(outcome), None),
    }
}

/// The outcome of two pages together: the graver status, with the changes of both.
pub(crate) fn combine(mut earlier: Outcome, mut later: Outcome) -> Outcome {
    let gravity = |outcome: &Outcome| {
        [Status::Unchanged, Status::Changed, Status::Waiting, Status::Rejected, Status::Failed]
            .iter()
            .position(|status| *status == outcome.status)
    };
    let changes = [mem::take(&mut earlier.changes), mem::take(&mut later.changes)].concat();
    let details = [mem::take(&mut earlier.details), mem::take(&mut later.details)].concat();
    let mut graver = if gravity(&earlier) > gravity(&later) { earlier } else { later };
    graver.details = details;
    graver.with_changes(changes)
}

/// For each unfinished event, by its id: the name up to which its objects are done.
#[derive(Default)]
pub(crate) struct Bookmarks(Mutex<VecDeque<(String, String)>>);

impl Bookmarks {
    /// Empty if the event starts at the beginning.
    pub fn get(&self, event: &Event) -> String {
        self.all().iter().find(|(id, _)| *id == event.id).map(|(_, name)| name.clone()).unwrap_or_default()
    }

    /// An empty name removes the bookmark.
    pub fn set(&self, event: &Event, name: &str) {
        let mut all = self.all();
        all.retain(|(id, _)| *id != event.id);
        if !name.is_empty() {
            all.push_front((event.id.clone(), name.into()));
            all.truncate(MAX_BOOKMARKS);
        }
    }

    fn all(&self) -> MutexGuard<'_, VecDeque<(String, String)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use watchpost_runtime::{Edit, Failure};

    use super::*;

    #[test]
    fn one_failed_page_fails_the_event_and_every_change_is_kept() {
        let changed = || Outcome::done(vec![Edit::new("vol-1", "team", (), "a")]);
        let failed = combine(combine(changed(), Failure::retry("down").into()), changed());
        assert_eq!((failed.status, failed.reason.as_str(), failed.changes.len()), (Status::Failed, "down", 2));
        assert_eq!(combine(changed(), Outcome::done(Vec::new())).status, Status::Changed);
        assert_eq!(combine(Outcome::skipped(""), Outcome::skipped("gone")).reason, "gone");
    }
}
