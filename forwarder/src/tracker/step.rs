//! The whole life of one object on one route, as a pure function.
//!
//! ```text
//!              passes `when`            `for` is up, and a read agrees
//! (no entry) ────────────────▶ Pending ───────────────────────────────▶ Selected ◀─╮ changed, resynced
//!     ▲                           │                  added                │  ╰─────╯
//!     │                           ▼                                       │
//!     ╰──── nothing is ───── Unselected, Unwatched or Deleted ◀───────────╯
//!           left to do                                          deleted
//! ```
//!
//! Under `keepFor`, a pending or selected object *lingers* before it leaves. A group is one more entry, whose
//! fingerprint is its size, and which lingers while it is empty.
//!
//! Each arrow with an event's name *owes* a message, if the route sends such events. A message then goes through its
//! [stages](Stage) until a verdict settles it. While a cooldown runs, messages only *wait*, and are withdrawn if their
//! object leaves. At any other time they are *due*, and a report that is due outlives its object.
//!
//! The sections below follow that order: the object enters, changes and leaves; time passes; a message is saved,
//! sent and settled; the process restarts. [`Step::tidy`] has the rules that hold after every step.

use std::time::Duration;

use watchpost_event::{Cause, Change, News};
use watchpost_queue::Verdict;

use super::{
    Fields, Policy, Role, Urgency,
    entry::{Clocks, Countdown, Entry, FollowUp, LateSend, Lingering, Phase, Seen},
    fingerprint,
    input::{Departure, Effect, Input, Now, ResendScope, Via},
    message::{LastTry, MaybeTold, Message, Payload, Stage, TargetHas},
};
use crate::{
    object::{ObjectId, Version},
    plan::{Content, Match, Placement, RouteEdit, Sighting},
    time::Time,
};

/// How long a send that got no answer may still be under way. It is well past every sink's own timeout.
pub(crate) const LATEST_ARRIVAL: Duration = Duration::from_mins(2);

pub(crate) fn step(policy: &Policy, entry: &mut Entry, input: Input, now: Now) -> Effect {
    let mut step = Step { policy, entry, now: now.time, order: now.order, effect: Effect::default() };
    // Attach the payload first, since this may be the last time that we see the state which a message describes.
    step.attach_payload(input.sighting());
    match input {
        Input::Seen { sighting, via, list } => step.seen(sighting, via, list),
        Input::Left { how, version, via, .. } => step.left_the_watch(how, version, via),
        Input::Emptied { cause, .. } => step.emptied(cause),
        Input::Read(sighting) => step.read(sighting),
        Input::Exists(exists) => step.verify(exists),
        Input::Timer { has_namesake, has_company } => step.timer(has_namesake, has_company),
        Input::Resend(cause) => step.resend(cause),
        Input::Drafted => step.advance(Stage::Unsaved, Stage::Saving),
        Input::Saved => step.advance(Stage::Saving, Stage::Ready),
        Input::Turn => step.turn(),
        Input::Verdict(verdict) => step.verdict(verdict),
        Input::Retry => step.retry(),
        Input::Discard => step.discard(),
        Input::LetGo => step.let_go(),
        Input::Loaded { after_crash } => step.loaded(after_crash),
        Input::Edited(edit) => step.edited(edit),
    }
    step.tidy(input.sighting());
    step.effect
}

struct Step<'a> {
    policy: &'a Policy,
    entry: &'a mut Entry,
    now: Time,
    /// The number to give a new message.
    order: u64,
    effect: Effect,
}

