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
mod pages;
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
use pages::Bookmarks;
pub use pages::Page;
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
    ///
    /// `after` is empty, or the [`Page::last`] of the page before.
    async fn jobs(&self, event: &Event, after: &str, keys: &Keys, context: &Context) -> Result<Page, Outcome>;

    /// One of the cluster's resources, for the self-check to try its writes on.
    async fn sample(&self, _cluster: &str, _context: &Context) -> Option<Ec2Resource> {
        None
    }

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
    bookmarks: Bookmarks,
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
        let starts: Vec<_> = events.iter().map(|event| (*event, self.bookmarks.get(event))).collect();
        let first_pages = self.handle_pages(&starts, context).await;
        let finishing = events.iter().zip(starts).zip(first_pages);
        join_all(finishing.map(|((event, (_, start)), first)| self.finish(event, start, first, context))).await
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
        self.ec2.examine(&self.finder, cluster, &self.keys, self.prune, context, checkup).await;
    }

    async fn clean_up(&self, event: &Event, context: &Context, purge: bool) -> Result<Outcome, Failure> {
        if !purge {
            return Ok(Outcome::done(Vec::new()));
        }
        if self.prune == Prune::Never {
            return Err(Failure::reject("with `prune: false` no tag is deleted, since others may set the same keys"));
        }
        let mut outcome = Outcome::skipped("");
        let mut after = Some(String::new());
        while let Some(start) = after {
            let mut jobs;
            (jobs, after) = pages::split(self.finder.jobs(event, &start, &self.keys, context).await);
            for job in jobs.iter_mut().flatten() {
                job.request.wanted = Wanted::default();
            }
            outcome = pages::combine(outcome, self.tag(slice::from_ref(&jobs), context).await.remove(0));
        }
        Ok(outcome)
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
            bookmarks: Bookmarks::default(),
            #[cfg(feature = "aws")]
            ec2: ec2::Clients::default(),
        }
    }

    async fn jobs(&self, event: &Event, after: &str, context: &Context) -> Result<Page, Outcome> {
        let mut page = self.finder.jobs(event, after, &self.keys, context).await?;
        for job in &mut page.jobs {
            job.request.prune = job.request.prune.min(self.prune);
        }
        Ok(page)
    }

    /// Handles one page of each event, from just after the given place. Returns each page's outcome and its
    /// [`Page::last`].
    async fn handle_pages(&self, starts: &[(&Event, String)], context: &Context) -> Vec<(Outcome, Option<String>)> {
        let found = join_all(starts.iter().map(|(event, after)| self.jobs(event, after, context))).await;
        let (jobs, lasts): (Vec<_>, Vec<_>) = found.into_iter().map(pages::split).unzip();
        let mut outcomes = self.tag(&jobs, context).await;
        if self.prune == Prune::WhenItsLabelGoes && F::shares_resources(&self.keys) && !context.dry_run {
            let handled = starts.iter().zip(&jobs).zip(&mut outcomes);
            let rechecks = handled.filter_map(|(((event, after), jobs), outcome)| {
                let jobs = jobs.as_ref().ok().filter(|_| !outcome.changes.is_empty())?;
                Some(self.recheck(event, after, jobs, outcome, context))
            });
            join_all(rechecks.collect::<Vec<_>>()).await;
        }
        outcomes.into_iter().zip(lasts).collect()
    }

    /// Handles the rest of an event's pages. `first` is what came of the page that began after `start`.
    async fn finish(
        &self,
        event: &Event,
        start: String,
        first: (Outcome, Option<String>),
        context: &Context,
    ) -> Outcome {
        let (mut outcome, mut last) = first;
        let mut done_up_to = start;
        while let Some(after) = last {
            if outcome.is_acknowledged() {
                done_up_to.clone_from(&after);
            }
            // The deadline may end this future at any await, so the bookmark is always in place.
            self.bookmarks.set(event, &done_up_to);
            let next;
            (next, last) = self.handle_pages(&[(event, after)], context).await.remove(0);
            outcome = pages::combine(outcome, next);
        }
        self.bookmarks.set(event, if outcome.is_acknowledged() { "" } else { &done_up_to });
        outcome
    }

    /// Reads the cluster again after a write, and corrects what has changed meanwhile. See [`recheck`].
    async fn recheck(&self, event: &Event, after: &str, done: &[Job], outcome: &mut Outcome, context: &Context) {
        // The write has been made, so a slow or failed second read must not fail the event.
        let Ok(Ok(fresh)) = timeout(context.time_left() / 2, self.jobs(event, after, context)).await else { return };
        let corrections = recheck::corrections(done, fresh.jobs);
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
