//! Takes the steps of one test.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context as _, bail, ensure};
use jiff::Timestamp;
use watchpost_config::Source;
use watchpost_forwarder::simulator::{Next, Simulator};

use super::{
    cluster::SharedCluster,
    expectation::{self, Expectation},
    file::{ForwarderStep, Step, Test},
    manifest::Manifests,
    scope::Scope,
    silence::Witness,
    targets::Targets,
};

/// 2026-01-01T00:00:00Z
const DEFAULT_START: Timestamp = Timestamp::constant(1_767_225_600, 0);
/// Ends a test that would take too long. Each try counts.
const MAX_EVENTS: usize = 100_000;
/// The most unexpected things to show.
const SENT_SHOWN: usize = 10;

struct Story<'a> {
    scope: &'a Scope<'a>,
    source: &'a Source,
    cluster: SharedCluster,
    forwarder: Simulator,
    targets: Targets<'a>,
    events: usize,
}

/// `Err` says why the test has failed.
pub async fn run(scope: &Scope<'_>, source: &Source, test: &Test) -> anyhow::Result<()> {
    let cluster = SharedCluster::new(scope.kinds.clone(), test.start.unwrap_or(DEFAULT_START));
    let targets = Targets::new(scope, cluster.clone());
    let mut story = Story { scope, source, cluster, forwarder: scope.forwarder.clone(), targets, events: 0 };
    story.begin(&test.given).await.with_context(|| source.line_of(&test.name))?;
    for step in &test.steps {
        story.take(step).await.with_context(|| source.line_of(step))?;
    }
    story.expect(&[]).context("after the last `expect`")?;
    // Whatever is still owed would go unseen.
    ensure!(story.forwarder.is_running(), "the test ends while the forwarder is stopped; add `forwarder: start`");
    ensure!(story.targets.down.is_empty(), "the test ends while a target is down; add `up`, and a `wait`");
    Ok(())
}

impl Story<'_> {
    fn now(&self) -> Timestamp {
        self.cluster.lock().now
    }

    async fn begin(&mut self, given: &[Manifests]) -> anyhow::Result<()> {
        for manifests in given {
            for manifest in manifests.read(self.source.folder())? {
                self.cluster.lock().put(manifest);
            }
        }
        self.forwarder.start(self.now())?;
        self.wait(Duration::ZERO).await
    }

    async fn take(&mut self, step: &Step) -> anyhow::Result<()> {
        match step {
            Step::Wait(period) => return self.wait(**period).await,
            Step::Expect(expected) => return self.expect(expected),
            Step::Put(manifests) => {
                for manifest in manifests.read(self.source.folder())? {
                    self.cluster.lock().put(manifest);
                    self.wait(Duration::ZERO).await?;
                }
            }
            Step::Patch(patch) => self.cluster.lock().patch(patch)?,
            Step::Delete(reference) => {
                let mut cluster = self.cluster.lock();
                let address = cluster.find(reference)?;
                cluster.delete(&address);
            }
            Step::Forwarder(step) => self.control_forwarder(*step)?,
            Step::Down(name) => self.targets.down.extend(self.scope.resolve(name)?),
            Step::Up(name) => {
                let routes = self.scope.resolve(name)?;
                ensure!(!self.targets.down.is_disjoint(&routes), "the target of `{}` is not down", **name);
                self.targets.down.retain(|route| !routes.contains(route));
            }
        }
        self.wait(Duration::ZERO).await
    }

    fn control_forwarder(&mut self, step: ForwarderStep) -> anyhow::Result<()> {
        let now = self.now();
        match (step, self.forwarder.is_running()) {
            (ForwarderStep::Start, true) => bail!("the forwarder is running already"),
            (ForwarderStep::Start, false) => {}
            (_, false) => bail!("the forwarder is stopped; `forwarder: start` starts it"),
            (ForwarderStep::Crash, true) => self.forwarder.crash(),
            (ForwarderStep::Restart | ForwarderStep::Stop, true) => self.forwarder.stop(now),
        }
        self.targets.stop_functions();
        if matches!(step, ForwarderStep::Stop) { Ok(()) } else { self.forwarder.start(now) }
    }

    /// Delivers all that falls due from now until a time has passed. The clock jumps from one timer to the next.
    async fn wait(&mut self, time: Duration) -> anyhow::Result<()> {
        let end = self.now().checked_add(time)?;
        loop {
            let now = self.now();
            let next = self.forwarder.next(&*self.cluster.lock(), &self.targets.down, now)?;
            match next {
                Next::Send(event) => {
                    self.events += 1;
                    ensure!(self.events <= MAX_EVENTS, "the test is past the limit of {MAX_EVENTS} events; wait less");
                    let verdict = self.targets.deliver(&event).await?;
                    self.forwarder.settle(verdict, now);
                }
                Next::Wait(_) if now == end => break,
                Next::Wait(timer) => {
                    self.cluster.lock().now = timer.filter(|timer| *timer > now).map_or(end, |timer| timer.min(end));
                }
            }
        }
        self.forwarder.when_failure().map_or(Ok(()), |failure| bail!(failure))
    }

    fn expect(&mut self, expected: &[Expectation]) -> anyhow::Result<()> {
        let with_routes = expected.iter().map(|it| Ok((it, self.scope.resolve(&it.route)?)));
        let mismatch = expectation::compare(&with_routes.collect::<anyhow::Result<Vec<_>>>()?, &self.targets.sent);
        if mismatch.unmet.is_empty() && mismatch.unexpected.is_empty() {
            self.targets.sent.clear();
            return Ok(());
        }

        let mut lines = vec![format!("at {:.0}, this is not as expected", self.now())];
        for (expectation, times) in &mismatch.unmet {
            let times = if *times > 1 { format!(", {times} times") } else { String::new() };
            lines.push(format!("not sent: {expectation}{times}"));
        }
        lines.extend(mismatch.unexpected.iter().take(SENT_SHOWN).map(|sent| format!("sent:     {sent}")));
        if mismatch.unexpected.len() > SENT_SHOWN {
            lines.push(format!("sent:     {} more", mismatch.unexpected.len() - SENT_SHOWN));
        }

        let witness = Witness { cluster: &self.cluster.lock(), forwarder: &self.forwarder, targets: &self.targets };
        let mut said = BTreeSet::new();
        for (expectation, _) in &mismatch.unmet {
            let routes = self.scope.resolve(&expectation.route)?;
            // The routes that a rule adds for its target and its source explain little.
            let is_added = |name: &&String| name.rsplit_once('.').is_some_and(|(parent, _)| routes.contains(parent));
            for name in routes.iter().filter(|name| !is_added(name)) {
                let paragraphs = witness.explain(&self.scope.routes[name].0, expectation)?;
                lines.extend(paragraphs.into_iter().filter(|paragraph| said.insert(paragraph.clone())));
            }
        }
        bail!(lines.join("\n"))
    }
}