impl Step<'_> {
    // ---- The object enters and changes ----

    fn seen(&mut self, sighting: &Sighting, via: Via, list: u32) {
        self.verify(true);
        let before = self.entry.seen.clone();
        self.entry.seen.version = sighting.version();
        self.entry.seen.list = list;
        self.set_when_failure(sighting.matches.failure());
        let first_list = via.first_list();
        let is_evaluated_anew =
            first_list.evaluated_up_to.is_some_and(|seen| sighting.version() <= Version::Number(seen));
        let cause = if first_list.follows_edit || is_evaluated_anew { Cause::RouteEdited } else { Cause::Unselected };
        let was_passing = matches!(before.phase, Phase::Pending | Phase::Selected);
        match sighting.matches {
            Match::Yes(_) => self.set_lingering(None),
            Match::AsBefore(_) | Match::Failed(_) if was_passing => {}
            Match::No if was_passing && self.policy.keep_for.is_some() => self.linger(Some(cause)),
            _ => return self.leave(Phase::Unselected, Some(cause), via),
        }
        if let Some(placement) = sighting.matches.placement() {
            self.place(placement, cause, via);
        }

        self.entry.seen.fingerprint = Some(fingerprint::of(self.policy, &sighting.object));
        let is_created_by = |time| sighting.created.is_none_or(|created| created <= time);
        let is_in_baseline =
            first_list.baseline.is_some_and(is_created_by) || (is_evaluated_anew && self.policy.changes_only);
        match self.entry.phase() {
            Phase::Selected if is_in_baseline && self.policy.has_groups() => self.withhold(),
            Phase::Selected => self.compare(&before, sighting, via),
            // Even a new version alone is saved, since it is what the confirming read is compared with.
            Phase::Pending => self.request_save(Urgency::Changes),
            _ if self.entry.clocks().not_before.is_some() => self.begin_pending(),
            _ if is_in_baseline => {
                self.set_phase(Phase::Selected);
                self.withhold();
            }
            _ if self.policy.selected_for.is_some() => self.begin_pending(),
            _ => self.announce(via),
        }
        self.attach_payload(Some(sighting));
        self.allow_for_a_predecessor(via);
    }

    /// Applies `at` and `groupBy`. If that takes the object out of the selection or its group, `cause` says why.
    fn place(&mut self, placement: &Placement, cause: Cause, via: Via) {
        let not_before = placement.not_before.filter(|time| *time > self.now);
        if not_before.is_some() && self.entry.is_selected() {
            self.leave(Phase::Unselected, Some(cause), via);
        }
        if not_before != self.entry.clocks().not_before {
            self.effect.is_news = true;
            self.set_clocks(Urgency::Changes, |clocks| {
                clocks.not_before = not_before;
                clocks.pending = clocks.pending.map(|pending| Countdown::Running(pending.started()));
            });
        }
        self.effect.cause = Some(cause);
        self.set_group(placement.group.as_ref());
    }

    fn begin_pending(&mut self) {
        self.set_phase(Phase::Pending);
        let pending = Countdown::Running(self.now);
        self.set_clocks(Urgency::Soon, |clocks| clocks.pending = Some(pending));
        self.effect.is_news = true;
    }

    /// Marks the object as selected, and owes the event that says so.
    fn announce(&mut self, via: Via) {
        self.set_phase(Phase::Selected);
        if self.policy.remembers_unselected() && self.entry.told.is_some() {
            // If the object's fields are as they were, `tidy` withdraws this message.
            self.changed(News::CHANGED, TargetHas::LastTold);
        } else if via == Via::Watch || self.entry.is_cooling() {
            self.changed(News::ADDED, TargetHas::Nothing);
        } else {
            // A list can't tell a new object from one that we once sent and have lost track of.
            self.changed(News::ADDED, TargetHas::Unknown);
        }
    }

    /// Compares an object that is still selected with its last state, and owes an event if they differ.
    fn compare(&mut self, before: &Seen, sighting: &Sighting, via: Via) {
        let Some(stored) = before.fingerprint else {
            // The route was edited, so there is nothing to compare with. The edit has owed all that it should.
            return self.withhold();
        };
        if fingerprint::is_same_state(self.policy, stored, &sighting.object) {
            self.refresh_extras(sighting, via);
        } else if fingerprint::has_new_request(self.policy, stored, &sighting.object) {
            self.withhold();
            self.resend(Cause::Requested);
        } else if via == Via::Watch {
            self.changed(News::CHANGED, TargetHas::LastTold);
        } else {
            self.changed(News::CHANGED, TargetHas::Unknown);
        }
        self.resend_if_in_doubt(before, via);
    }

    fn changed(&mut self, news: News, target_has: TargetHas) {
        self.effect.is_news = true;
        if self.policy.sends(news.change) {
            self.owe(news, target_has);
        } else {
            self.withhold();
        }
        let follow_up = FollowUp::next(self.now, &self.policy.follow_up, self.now);
        self.set_clocks(Urgency::Changes, |clocks| clocks.follow_up = follow_up);
    }

    /// Records a new state without owing an event for it. A message that is still owed must carry that state.
    fn withhold(&mut self) {
        self.request_save(Urgency::Changes);
        let version = self.entry.seen.version.clone();
        if let Some(message) = self.entry.current_message() {
            message.version = version;
            message.payload = None;
        }
    }

    /// Resends a listed object if the list's [`ResendScope`] covers it. Only a mirror does, since a report of no change
    /// would be false. A change that is owed absorbs the resend.
    fn resend_if_in_doubt(&mut self, before: &Seen, via: Via) {
        let (Via::List { resend_scope, .. }, false) = (via, self.policy.reports()) else { return };
        match resend_scope {
            ResendScope::Nothing => {}
            ResendScope::WhatMoved if before.version == self.entry.seen.version => {}
            ResendScope::WhatMoved | ResendScope::Everything => self.resend(Cause::Recovery),
            ResendScope::Drift => self.resend(Cause::Resync),
        }
    }

    /// Refreshes the fields that are carried only for a hook's templates, and trigger no event.
    ///
    /// Doing so at every watch event would write a busy field to the checkpoint all day. It matters after a list, since
    /// an edited template may read more, and where a message has failed, since one of these may be what it lacks.
    fn refresh_extras(&mut self, sighting: &Sighting, via: Via) {
        if !self.policy.has_extras {
            return;
        }
        let is_listed = matches!(via, Via::List { .. });
        if self.entry.owed.is_empty() && is_listed && !self.is_told_held() {
            self.set_told(self.fields_of(sighting));
        }
        let is_worth_it = |message: &&mut Message| !message.is_in_flight() && (is_listed || message.has_failed());
        if let Some(message) = self.entry.current_message().filter(is_worth_it) {
            message.payload = None;
        }
    }

    fn resend(&mut self, cause: Cause) {
        // The target must hear of the object's leaving before anything else.
        let owes_its_leaving = self.entry.owed.last().is_some_and(Message::is_deletion);
        if self.entry.is_selected() && self.policy.sends(Change::Resynced) && !owes_its_leaving {
            self.effect.is_news = true;
            self.owe(News::resynced(cause), TargetHas::Unknown);
        }
    }

    // ---- The object leaves ----

    /// Starts the `keepFor`, unless it is running.
    fn linger(&mut self, cause: Option<Cause>) {
        let lingering = Lingering { countdown: Countdown::Running(self.now), cause };
        self.set_lingering(self.entry.clocks().lingering.or(Some(lingering)));
    }

    fn emptied(&mut self, cause: Option<Cause>) {
        match self.entry.phase() {
            Phase::Selected if self.policy.keep_for.is_some() => self.linger(cause),
            Phase::Selected | Phase::Pending => self.leave(Phase::Unselected, cause, Via::Watch),
            _ => {}
        }
    }

    fn left_the_watch(&mut self, how: Departure, version: &Version, via: Via) {
        self.entry.seen.version = version.clone();
        let cause_if_alive = match how {
            Departure::Deleted => None,
            Departure::Dropped => return self.dropped(),
            Departure::Vanished if via.first_list().follows_edit => Some(Cause::RouteEdited),
            Departure::Vanished => self.policy.has_selector.then_some(Cause::Unselected),
        };
        let Some(cause) = cause_if_alive else {
            self.leave(Phase::Deleted, None, via);
            return self.verify(false);
        };
        let was_selected = self.entry.is_selected();
        // No read checks on a group's member, so one that has left a selector counts as gone.
        self.effect.cause = Some(cause).filter(|cause| *cause == Cause::RouteEdited);
        self.stop_selecting(Phase::Unwatched);
        if was_selected && let Some(message) = self.owe_leaving(Some(cause), via) {
            message.stage = Stage::Unverified;
        }
    }

    /// Handles an edit after which no list would show the object. We may have lost the right to read it, so it is
    /// assumed to exist.
    fn dropped(&mut self) {
        self.verify(true);
        if self.entry.phase().is_watched() {
            self.leave(Phase::Unwatched, Some(Cause::RouteEdited), Via::Watch);
        }
    }

    /// Takes the object out of the selection. With no `cause`, the object was really deleted.
    fn leave(&mut self, phase: Phase, cause: Option<Cause>, via: Via) {
        let was_selected = self.entry.is_selected();
        self.effect.cause = cause;
        self.stop_selecting(phase);
        let is_silent = cause == Some(Cause::RouteEdited) && !self.policy.closes_on_edit();
        if was_selected && !is_silent {
            self.owe_leaving(cause, via);
        }
    }

    fn stop_selecting(&mut self, phase: Phase) {
        self.effect.is_news |= self.entry.is_selected();
        self.set_phase(phase);
        self.set_clocks(Urgency::Changes, |clocks| {
            *clocks = Clocks { cooldown: clocks.cooldown, late_send: clocks.late_send, ..Clocks::NONE };
        });
        self.set_group(None);
    }

    /// Owes a `deleted` event and returns its message, if the route sends deletions.
    fn owe_leaving(&mut self, cause: Option<Cause>, via: Via) -> Option<&mut Message> {
        if !self.policy.sends(Change::Deleted) {
            return None;
        }
        self.owe(News { change: Change::Deleted, cause }, TargetHas::LastTold);
        self.allow_for_a_predecessor(via);
        if self.policy.follows_up_deletions {
            let follow_up = FollowUp::next(self.now, &self.policy.follow_up, self.now);
            self.set_clocks(Urgency::Changes, |clocks| clocks.follow_up = follow_up);
        }
        self.entry.owed.last_mut()
    }

    /// Learns whether an object that has left its watch is still in the cluster.
    fn verify(&mut self, exists: bool) {
        if !exists && self.entry.phase() == Phase::Unwatched {
            self.set_phase(Phase::Deleted);
        }
        let is_cooling = self.entry.is_cooling();
        let Some(leaving) = self.entry.owed.last_mut().filter(|message| message.is_deletion()) else { return };
        let is_unverified = leaving.stage == Stage::Unverified;
        // A `deleted` event that is unverified or waits for a cooldown can still be corrected to a true deletion.
        if !exists && (is_unverified || is_cooling) {
            leaving.news = News::DELETED;
        }
        if !is_unverified {
            return;
        }
        if leaving.news.cause == Some(Cause::RouteEdited) && !self.policy.closes_on_edit() {
            self.entry.owed.withdraw(|message| message.stage == Stage::Unverified);
        } else {
            self.advance(Stage::Unverified, self.first_stage(Change::Deleted));
        }
        self.request_save(Urgency::Changes);
    }

    // ---- Time passes ----

    fn timer(&mut self, has_namesake: bool, has_company: bool) {
        let clocks @ Clocks { pending, lingering, cooldown, follow_up, late_send, .. } = self.entry.clocks().clone();
        let now = self.now;
        let has_come = |time: Option<Time>| time.is_some_and(|time| time <= now);

        if let Some(pending) = pending.filter(|_| has_come(clocks.end_of_pending(self.policy))) {
            self.entry.set_clocks(|clocks| clocks.pending = Some(Countdown::Up(pending.started())));
        }
        if let Some(cooldown) = cooldown.filter(|cooldown| has_come(cooldown.end(self.policy.cooldown))) {
            self.entry.set_clocks(|clocks| clocks.cooldown = Some(Countdown::Up(cooldown.started())));
        }
        if let Some(FollowUp { changed, .. }) = follow_up.filter(|follow_up| follow_up.due <= now) {
            self.follow_up(changed);
        }
        if let Some(LateSend { is_outdated, .. }) = late_send.filter(|late_send| late_send.until <= now) {
            self.set_clocks(Urgency::Changes, |clocks| clocks.late_send = None);
            if has_namesake {
                self.effect.resend_namesake = true;
            } else if is_outdated {
                self.undo_a_late_send();
            }
        }
        if let Some(lingering) = lingering.filter(|_| has_come(clocks.end_of_lingering(self.policy))) {
            self.end_lingering(lingering, has_company);
        }
    }

    /// The watch may be down, so a read must confirm an all-clear. In a group, that is the last member's.
    fn end_lingering(&mut self, Lingering { countdown, cause }: Lingering, has_company: bool) {
        let needs_a_read = match self.policy.role {
            Role::Objects => true,
            Role::Members { .. } => !has_company,
            Role::Groups { .. } => false,
        };
        if needs_a_read {
            let countdown = Countdown::Up(countdown.started());
            self.entry.set_clocks(|clocks| clocks.lingering = Some(Lingering { countdown, cause }));
        } else {
            self.leave(Phase::Unselected, cause, Via::Watch);
        }
    }

    fn follow_up(&mut self, changed: Time) {
        let is_selected = self.entry.is_selected();
        let next = FollowUp::next(changed, &self.policy.follow_up, self.now).filter(|_| is_selected);
        self.set_clocks(Urgency::Changes, |clocks| clocks.follow_up = next);
        if is_selected {
            self.resend(Cause::FollowUp);
        } else if self.policy.follows_up_deletions {
            self.owe(News { change: Change::Deleted, cause: Some(Cause::FollowUp) }, TargetHas::Unknown);
        }
    }

    /// An old event may have arrived after a newer one, so the target is told the latest again.
    fn undo_a_late_send(&mut self) {
        if self.entry.is_selected() {
            self.resend(Cause::Recovery);
        } else if self.policy.sends(Change::Deleted) && self.entry.owed.is_empty() {
            let cause = (self.entry.phase() != Phase::Deleted).then_some(Cause::Unselected);
            self.owe(News { change: Change::Deleted, cause }, TargetHas::Unknown);
        }
    }

    /// Applies a read, which confirms a countdown or fills a payload. As a rule only the watch changes what was seen.
    fn read(&mut self, sighting: &Sighting) {
        let seen = self.entry.seen.clone();
        let version = sighting.version();
        // The one exception: new defaults or a new conversion change an object with no write, and so with no watch event.
        let has_changed_unseen = self.entry.is_selected() && version == seen.version && !self.shows_its_state(sighting);
        if has_changed_unseen {
            self.seen(sighting, Via::Watch, seen.list);
        }

        let lingering = self.entry.clocks().lingering;
        let is_watch_level = version <= seen.version && (sighting.matches != Match::No || lingering.is_some());
        if let Some(Lingering { cause, .. }) = lingering.filter(|it| is_watch_level && it.countdown.is_up()) {
            return self.leave(Phase::Unselected, cause, Via::Watch);
        }
        let has_waited = is_watch_level && self.entry.clocks().has_waited();
        if has_waited && self.entry.when_failure().is_some() {
            // `when` fails on the object, so its `for` starts again.
            self.begin_pending();
        } else if has_waited {
            self.set_clocks(Urgency::Changes, |clocks| (clocks.pending, clocks.not_before) = (None, None));
            self.announce(Via::Watch);
        }
        if is_watch_level && self.entry.clocks().cooldown.is_some_and(Countdown::is_up) {
            self.end_cooldown();
        }
    }

    /// Ends the cooldown, so that the messages which waited for it fall due.
    fn end_cooldown(&mut self) {
        self.set_clocks(Urgency::Changes, |clocks| clocks.cooldown = None);
        for place in 0..self.entry.owed.len() {
            let first_stage = self.first_stage(self.entry.owed[place].news.change);
            let message = &mut self.entry.owed[place];
            // A message is not late during a cooldown, so its age counts from here.
            message.since = self.now;
            // The checkpoint has the report as waiting, so after a crash it could be withdrawn. Save it again first.
            if self.policy.reports() {
                message.stage = message.stage.min(first_stage);
            }
        }
    }

    // ---- A message is saved, sent and settled ----

    fn owe(&mut self, news: News, target_has: TargetHas) {
        self.request_save(Urgency::Changes);
        self.entry.owed.push(Message {
            news,
            version: self.entry.seen.version.clone(),
            since: self.now,
            time: self.now,
            order: self.order,
            stage: self.first_stage(news.change),
            last_try: LastTry::None,
            target_has,
            waits_for_namesake: false,
            payload: None,
            maybe_told: MaybeTold::default(),
        });
        if news.change != Change::Resynced {
            self.entry.set_clocks(|clocks| clocks.late_send.iter_mut().for_each(|late| late.is_outdated = true));
        }
    }

    fn first_stage(&self, change: Change) -> Stage {
        if self.policy.saves_first(change) { Stage::Unsaved } else { Stage::Ready }
    }

    fn advance(&mut self, from: Stage, to: Stage) {
        for message in self.entry.owed.iter_mut().filter(|message| message.stage == from) {
            message.stage = to;
        }
    }

    fn turn(&mut self) {
        let stage = if self.entry.lacks_payload() { Stage::AwaitsPayload } else { Stage::InFlight };
        if let Some(message) = self.entry.owed.first_mut() {
            message.stage = stage;
        }
    }

    fn verdict(&mut self, verdict: &Verdict) {
        let Some(message) = self.entry.owed.first_mut().filter(|message| message.is_in_flight()) else { return };
        message.stage = Stage::Ready;
        let is_moot_deletion =
            message.is_deletion() && message.target_has == TargetHas::Nothing && self.policy.keeps_last_delivered();
        match verdict {
            Verdict::Delivered => {
                // A mirror's failed event was deferred, so it may have overwritten a newer object with the same name.
                self.effect.resend_namesake = message.has_failed() && !message.is_deletion() && !self.policy.reports();
                self.entry.seen.is_delivered = self.policy.keeps_last_delivered() && !message.is_deletion();
                self.settle();
                if self.policy.cooldown.is_some() {
                    let cooldown = Countdown::Running(self.now);
                    self.set_clocks(Urgency::Soon, |clocks| clocks.cooldown = Some(cooldown));
                }
            }
            Verdict::Skipped | Verdict::Rejected(_) => self.settle_undelivered(),
            // The target never got the object, and retrying would hold up the next object with this name.
            Verdict::MessageFailed(_) if is_moot_deletion => self.settle_undelivered(),
            Verdict::MessageFailed(_) => {
                // `status` and `dlq` learn of a failing event from the checkpoint.
                let urgency = if message.has_failed() { Urgency::Changes } else { Urgency::Soon };
                message.last_try = LastTry::MessageFailed;
                // No earlier state can have reached the target and this one failed, so the target has nothing.
                if self.policy.keeps_last_delivered() && self.entry.told.is_none() && message.maybe_told.is_empty() {
                    message.target_has = TargetHas::Nothing;
                }
                self.request_save(urgency);
            }
            Verdict::TargetDown { .. } => {
                message.last_try = LastTry::TargetDown;
                self.may_have_arrived(0);
                self.request_save(Urgency::Changes);
            }
        }
    }

    /// Removes the first message, which is no longer owed, and updates `told`.
    fn settle(&mut self) {
        let Some(message) = self.entry.owed.pop_first() else { return };
        // Until this is saved, a crash repeats the event. People notice a repeated report, so save that sooner.
        self.request_save(if self.policy.reports() { Urgency::Soon } else { Urgency::Changes });
        // On a route without `added`, an object may be back already. Its next change needs something to compare with.
        let is_back_in_silence = self.entry.is_selected() && !self.policy.sends(Change::Added);
        if !(message.is_deletion() && is_back_in_silence) {
            self.entry.told = message.fields(self.policy);
        }
    }

    fn settle_undelivered(&mut self) {
        let is_deletion = self.entry.owed.first().is_some_and(Message::is_deletion);
        let last_delivered = self.entry.told.clone().filter(|_| self.policy.keeps_last_delivered() && !is_deletion);
        self.entry.seen.is_delivered &= !is_deletion;
        self.settle();
        if last_delivered.is_some() {
            self.entry.told = last_delivered;
        }
    }

    /// Notes that the target may or may not have got the message at this place.
    fn may_have_arrived(&mut self, place: usize) {
        let is_outdated = self.entry.owed[place + 1..].iter().any(|later| !later.is_resend());
        let told = self.entry.told_fingerprint();
        let message = &mut self.entry.owed[place];
        message.target_has = TargetHas::Unknown;
        let is_another_state = |fields: &Fields| fields.fingerprint.is_some() && fields.fingerprint != told;
        if let Some(fields) = message.fields(self.policy).filter(is_another_state) {
            message.maybe_told.push(fields);
        }
        if !self.policy.reports() {
            let until = self.now + LATEST_ARRIVAL;
            self.entry.set_clocks(|clocks| {
                let was_outdated = clocks.late_send.is_some_and(|earlier| earlier.is_outdated);
                clocks.late_send = Some(LateSend { until, is_outdated: is_outdated || was_outdated });
            });
        }
    }

    fn retry(&mut self) {
        if let Some(message) = self.entry.owed.first_mut().filter(|message| message.has_failed()) {
            message.last_try = LastTry::None;
            self.request_save(Urgency::Changes);
        }
    }

    fn discard(&mut self) {
        if self.entry.due().is_some_and(|message| message.last_try != LastTry::None && !message.is_in_flight()) {
            self.settle_undelivered();
        }
    }

    fn let_go(&mut self) {
        self.request_save(Urgency::Changes);
        let Some(message) = self.entry.owed.pop_first() else { return };
        // A target that never heard of the object need not hear of its leaving.
        if message.target_has == TargetHas::Nothing {
            self.entry.owed.withdraw(|_| true);
        }
    }

    // ---- The process restarts ----

    fn loaded(&mut self, after_crash: bool) {
        let policy = self.policy;
        // The route may have sent other events when these were saved, or been a mirror.
        let is_false_report = |message: &Message| {
            let is_asked_for = matches!(message.news.cause, Some(Cause::Resync | Cause::FollowUp | Cause::Requested));
            policy.reports() && message.is_resend() && !is_asked_for
        };
        self.entry.owed.withdraw(|message| !policy.sends(message.news.change) || is_false_report(message));

        // A clock that was saved by a machine whose time was ahead must not run for longer than its length.
        let now = self.now;
        self.entry.set_clocks(|clocks| {
            for countdown in clocks.countdowns() {
                *countdown = Countdown::Running(countdown.started().min(now));
            }
            // An empty group waits afresh, so that the watch can show the members that it gained while we were down.
            if let Some(lingering) = clocks.lingering.as_mut().filter(|_| policy.has_groups()) {
                lingering.countdown = Countdown::Running(now);
            }
        });

        // The restart may have fixed whatever made the message fail.
        self.retry();
        // A report that waited can't have been sent, since it is saved again when it falls due.
        let has_only_waited = policy.reports() && self.entry.is_cooling();
        if after_crash && !has_only_waited {
            (0..self.entry.owed.len()).for_each(|place| self.may_have_arrived(place));
        }
    }

    /// Marks a replayed event as possibly sent by the process that crashed. Only a mirror needs this, since a report is
    /// saved before it is sent.
    fn allow_for_a_predecessor(&mut self, via: Via) {
        let has_new_message = self.entry.owed.last().is_some_and(|message| message.order == self.order);
        if via == Via::Replay && has_new_message && !self.policy.reports() {
            self.may_have_arrived(self.entry.owed.len() - 1);
        }
    }

    /// Applies an edit of the route. The entry is kept, so that a deletion is still found. A mirror is sent the object
    /// again.
    fn edited(&mut self, edit: RouteEdit) {
        self.request_save(Urgency::Changes);
        let reports = self.policy.reports();
        if edit.of_fields {
            for payload in self.entry.owed.iter_mut().filter_map(|message| message.payload.as_mut()) {
                payload.fingerprint = None;
            }
            // A report that is owed still says what the state was before.
            let is_still_needed = reports && !self.entry.owed.is_empty();
            if let Some(told) = self.entry.told.as_mut().filter(|_| !is_still_needed) {
                told.fingerprint = None;
            }
        }
        // A group's fingerprint is its size, which no edit changes.
        if (edit.of_fields || !reports) && !self.policy.has_groups() {
            self.entry.seen.fingerprint = None;
        }
        // The `for` starts again, since its time so far was spent under another selection.
        if edit.of_selection && self.entry.phase() == Phase::Pending {
            self.begin_pending();
        }
        if !reports {
            self.entry.shed_payload(self.policy);
            self.resend(Cause::RouteEdited);
        }
    }

    // ---- What holds after every step ----

    fn tidy(&mut self, sighting: Option<&Sighting>) {
        self.withdraw_what_is_no_longer_true();
        self.end_a_cooldown_that_holds_nothing();
        let are_due = !self.entry.is_cooling();
        if self.entry.owed.merge(self.policy, are_due) {
            self.request_save(Urgency::Changes);
        }
        self.attach_payload(sighting);
        self.withdraw_a_change_that_was_undone();
        self.end_a_cooldown_that_holds_nothing();
        self.keep_told_current(sighting);
        if !self.entry.phase().is_watched() {
            self.set_when_failure(None);
        }
    }

    fn withdraw_what_is_no_longer_true(&mut self) {
        let is_selected = self.entry.is_selected();
        let is_cooling = self.entry.is_cooling();
        let announces_returns = self.policy.sends(Change::Added);
        let mut is_unannounced = false;
        let has_withdrawn = self.entry.owed.withdraw(|message| match message.news.change {
            Change::Resynced => !is_selected,
            Change::Added | Change::Changed => {
                let is_withdrawn = is_cooling && !is_selected;
                is_unannounced |= is_withdrawn && message.target_has == TargetHas::Nothing;
                is_withdrawn
            }
            Change::Deleted => is_unannounced || (is_cooling && is_selected && !announces_returns),
        });
        if has_withdrawn {
            self.request_save(Urgency::Changes);
        }
    }

    /// Ends a cooldown at once if the object was deleted, and when its time is up unless a read must come first. Only a
    /// report of a live object needs that read.
    fn end_a_cooldown_that_holds_nothing(&mut self) {
        let Some(cooldown) = self.entry.clocks().cooldown else { return };
        let needs_a_read = self.policy.reports() && self.entry.current_message().is_some();
        if self.entry.phase() == Phase::Deleted || (cooldown.is_up() && !needs_a_read) {
            self.end_cooldown();
        }
    }

    fn withdraw_a_change_that_was_undone(&mut self) {
        let [message] = &self.entry.owed[..] else { return };
        // Where `told` is the last delivery, a skipped state may lie between, and then the return is a change.
        let is_as_told =
            self.entry.is_selected() && self.entry.is_told_current() && !self.policy.keeps_last_delivered();
        // A mirror sends the change unless the target surely has this state. A report is sent only if it can name
        // another state that the target may have heard of.
        let is_target_level = if self.policy.reports() {
            message.maybe_told.is_empty()
        } else {
            message.target_has == TargetHas::LastTold
        };
        if message.news == News::CHANGED && is_as_told && is_target_level && self.entry.owed.withdraw(|_| true) {
            self.request_save(Urgency::Changes);
        }
    }

    /// While nothing is owed, `told` is the object's present state. So a state that the route withholds counts as told.
    fn keep_told_current(&mut self, sighting: Option<&Sighting>) {
        if !self.policy.keeps_previous() {
            return self.set_told(None);
        }
        // A state from before an edit of `fields` serves only a deletion.
        if self.entry.told_fingerprint().is_none() && !self.policy.sends(Change::Deleted) {
            self.set_told(None);
        }
        if !self.entry.owed.is_empty() {
            return;
        }
        match self.entry.phase() {
            Phase::Selected => {
                let is_behind = !self.entry.is_told_current() && !self.is_told_held();
                if let Some(sighting) = sighting.filter(|sighting| is_behind && self.shows_its_state(sighting)) {
                    self.set_told(self.fields_of(sighting));
                }
            }
            Phase::Pending | Phase::Unselected if self.policy.remembers_unselected() => {}
            _ => self.set_told(None),
        }
    }

    // ---- Small helpers ----

    /// Whether `told` is an earlier state that must stay, because it is the last that was delivered.
    fn is_told_held(&self) -> bool {
        self.policy.keeps_last_delivered() && self.entry.told.is_some() && !self.entry.is_told_current()
    }

    fn shows_its_state(&self, sighting: &Sighting) -> bool {
        sighting.content != Content::Unread && self.entry.is_in_state_of(self.policy, sighting)
    }

    /// Gives the current message its payload, if it lacks one and `sighting` shows the state that it tells of.
    fn attach_payload(&mut self, sighting: Option<&Sighting>) {
        let lacks_one = self.entry.current_message().is_some_and(|message| message.payload.is_none());
        let Some(sighting) = sighting.filter(|sighting| lacks_one && self.shows_its_state(sighting)) else { return };
        let fingerprint = self.entry.seen.fingerprint;
        if let Some(message) = self.entry.current_message() {
            let readable = (sighting.content == Content::Whole).then_some(&sighting.object);
            let json = readable.and_then(|object| object.to_data(&message.version.to_string()));
            message.payload = Some(Payload { fingerprint, json }.into());
        }
    }

    fn fields_of(&self, sighting: &Sighting) -> Option<Fields> {
        let fingerprint = self
            .entry
            .seen
            .fingerprint
            .filter(|_| self.policy.keeps_previous() && sighting.content == Content::Whole)?;
        Fields::new(sighting.object.object().clone(), Some(fingerprint), self.policy)
    }

    fn set_told(&mut self, told: Option<Fields>) {
        if told != self.entry.told {
            self.entry.told = told;
            self.request_save(Urgency::Changes);
        }
    }

    fn set_when_failure(&mut self, reason: Option<&str>) {
        if reason != self.entry.when_failure() {
            self.entry.set_when_failure(reason.map(Into::into));
            self.effect.is_news = true;
            self.request_save(Urgency::Changes);
        }
    }

    fn set_group(&mut self, group: Option<&ObjectId>) {
        if group != self.entry.group() {
            self.entry.set_group(group.cloned());
            self.effect.is_news = true;
            self.request_save(Urgency::Changes);
        }
    }

    fn set_phase(&mut self, phase: Phase) {
        // Most objects that a `when` leaves out have no entry before or after, and must cost no save.
        let is_kept = !self.entry.is_empty() || matches!(phase, Phase::Pending | Phase::Selected);
        if phase != self.entry.phase() && is_kept {
            self.request_save(Urgency::Changes);
        }
        self.entry.seen.phase = phase;
    }

    fn set_clocks(&mut self, urgency: Urgency, change: impl FnOnce(&mut Clocks)) {
        if self.entry.set_clocks(change) {
            self.request_save(urgency);
        }
    }

    fn set_lingering(&mut self, lingering: Option<Lingering>) {
        self.effect.is_news |= lingering != self.entry.clocks().lingering;
        self.set_clocks(Urgency::Changes, |clocks| clocks.lingering = lingering);
    }

    fn request_save(&mut self, urgency: Urgency) {
        self.effect.save = self.effect.save.max(urgency);
    }
}
