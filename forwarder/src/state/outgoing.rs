//! Turns debts into events, and takes their sink's verdicts.

use watchpost_event::{Change, Event, Identity, digest};
use watchpost_queue::Verdict;

use super::{
    Key, State, Wait,
    outbox::{Debt, Payload},
};
use crate::{ids::SinkId, time::Time};

/// An event that has left the outbox, and awaits a verdict.
pub(crate) struct Outgoing {
    pub key: Key,
    pub event: Event,
    pub send_id: String,
}

impl State {
    /// The next batch for a sink. It must come back through [`State::settle`].
    pub fn take(&mut self, sink: SinkId, now: Time) -> Result<Vec<Outgoing>, Wait> {
        if !self.mandate.holds(now) {
            return Err(Wait::FOR_CHANGE);
        }
        let is_listing = self.watchers.iter().any(|watcher| watcher.is_mid_list);
        let batch = self.outboxes[sink].take(is_listing, now)?;
        Ok(batch.into_iter().map(|(key, debt)| self.outgoing(key, debt)).collect())
    }

    fn outgoing(&mut self, key: Key, debt: Debt) -> Outgoing {
        let mut event = self.event_for(&key, &debt);
        let route = &self.plan.routes[key.route];
        let send_id = format!("{:016x}-{:x}-{:x}", self.seed, usize::from(route.sink), debt.serial);
        let keeps_previous = route.keeps_previous;
        match debt.payload {
            Payload::Held(data) => event.data = Some(data),
            _ => event.truncated = debt.news.change != Change::Deleted,
        }
        event.gone = event.truncated && debt.gone;
        if keeps_previous {
            self.attach_previous(&key, debt.gone, &mut event);
        }
        Outgoing { key, event, send_id }
    }

    /// All but its data.
    fn event_for(&self, key: &Key, debt: &Debt) -> Event {
        let plan = &self.plan;
        let route = &self.plan.routes[key.route];
        let object = &key.object;
        let change = debt.news.change;
        let version = debt.version.to_string();
        let round = if debt.is_resend() { debt.time.0.to_string() } else { String::new() };
        let id =
            digest([&plan.cluster, &route.name, &route.definition, object.as_str(), &version, change.as_str(), &round]);
        let identity = Identity {
            api_version: route.api_version.clone(),
            kind: route.kind.clone(),
            namespace: object.namespace().map(Into::into),
            name: object.name().into(),
            uid: object.uid().into(),
            resource_version: version,
        };
        let mut event = Event::new(id, plan.cluster.clone(), change, identity);
        event.cause = debt.news.cause;
        event.subject = route.subject(&self.routes[key.route].plural, object);
        event.time = debt.time.timestamp();
        event.route.clone_from(&route.name);
        event.fieldset = route.projection.fieldset().into();
        event.partition_key = plan.partition_key(key.route, object);
        event
    }

    pub fn settle(&mut self, sink: SinkId, verdicts: &[(Key, Verdict)], now: Time) {
        self.outboxes[sink].settle(verdicts, now);
        for (key, verdict) in verdicts {
            let is_accepted = matches!(verdict, Verdict::Accepted | Verdict::Rejected);
            let counts = &mut self.routes[key.route].counts;
            counts.sent += u64::from(is_accepted);
            counts.failed += u64::from(!is_accepted);
            counts.rejected += u64::from(*verdict == Verdict::Rejected);
            counts.refused += u64::from(matches!(verdict, Verdict::Refused(_)));
            if is_accepted {
                self.journal.note(key);
                self.begin_cooldown(key, now);
            }
            self.settle_previous(key, is_accepted);
        }
    }
}
