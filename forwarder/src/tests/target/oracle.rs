//! What a target should hear of one name, worked out from the manual's rules and none of the tracker's code.

use std::time::Duration;

use super::{Mix, hook::Request};
use crate::time::Time;

pub const FOR: Duration = Duration::from_secs(10);
pub const COOLDOWN: Duration = Duration::from_secs(15);

/// One of the objects that have had the name.
#[derive(Clone, Debug, Default)]
struct Life {
    uid: u64,
    value: u8,
    /// Since when the object has passed `when`.
    passes_since: Option<Time>,
    /// The object has passed `when` for as long as `for` asks.
    counts: bool,
    /// Each value that it had while it counted, and when that ended.
    counted_values: Vec<(u8, Option<Time>)>,
    /// The cause of each time that it stopped counting.
    causes: Vec<&'static str>,
    is_deleted: bool,
    cooling_until: Option<Time>,
    /// The reports that have fallen due, and those that wait for the cooldown.
    due: Reports,
    waiting: Reports,
    /// The object's latest return to the selection replaced a `deleted` event that had yet to be sent.
    return_hides_a_leaving: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Reports {
    added: bool,
    /// The value before the first change that the target has yet to hear of.
    changed_from: Option<u8>,
    deleted: bool,
}

#[derive(Clone, Debug)]
pub struct Oracle {
    mix: Mix,
    lives: Vec<Life>,
    /// The entry that a mirror's target holds under the name: a uid and a value.
    copy: Option<(u64, u8)>,
    /// A crash may lose the end of a send, and with it the cooldown that it began.
    pub has_crashed: bool,
}

impl Life {
    fn is_cooling(&self, now: Time) -> bool {
        self.cooling_until.is_some_and(|end| now < end)
    }

    fn reports(&mut self, now: Time) -> &mut Reports {
        if self.is_cooling(now) { &mut self.waiting } else { &mut self.due }
    }

    fn stop_waiting(&mut self) {
        let waiting = std::mem::take(&mut self.waiting);
        self.due.added |= waiting.added;
        self.due.changed_from = self.due.changed_from.or(waiting.changed_from);
    }

    fn end_value(&mut self, now: Time) {
        if let Some((_, end)) = self.counted_values.last_mut() {
            end.get_or_insert(now);
        }
    }

    fn last_counted_value(&self) -> Option<u8> {
        self.counted_values.last().map(|(value, _)| *value)
    }

    fn start_counting(&mut self, mix: Mix, now: Time) {
        // Only a route with `previous` and `events: [changed]` compares a returning object with how it left.
        let before = self.last_counted_value().filter(|_| mix.previous && mix.events == ["changed"]);
        let value = self.value;
        self.counts = true;
        self.counted_values.push((value, None));
        // A leaving that is still unsent may be merged with the return.
        self.return_hides_a_leaving = std::mem::take(&mut self.due.deleted);
        let reports = self.reports(now);
        reports.added = mix.sends("added");
        if let Some(before) = before.filter(|before| *before != value) {
            reports.changed_from.get_or_insert(before);
        }
    }

    fn stop_counting(&mut self, cause: &'static str, mix: Mix, now: Time) {
        self.passes_since = None;
        let was_unannounced = self.waiting.added && !self.return_hides_a_leaving;
        self.waiting = Reports::default();
        if !std::mem::take(&mut self.counts) {
            return;
        }
        self.end_value(now);
        self.causes.push(cause);
        let is_silent = cause == "route-edited" && !mix.closes_on_edit();
        self.due.deleted = mix.sends("deleted") && !is_silent && !was_unannounced;
    }
}

impl Oracle {
    pub fn new(mix: Mix) -> Self {
        Self { mix, lives: Vec::new(), copy: None, has_crashed: false }
    }

    /// An object that was there before a `changesOnly` route began.
    pub fn begin_with(&mut self, uid: u64, value: u8, now: Time) {
        let counted_values = vec![(value, None)];
        self.lives.push(Life { uid, value, passes_since: Some(now), counts: true, counted_values, ..Life::default() });
    }

    /// The object has been written, or the route edited. If it has stopped passing `when`, that is for this `cause`.
    pub fn object_is(&mut self, uid: u64, value: u8, passes: bool, cause: &'static str, now: Time) {
        let mix = self.mix;
        if self.lives.last().is_none_or(|life| life.uid != uid) {
            self.lives.push(Life { uid, ..Life::default() });
        }
        let life = self.lives.last_mut().unwrap();
        let before = std::mem::replace(&mut life.value, value);
        if !passes {
            return life.stop_counting(cause, mix, now);
        }
        life.passes_since.get_or_insert(now);
        if life.counts && value != before {
            life.end_value(now);
            life.counted_values.push((value, None));
            if mix.sends("changed") {
                life.reports(now).changed_from.get_or_insert(before);
            }
        }
        self.time_is(now);
    }

