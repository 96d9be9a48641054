//! Takes up the requests of `watchpost resend` and `watchpost dlq`.
//!
//! A request is removed only once the checkpoint holds what it asks for, so it outlives any crash.

pub(crate) mod inbox;

use std::{collections::BTreeSet, convert::Infallible, mem, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::{task::yield_now, time::sleep};
use tracing::{debug, info, warn};

use watchpost_event::{Cause, Event};

use crate::{
    checkpoint::store,
    object::{Key, ObjectId},
    shared::Shared,
    state::State,
    tracker::{Input, Message},
};
use inbox::Inbox;

/// The inbox is read once a `checkpointInterval`, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// Asks for a route's objects: all, those of a namespace, or the one with a name. This is a stored format.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Resend {
    pub route: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// If set, the request is about failing events (dead letters) instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub letter: Option<Letter>,
}

impl Resend {
    /// A request about failing events. Its `name` is empty, so an earlier release, which ignores `letter`, resends
    /// nothing.
    pub fn about_letters(route: &str, letter: Letter) -> Self {
        Self { route: route.into(), namespace: None, name: Some(String::new()), letter: Some(letter) }
    }
}

/// Some of a route's failing events, and what to do with them.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Letter {
    pub action: Action,
    /// Each as `NAMESPACE/NAME/UID`.
    pub objects: Vec<String>,
}

impl Letter {
    pub fn new(action: Action, events: Vec<&Event>) -> Self {
        let id = |event: &Event| match event.group() {
            Some(group) => ObjectId::of_group(event.object.namespace.as_deref(), &group.key),
            None => ObjectId::of(&event.object),
        };
        Self { action, objects: events.into_iter().map(|event| id(event).as_str().into()).collect() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Retry,
    Drop,
}

pub(crate) struct RequestHandler<'a> {
    shared: &'a Shared,
    inbox: Inbox,
    /// The ids of the requests that we have carried out, and have yet to remove.
    done: BTreeSet<String>,
}

impl<'a> RequestHandler<'a> {
    /// `None` with no checkpoint, since the inbox is beside it.
    pub fn new(shared: &'a Shared) -> Option<Self> {
        let inbox = Inbox::beside(shared.place.get()?, &shared.connection);
        Some(Self { shared, inbox, done: BTreeSet::new() })
    }

    pub async fn poll_for_ever(mut self) -> Infallible {
        loop {
            self.empty_inbox().await;
            sleep((*self.shared.tuning.checkpoint_interval).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        }
    }

    pub async fn empty_inbox(&mut self) {
        match self.try_to_empty_inbox().await {
            Ok(()) => self.note_access(None),
            // An outage is in the log already, through the watches.
            Err(error) if error.is_transient() => debug!(%error, "can't read the requests to resend"),
            Err(error) => self.note_access(Some(&error)),
        }
    }

    async fn try_to_empty_inbox(&mut self) -> Result<(), store::Error> {
        let waiting = self.inbox.waiting().await?;
        if waiting.is_empty() {
            return Ok(());
        }
        // A request may scan all of a route's objects. So run duplicates once, and yield between requests.
        let new = waiting.iter().filter(|(id, _)| self.done.insert((*id).clone()));
        let requests: BTreeSet<_> = new.filter_map(|(_, text)| parse(text)).collect();
        for request in requests {
            self.execute(request).await;
            yield_now().await;
        }
        self.shared.saved().await;
        self.inbox.remove(waiting.keys()).await?;
        self.done.clear();
        Ok(())
    }

    async fn execute(&self, Resend { route, namespace, name, letter }: Resend) {
        let Some(id) = self.shared.plan.route_named(&route) else {
            return warn!(route, "a request to resend names no route of ours, so it is dropped");
        };
        let Some(Letter { action, objects }) = letter else {
            let resend = |state: &mut State, now| {
                state.tracker.resend(id, namespace.as_deref(), name.as_deref(), Cause::Requested, now)
            };
            let objects = self.shared.update(resend);
            return info!(route, namespace, name, objects, "sending again, as requested");
        };
        let input = match action {
            Action::Retry => Input::Retry,
            Action::Drop => Input::Discard,
        };
        for object in objects {
            info!(route, object, ?action, "acting on a failing event, as requested");
            let key = Key { route: id, object: ObjectId::from(object) };
            let is_in_flight = |state: &State| {
                let entry = state.tracker.table(id).entries().get(&key.object);
                entry.is_some_and(|entry| entry.owed.first().is_some_and(Message::is_in_flight))
            };
            // A message can't be dropped in the middle of a try, so that must end first.
            self.shared.when(|state, _| action == Action::Retry || !is_in_flight(state)).await;
            self.shared.update(|state, now| state.tracker.apply(&key, input, now));
        }
    }

    /// Records whether we can read the inbox, and warns once if not. A Role from an earlier release lacks the right.
    fn note_access(&self, denial: Option<&store::Error>) {
        self.shared.note_problem(|problems| {
            let was_forbidden = mem::replace(&mut problems.are_requests_forbidden, denial.is_some());
            if let Some(error) = denial.filter(|_| !was_forbidden) {
                warn!(%error, "can't take requests to resend; grant what `watchpost rbac` prints");
            }
            was_forbidden != denial.is_some()
        });
    }
}

fn parse(text: &str) -> Option<Resend> {
    serde_json::from_str(text).inspect_err(|_| warn!("a request to resend can't be read, so it is dropped")).ok()
}
