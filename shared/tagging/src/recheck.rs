//! Checks again after a write, for a disk that both its claim's and its Namespace's events write to.
//!
//! The two kinds of event run concurrently. One may read a label, and write its tag just after the other has handled
//! that label's removal. No later event mentions the label, so the event that wrote the tag must also remove it.

use std::collections::BTreeMap;

use crate::Job;

/// Returns the `fresh` jobs that want different tags from those that the jobs in `done` just wrote.
pub(crate) fn corrections(done: &[Job], fresh: Vec<Job>) -> Vec<Job> {
    let written: BTreeMap<_, _> = done.iter().map(|job| (&job.resource, &job.request.wanted)).collect();
    let mut corrections = Vec::new();
    for mut job in fresh {
        if let Some(&wanted) = written.get(&job.resource)
            && *wanted != job.request.wanted
        {
            job.request.past.add(wanted);
            job.request.just_changed = true;
            corrections.push(job);
        }
    }
    corrections
}
