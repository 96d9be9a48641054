//! Dead letters for a `local` function or an `http` sink. These sinks have no queue, so the events that are failing in
//! the forwarder serve as their dead letters.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::Context;
use jiff::Timestamp;
use watchpost_config::Route;
use watchpost_forwarder::inspect::{Action, Extent, FailingEvent, Inbox, Letter, Resend};
use watchpost_queue::Delivery;

use super::reasons::Reason;
use crate::{forwarder_status::ForwarderStatus, requests, routes, setup::Setup};

/// How long to wait for the forwarder to take a request. It looks for requests every five seconds.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Failing {
    events: Vec<FailingEvent>,
    /// Where the forwarder looks for requests, next to its checkpoint.
    inbox: Inbox,
    /// The evidence that no forwarder is running, if there is any.
    not_running: Option<String>,
}

impl Failing {
    /// Reads the failing events of `routes` from the forwarder's last checkpoint.
    pub async fn read(setup: &Setup, routes: &[Route]) -> anyhow::Result<Self> {
        let connection = setup.connection().await?;
        let named_lease = None;
        let ForwarderStatus { place, progress, not_running, .. } =
            ForwarderStatus::read(setup, &connection, named_lease, Extent::Whole).await?;
        let progress = progress?;
        let place = place.context("the configuration has no checkpoint")?;
        let plans = routes::plans(setup)?;
        let mut events = Vec::new();
        for route in routes {
            // An event's id is hashed from its route's definition, which differs between `run` and `forward`. There is a
            // plan for each, so use the one that matches the checkpoint.
            let plan = plans.iter().find(|plan| progress.agrees_with(plan, &route.name)).unwrap_or(&plans[0]);
            events.extend(progress.failing_events(plan, &route.name, Timestamp::now()));
        }
        Ok(Self { events, inbox: Inbox::beside(&place, &connection), not_running })
    }

    pub fn letters(&self) -> Vec<Delivery> {
        self.events.iter().map(|FailingEvent { event, .. }| Delivery::new(&event.id, event.to_json())).collect()
    }

    /// Why each event failed, in the order of [`Failing::letters`].
    pub fn reasons(&self) -> Vec<Reason> {
        let unknown = || Reason::Unknown("only the first few reasons are kept; see the forwarder's log".into());
        self.events.iter().map(|failing| failing.reason.clone().map_or_else(unknown, Reason::LastFailure)).collect()
    }

    /// Has the forwarder retry or drop some of the letters, and waits until it has taken the request.
    pub async fn act(&self, setup: &Setup, action: Action, letters: &[Delivery]) -> anyhow::Result<()> {
        if let Some(not_running) = self.not_running.as_ref().filter(|_| !letters.is_empty()) {
            anyhow::bail!("{not_running}. Start one: it tries every failing event at once");
        }
        let chosen: BTreeSet<_> = letters.iter().map(|letter| &letter.id).collect();
        let mut by_route = BTreeMap::<&str, Vec<_>>::new();
        for event in self.events.iter().map(|failing| &failing.event).filter(|event| chosen.contains(&event.id)) {
            by_route.entry(&event.route).or_default().push(event);
        }
        let request = |(route, events): (&str, _)| Resend::about_letters(route, Letter::new(action, events));
        let requests: Vec<_> = by_route.into_iter().map(request).collect();
        requests::deliver(setup, &self.inbox, &requests, TIMEOUT).await
    }
}
