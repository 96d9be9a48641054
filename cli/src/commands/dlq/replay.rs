//! Replays a dead letter from a queue. A report is sent again unchanged. For a mirror, the object's current state is
//! sent last, so that stale data can't overwrite newer data at the target.

use anyhow::Context;
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;
use watchpost_cloud::Fleet;
use watchpost_config::{History, Route};
use watchpost_event::{Change, Event, REQUESTED_AT, digest};
use watchpost_forwarder::inspect::{Inbox, Progress, Resend};
use watchpost_kubernetes::Connection;
use watchpost_queue::{Content, Delivery, Message, Sink, Transport, Verdict};
use watchpost_runtime::Settings;

use crate::{
    forwarder_status::{self, ForwarderStatus},
    output::warn,
    routes,
    setup::Setup,
    survey::Survey,
};

pub struct Replayer<'a> {
    setup: &'a Setup,
    fleet: Fleet,
    sink: Box<dyn Sink>,
    /// The inbox and checkpoint of the forwarder in the configuration's own cluster, if that forwarder takes requests.
    forwarder: Option<(Inbox, Progress)>,
}

async fn forwarder_that_takes_requests(setup: &Setup) -> Option<(Inbox, Progress)> {
    let connection = setup.connection().await.ok()?;
    let extent = forwarder_status::extent_for_pending(setup);
    let ForwarderStatus { place, progress, not_running, .. } =
        ForwarderStatus::read(setup, &connection, None, extent).await.ok()?;
    let place = place?;
    if let Some(not_running) = not_running {
        warn(format_args!("{not_running}. Objects that still exist are sent once one starts"));
    }
    let progress = progress.ok()?;
    progress.last_save().takes_requests.then(|| (Inbox::beside(&place, &connection), progress))
}

impl<'a> Replayer<'a> {
    pub async fn new(setup: &'a Setup, transport: &dyn Transport) -> anyhow::Result<Self> {
        let fleet = setup.fleet().await?;
        let sink = transport.open(*setup.config.tuning.send_timeout).await?;
        Ok(Self { setup, fleet, sink, forwarder: forwarder_that_takes_requests(setup).await })
    }

    /// Replays one letter, and returns a description of what was done. On success the letter can be deleted.
    pub async fn replay(&self, letter: &Delivery) -> anyhow::Result<&'static str> {
        let Content::Event(event) = Content::parse(&letter.body)? else { return Ok("there is nothing to replay") };
        let is_deletion = event.change == Change::Deleted;
        if !is_deletion && (event.report || self.route_of(&event).is_some_and(|route| route.reports())) {
            return self.resend(event).await.map(|()| "sent again as it was");
        }
        let cluster = &event.cluster;
        let object = &event.object;
        let unconnected = || format!("there is no connection to cluster {cluster}; use its file and kubeconfig");
        let connection = self.fleet.connection(cluster).await?.with_context(unconnected)?;

        if is_deletion && self.is_pending(&event) {
            return self.resend(event).await.map(|()| "sent again, since its `for` is running anew");
        }
        if is_deletion && self.present(&event, &connection).await?.is_none() {
            return self.resend(event).await.map(|()| "sent again, since it is still gone");
        }
        let resource = connection.discover(&object.api_version, &object.kind).await?;
        let api = connection.api(&object.api_version, &resource.plural).within(object.namespace.as_deref());
        if api.metadata(&object.name).await?.is_none() {
            return Ok("it has been deleted since, so there is nothing to send");
        }
        self.pass_on_history(&event, &connection).await?;
        if self.request(&event).await {
            return Ok("asked the forwarder for its present state");
        }
        let request = json!({"metadata": {"annotations": {REQUESTED_AT: Timestamp::now()}}});
        api.patch::<IgnoredAny>(&object.name, &request).await?;
        Ok("annotated it, so that the forwarder sends its present state")
    }

    fn route_of(&self, event: &Event) -> Option<Route> {
        routes::all(self.setup).into_iter().find(|route| **route.name == *event.route)
    }

    /// Whether the object's `for` is still running. A pending object does not count as selected, so the forwarder would
    /// send nothing for it.
    fn is_pending(&self, Event { route, object, .. }: &Event) -> bool {
        let Some((_, progress)) = &self.forwarder else { return false };
        progress.object(route, object.namespace.as_deref(), &object.name).pending_since.is_some()
    }

    /// Passes on the change in a letter that has `previous`, if the route still selects the object. The forwarder
    /// counts the letter as delivered, so it may be the only record of that change. Call this before sending the
    /// current state.
    async fn pass_on_history(&self, letter: &Event, connection: &Connection) -> anyhow::Result<()> {
        let Some(route) = self.route_of(letter).filter(|route| route.previous) else { return Ok(()) };
        let Some(mut present) = self.present(letter, connection).await? else { return Ok(()) };
        if route.target.history != History::Interim {
            let tells_of_a_change = letter.previous().is_some() && letter.change != Change::Deleted;
            return if tells_of_a_change && !self.is_pending(letter) {
                self.resend(letter.clone()).await
            } else {
                Ok(())
            };
        }

        // Given the old event alone, a tagger would write the old tags and nothing would remove them. So the old and
        // the current state are merged into one event.
        let has_route =
            |(_, settings): &(_, &dyn Settings)| settings.routes().iter().any(|its| *its.name == *route.name);
        let mut functions = self.setup.config.functions.iter().map(|(name, settings)| (name, &**settings));
        present.partition_key.clone_from(&letter.partition_key);
        if functions.find(has_route).is_some_and(|(_, settings)| settings.start().merge(letter, &mut present)) {
            self.resend(present).await?;
        }
        Ok(())
    }

    /// Asks the forwarder to send the object again, and returns false if the request can't be posted. A posted request
    /// stays in the inbox until a forwarder takes it.
    async fn request(&self, event: &Event) -> bool {
        let Some((inbox, progress)) = &self.forwarder else { return false };
        let is_its_own =
            self.setup.config.cluster.as_deref() == Some(&event.cluster) && progress.has_route(&event.route);
        let object = &event.object;
        let request = Resend {
            route: event.route.clone(),
            namespace: object.namespace.clone(),
            name: Some(object.name.clone()),
            letter: None,
        };
        is_its_own && inbox.post(&request).await.is_ok()
    }

    /// An event with the current state of the same object (by uid), if its route still selects it. The route is run
    /// once to find out, since only its own watch and `when` can tell.
    async fn present(&self, event: &Event, connection: &Connection) -> anyhow::Result<Option<Event>> {
        let mut route =
            self.route_of(event).with_context(|| format!("the configuration has no route named `{}`", event.route))?;
        route.events = [Change::Added].into_iter().collect();
        route.changes_only = false;
        route.watch.field_selector = route.watch.field_selector.and_named(&event.object.name);

        let cluster = event.cluster.parse().map_err(anyhow::Error::msg)?;
        let survey = Survey::new(&cluster, connection.clone(), self.setup.config.tuning.clone());
        Ok(survey.events(&[route]).await?.into_iter().find(|now| now.object.uid == event.object.uid))
    }

    async fn resend(&self, event: Event) -> anyhow::Result<()> {
        let send_id = digest([&event.id, &Timestamp::now().to_string()]);
        match self.sink.send(&[Message::new(event, send_id, self.sink.limits().message_bytes)]).await.pop() {
            Some(Verdict::Delivered) => Ok(()),
            Some(Verdict::TargetDown { reason, .. } | Verdict::MessageFailed(reason)) => {
                anyhow::bail!("can't send it: {reason}")
            }
            _ => anyhow::bail!("the queue gave no answer"),
        }
    }
}