    pub fn object_is_deleted(&mut self, now: Time) {
        let life = self.lives.last_mut().unwrap();
        life.is_deleted = true;
        life.stop_counting("", self.mix, now);
    }

    pub fn restart_the_for(&mut self, now: Time) {
        for life in self.lives.iter_mut().filter(|life| !life.counts) {
            life.passes_since = life.passes_since.map(|_| now);
        }
    }

    pub fn time_is(&mut self, now: Time) {
        let mix = self.mix;
        let Some(life) = self.lives.last_mut() else { return };
        let wait = if mix.has_for { FOR } else { Duration::ZERO };
        if !life.counts && life.passes_since.is_some_and(|since| since + wait <= now) {
            life.start_counting(mix, now);
        }
        if !life.is_cooling(now) {
            life.stop_waiting();
        }
    }

    /// A request has arrived. If the forwarder has heard so, it `starts_cooldown`.
    pub fn hear(&mut self, request: &Request, starts_cooldown: bool, now: Time) {
        if self.mix.reports() {
            self.check_that_it_was_true(request, now);
        }
        self.copy = request.value.map(|value| (request.uid, value));
        let life = self.lives.iter_mut().find(|life| life.uid == request.uid).unwrap();
        if request.is_deletion() {
            life.due.deleted = false;
        } else {
            life.stop_waiting();
            life.due.added &= request.change != "added";
            // A repeat of an earlier report settles no later change.
            let is_latest = request.value == life.last_counted_value();
            life.due.changed_from = request.value.filter(|_| !is_latest && life.due.changed_from.is_some());
        }
        if starts_cooldown && self.mix.has_cooldown {
            life.cooling_until = Some(now + COOLDOWN);
        }
    }

    fn check_that_it_was_true(&self, request: &Request, now: Time) {
        let life = self.lives.iter().find(|life| life.uid == request.uid).unwrap();
        assert!(self.mix.sends(&request.change), "the route does not ask for it: {request:?}");
        let cooling_until = life.cooling_until.filter(|_| !self.has_crashed);
        if request.is_deletion() {
            let is_true =
                life.causes.contains(&request.cause.as_str()) || (request.cause.is_empty() && life.is_deleted);
            assert!(is_true, "it never left for that cause: {request:?}");
            assert!(request.cause != "route-edited" || self.mix.closes_on_edit(), "an edit closes nothing here");
            assert!(life.is_deleted || cooling_until.is_none_or(|end| end <= now), "within the cooldown: {request:?}");
            return;
        }
        let held_when_due = |(value, end): &(u8, Option<Time>)| {
            let earliest_due = cooling_until.unwrap_or_default();
            Some(*value) == request.value && earliest_due <= end.unwrap_or(now)
        };
        assert!(life.counted_values.iter().any(held_when_due), "it was not so when it fell due: {request:?}");
        if request.change == "changed" && self.mix.previous {
            let is_earlier_state = life.counted_values.iter().any(|(value, _)| Some(*value) == request.was);
            assert!(is_earlier_state && request.was != request.value, "that is no change: {request:?}");
        }
    }

    /// For when the forwarder has nothing left to do.
    pub fn check_the_end(&self) {
        if self.mix.reports() { self.check_that_no_report_is_lost() } else { self.check_the_copy() }
    }

    fn check_that_no_report_is_lost(&self) {
        for life in &self.lives {
            let Reports { added, changed_from, deleted } = life.due;
            // Under `previous`, a change that was undone before it was sent is no news.
            let is_undone = self.mix.previous && changed_from == life.last_counted_value();
            assert!(!added && !deleted && (changed_from.is_none() || is_undone), "a report was lost: {life:?}");
        }
    }

    fn check_the_copy(&self) {
        match self.lives.last().filter(|life| life.counts) {
            Some(life) if self.mix.sends("changed") => assert_eq!(self.copy, Some((life.uid, life.value))),
            Some(life) => assert_eq!(self.copy.map(|(uid, _)| uid), Some(life.uid)),
            None if self.mix.sends("deleted") => assert_eq!(self.copy, None),
            None => {}
        }
    }
}
