//! Tracks one resource's plan and results across the calls of a batch.

use std::collections::BTreeMap;

use watchpost_checkup::Coverage;
use watchpost_runtime::{Edit, Failure};

use super::{
    Task,
    api::{Cause, Error, Write},
    attachments::is_a_persistent_volume,
    plan::{self, TagPlan},
};
use crate::{Keys, Prune, Tags, report::Report};

pub(super) struct Progress<'a> {
    pub task: &'a Task<'a>,
    /// The resource's tags as they were read, before any write.
    pub current: Tags,
    pub plan: TagPlan,
    edits: Vec<Edit>,
    /// Set when no further call could help.
    ended: Option<Report>,
}

impl<'a> Progress<'a> {
    pub fn new(task: &'a Task<'a>, keys: &Keys, read: Result<&BTreeMap<String, Tags>, &Error>) -> Self {
        let current = read.ok().and_then(|all| all.get(&task.resource.id)).cloned().unwrap_or_default();
        let ended = match read {
            Err(error) => Some(task.failed(error.worth_retrying().about("ec2:DescribeTags"))),
            Ok(_) if task.is_attachment && is_a_persistent_volume(&current) => Some(task.report()),
            Ok(_) => None,
        };
        let plan = plan::plan(keys, &task.job.request, task.resource.kind, &current);
        Self { task, current, plan, edits: Vec::new(), ended }
    }

    pub fn has_ended(&self) -> bool {
        self.ended.is_some()
    }

    pub fn record(&mut self, write: &Write, result: Result<(), Error>) {
        let id = &self.task.resource.id;
        let tags = write.tags();
        let edits = self.edits_by(write);
        let Err(error) = result else {
            self.log_unseen_removals(write);
            return self.edits.extend(edits);
        };

        let failure = match (error.cause, write) {
            (Cause::NotFound, Write::Remove(_)) => return,
            // The tag was not in our read, and was deleted only in case that lagged, so this refusal is harmless.
            (Cause::Invalid, Write::Remove(_)) if edits.is_empty() => return,
            (Cause::NotFound, _) => {
                let description = format!("{} {id}", self.task.resource.kind.noun());
                return self.ended = Some(self.task.not_found(&description, &error.message));
            }
            (Cause::Invalid, _) => Failure::reject(error.message),
            _ => error.worth_retrying(),
        };
        let names: Vec<_> = tags.iter().map(|(key, _)| key.as_str()).collect();
        self.plan.left_out.push(failure.about(format_args!("tag {}", names.join(", "))));
    }

    /// What a write changes, going by the tags as they were read.
    fn edits_by(&self, write: &Write) -> Vec<Edit> {
        let edit = |tag: &String, to| Edit::new(&self.task.resource.id, tag, self.current.get(tag).cloned(), to);
        match write {
            Write::Set(tags) => {
                let differing = tags.iter().filter(|(tag, value)| self.current.get(*tag) != Some(value));
                differing.map(|(tag, value)| edit(tag, Some(value.clone()))).collect()
            }
            Write::Remove(removals) => {
                let deleted = self.current.iter().filter(|(tag, value)| plan::deletes(removals, tag, value));
                deleted.map(|(tag, _)| edit(tag, None)).collect()
            }
        }
    }

    /// If the read lagged, a removal may have deleted a value that no edit shows. EC2 doesn't say whether it did.
    fn log_unseen_removals(&self, write: &Write) {
        let Write::Remove(removals) = write else { return };
        for (tag, value) in removals {
            if let Some(value) = value.as_ref().filter(|value| self.current.get(tag) != Some(value)) {
                let resource = &self.task.resource.id;
                tracing::info!(resource, tag, value, "its label has gone, so the tag goes if it has this value");
            }
        }
    }

    pub fn report(self, keys: &Keys) -> Report {
        if let Some(report) = self.ended {
            return report;
        }
        let coverage = Some(self.coverage(keys));
        Report { edits: self.edits, failures: self.plan.left_out, coverage, ..self.task.report() }
    }

    fn coverage(&self, keys: &Keys) -> Coverage {
        let mut tags = self.current.clone();
        for edit in &self.edits {
            match edit.to.as_str() {
                Some(value) => tags.insert(edit.key.clone(), value.into()),
                None => tags.remove(&edit.key),
            };
        }
        let names = keys.named_tags().chain(tags.keys().filter(|tag| keys.manages(tag)).cloned());
        let with_value = |name: String| {
            let value = tags.get(&name).cloned().unwrap_or_default();
            (name, value)
        };
        let covered = names.map(with_value).collect();

        let request = &self.task.job.request;
        let is_by_default = request.prune == Prune::WhenItsLabelGoes;
        tags.retain(|tag, _| is_by_default && keys.manages(tag) && !request.wanted.mentions(tag));
        let resource = &self.task.resource;
        Coverage { kind: resource.kind.noun().into(), resource: resource.id.clone(), keys: covered, kept: tags }
    }
}
