//! What the taggers share: which keys become which tags, and the calls that write them. It is not for other programs.
//!
//! ```text
//! event ──its finder──▶ jobs ──find attachments──▶ tasks ──read, plan, write──▶ reports ──▶ outcome
//! ```
//!
//! A *job* asks for tags on one instance or volume. A *task* is a job, or one of its instance's attachments.

#![cfg_attr(not(all(feature = "aws", feature = "google")), allow(dead_code, reason = "each cloud uses its own part"))]

#[cfg(feature = "aws")]
mod ec2;
#[cfg(feature = "google")]
mod gce;
mod history;
mod job;
mod keys;
mod protected;
mod prune;
mod recheck;
mod report;
mod resource;

use std::{mem, slice};

use futures::future::join_all;
use tokio::time::timeout;
use watchpost_event::Event;
use watchpost_runtime::{Checkup, Context, Failure, Function, Outcome, async_trait};

pub use history::{PastState, past_states};
use job::Task;
pub use job::{Also, Job, Request};
pub use keys::{Keys, Pattern, Selection, Tags, Wanted};
pub use prune::{PastValues, Prune};
use report::Report;
pub use resource::{Ec2Resource, GceResource, Kind, Location, Resource};

/// The part that differs between the taggers: finding the resources and tags that an event is about.
#[async_trait]
pub trait Finder: Send + Sync {
    /// The function's name.
    const FUNCTION: &str;
    /// The kind of resource that this finder returns.
    const KIND: Kind;

    /// Returns the jobs for an event. An `Err` is the outcome of an event that needs no cloud call.
    async fn jobs(&self, event: &Event, keys: &Keys, context: &Context) -> Result<Vec<Job>, Outcome>;

    /// Whether the events of two objects can write to one resource at the same time.
    fn shares_resources(_keys: &Keys) -> bool {
        false
    }
}

/// The function that tags what `F` finds, in both clouds.
pub struct Tagger<F> {
    finder: F,
    keys: Keys,
    also: Vec<Also>,
    prune: Prune,
    #[cfg(feature = "aws")]
    ec2: ec2::Clients,
}

#[async_trait]
impl<F: Finder> Function for Tagger<F> {
    async fn handle(&self, event: &Event, context: &Context) -> Result<Outcome, Failure> {
        Ok(self.handle_batch(&[event], context).await.remove(0))
    }

    fn batch_size(&self) -> usize {
        10
    }

    async fn handle_batch(&self, events: &[&Event], context: &Context) -> Vec<Outcome> {
        let jobs = join_all(events.iter().map(|event| self.jobs(event, context))).await;
        let mut outcomes = self.tag(&jobs, context).await;
        if self.prune == Prune::WhenItsLabelGoes && F::shares_resources(&self.keys) && !context.dry_run {
            let handled = events.iter().zip(&jobs).zip(&mut outcomes);
            let rechecks = handled.filter_map(|((event, jobs), outcome)| {
                let jobs = jobs.as_ref().ok().filter(|_| !outcome.changes.is_empty())?;
                Some(self.recheck(event, jobs, outcome, context))
            });
            join_all(rechecks.collect::<Vec<_>>()).await;
        }
        outcomes
    }

    fn merge(&self, earlier: &Event, later: &mut Event) -> bool {
        history::merge(earlier, later)
    }

    /// Checks access to EC2. The tagger's Google Cloud permissions are declared in its facts, so the runtime checks
    /// those.
    async fn examine(&self, cluster: &str, context: &Context, checkup: &mut Checkup) {
        let settings = context.fleet.settings(cluster);
        if !settings.is_some_and(|settings| settings.is_in_aws() || settings.google_project().is_some()) {
            checkup
                .note(format_args!("its cloud is unknown; set clusters.{cluster}.aws.clusterName or .google.project"));
        }
        #[cfg(feature = "aws")]
        self.ec2.examine::<F>(cluster, &self.keys, self.prune, context, checkup).await;
    }

    async fn clean_up(&self, event: &Event, context: &Context, purge: bool) -> Result<Outcome, Failure> {
        if !purge {
            return Ok(Outcome::done(Vec::new()));
        }
        if self.prune == Prune::Never {
            return Err(Failure::reject("with `prune: false` no tag is deleted, since others may set the same keys"));
        }
        let mut jobs = self.finder.jobs(event, &self.keys, context).await;
        for job in jobs.iter_mut().flatten() {
            job.request.wanted = Wanted::default();
        }
        Ok(self.tag(slice::from_ref(&jobs), context).await.remove(0))
    }
}

