//! A second look after a write, for a disk that both its claim's and its Namespace's events write to.
//!
//! Those events run side by side. One may read a label, and write its tag just after the other has seen the label go.
//! No later event shows that label, so only the writer can take the tag back.

use std::collections::BTreeMap;

use crate::Job;

/// Those of the `fresh` jobs that ask for other tags than the jobs just `done` did.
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
