//! Tells a replica of ours from another forwarder that has the same default Lease by chance.
//!
//! A holder writes *marks* of its job on the Lease. Replicas have a mark in common even while one has an edited file.

use std::collections::BTreeSet;

use k8s_openapi::api::coordination::v1::Lease;
use watchpost_event::digest;

use crate::{checkpoint::store::Place, plan::Plan};

const ANNOTATION: &str = "watchpost/job";
const MARK_LENGTH: usize = 8;
/// A limit on the marks for route names, since every renewal writes them all.
const MAX_MARKS: usize = 32;

pub(super) struct Job(BTreeSet<String>);

impl Job {
    /// A mark for each route's name in this checkpoint, and one for all the routes as they are.
    pub fn new(plan: &Plan, checkpoint: Option<&Place>) -> Self {
        let checkpoint = match checkpoint {
            Some(Place::File(path)) => std::path::absolute(path).unwrap_or_default().display().to_string(),
            Some(Place::Secret(name)) => name.to_string(),
            None => String::new(),
        };
        let of_names: BTreeSet<_> = plan.routes.iter().map(|route| digest([&checkpoint, &route.name])).collect();
        let of_all = digest(plan.routes.iter().map(|route| &route.definition));
        let hashes = of_names.into_iter().take(MAX_MARKS).chain([of_all]);
        Self(hashes.map(|hash| hash[..MARK_LENGTH].into()).collect())
    }

    /// Writes our marks on the Lease. The holder is named too, since an earlier release that takes the Lease leaves the
    /// annotation unchanged.
    pub fn write_on(&self, lease: &mut Lease, holder: &str) {
        let marks: Vec<_> = self.0.iter().map(String::as_str).collect();
        let text = format!("{} {holder}", marks.join(","));
        lease.metadata.annotations.get_or_insert_default().insert(ANNOTATION.into(), text);
    }

    /// Whether the Lease's holder is known to do other work than ours.
    pub fn differs_from(&self, lease: &Lease, holder: &str) -> bool {
        let written = lease.metadata.annotations.as_ref().and_then(|all| all.get(ANNOTATION)?.split_once(' '));
        written.is_some_and(|(marks, writer)| writer == holder && !marks.split(',').any(|mark| self.0.contains(mark)))
    }
}