impl<F: Finder> Tagger<F> {
    /// Creates a tagger. `also` lists the kinds of attachment that get their instance's tags too.
    pub fn new(finder: F, keys: Keys, also: Vec<Also>, prune: Prune) -> Self {
        Self {
            finder,
            keys,
            also,
            prune,
            #[cfg(feature = "aws")]
            ec2: ec2::Clients::default(),
        }
    }

    async fn jobs(&self, event: &Event, context: &Context) -> Result<Vec<Job>, Outcome> {
        let mut jobs = self.finder.jobs(event, &self.keys, context).await?;
        for job in &mut jobs {
            job.request.prune = job.request.prune.min(self.prune);
        }
        Ok(jobs)
    }

    /// Reads the cluster again after a write, and corrects what has changed meanwhile. See [`recheck`].
    async fn recheck(&self, event: &Event, done: &[Job], outcome: &mut Outcome, context: &Context) {
        // The write has been made, so a slow or failed second read must not fail the event.
        let Ok(Ok(fresh)) = timeout(context.time_left() / 2, self.jobs(event, context)).await else { return };
        let corrections = recheck::corrections(done, fresh);
        if corrections.is_empty() {
            return;
        }
        let mut corrected = self.tag(&[Ok(corrections)], context).await.remove(0);
        let changes = [mem::take(&mut outcome.changes), mem::take(&mut corrected.changes)].concat();
        if !corrected.is_acknowledged() {
            *outcome = corrected;
        }
        outcome.changes = changes;
    }

    /// Runs the jobs of a batch together, so that they share cloud calls, and returns each event's outcome in order. An
    /// event given as `Err` already has its outcome.
    async fn tag(&self, events: &[Result<Vec<Job>, Outcome>], context: &Context) -> Vec<Outcome> {
        let mut on_ec2 = Vec::new();
        let mut on_gce = Vec::new();
        for (position, jobs) in events.iter().enumerate() {
            for job in jobs.iter().flatten() {
                match &job.resource {
                    Resource::Ec2(resource) => on_ec2.push(Task::new(position, job, resource.clone())),
                    Resource::Gce(resource) => on_gce.push(Task::new(position, job, resource.clone())),
                }
            }
        }
        let (tagged, labelled) = futures::join!(self.tag_on_ec2(on_ec2, context), self.label_on_gce(on_gce, context));

        let mut by_event: Vec<Vec<Report>> = events.iter().map(|_| Vec::new()).collect();
        for report in tagged.into_iter().chain(labelled) {
            by_event[report.position].push(report);
        }
        let conclude = |(jobs, reports): (&Result<_, Outcome>, _)| match jobs {
            Ok(_) => report::outcome(reports),
            Err(outcome) => outcome.clone(),
        };
        events.iter().zip(by_event).map(conclude).collect()
    }

    #[cfg(feature = "aws")]
    async fn tag_on_ec2(&self, tasks: Vec<Task<'_, Ec2Resource>>, context: &Context) -> Vec<Report> {
        self.ec2.tag(tasks, &self.keys, &self.also, context).await
    }

    #[cfg(not(feature = "aws"))]
    async fn tag_on_ec2(&self, tasks: Vec<Task<'_, Ec2Resource>>, _: &Context) -> Vec<Report> {
        built_without("aws", &tasks).await
    }

    #[cfg(feature = "google")]
    async fn label_on_gce(&self, tasks: Vec<Task<'_, GceResource>>, context: &Context) -> Vec<Report> {
        gce::label(tasks, &self.keys, &self.also, context).await
    }

    #[cfg(not(feature = "google"))]
    async fn label_on_gce(&self, tasks: Vec<Task<'_, GceResource>>, _: &Context) -> Vec<Report> {
        built_without("google", &tasks).await
    }
}

/// Warns of the keys in a tagger's settings that will never be written.
pub fn warnings(keys: &Keys) -> Vec<String> {
    let warnings = keys.warnings();
    #[cfg(feature = "google")]
    let warnings = [warnings, gce::warnings(keys)].concat();
    warnings
}

#[cfg(not(all(feature = "aws", feature = "google")))]
fn built_without<R>(feature: &str, tasks: &[Task<'_, R>]) -> std::future::Ready<Vec<Report>> {
    let failure = Failure::reject(format!("this program was built without the feature `{feature}`"));
    std::future::ready(tasks.iter().map(|task| task.failed(failure.clone())).collect())
}
