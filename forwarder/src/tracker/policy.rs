//! A route's settings, in the form that the step function uses.

use std::{fmt, time::Duration};

use watchpost_config::{History, OrderBy, Route};
use watchpost_event::{Change, Projection};

use crate::ids::RouteId;

/// The two sorts of route.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sort {
    /// The target holds a copy. Only the latest state matters, and whatever may not have arrived is sent again.
    Mirror,
    /// The target is notified of changes. Each event is saved before it is sent, and outlives its object.
    Report,
}

/// What a route's entries stand for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Objects,
    /// Objects that are never sent. Each selected one belongs to an entry of the route `groups`.
    Members {
        groups: RouteId,
    },
    /// Groups, which no watch shows. The entries of the route `members` say what becomes of them.
    Groups {
        members: RouteId,
    },
}

#[derive(Clone)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent settings")]
pub(crate) struct Policy {
    pub sort: Sort,
    pub role: Role,
    events: Vec<Change>,
    pub selected_for: Option<Duration>,
    pub keep_for: Option<Duration>,
    pub cooldown: Option<Duration>,
    pub follow_up: Vec<Duration>,
    pub follows_up_deletions: bool,
    pub changes_only: bool,
    pub sends_previous: bool,
    /// Whether `metadata.resourceVersion` is one of the fields.
    pub keeps_version: bool,
    /// Whether a payload holds fields that trigger nothing.
    pub has_extras: bool,
    /// Whether an object can leave the watch and live on.
    pub has_selector: bool,
    /// With no checkpoint, no message waits for a save.
    pub has_checkpoint: bool,
    history: History,
    has_own_condition: bool,
    is_chat: bool,
    reveals_secrets: bool,
    order_by: OrderBy,
}

// The model check hashes the text of every state, and a policy never changes.
impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Policy")
    }
}

impl Policy {
    pub fn of(route: &Route, projection: &Projection) -> Self {
        // An object's name and namespace never change, so no object leaves a selector on those.
        let can_change = |term: &str| !term.is_empty() && !term.starts_with("metadata.name");
        let has_field_selector = route.watch.field_selector.as_str().split(',').any(can_change);
        Self {
            sort: if route.reports() { Sort::Report } else { Sort::Mirror },
            role: Role::Objects,
            events: route.events.to_vec(),
            selected_for: route.selected_for.as_deref().copied(),
            keep_for: route.keep_for.as_deref().copied(),
            cooldown: route.cooldown.as_deref().copied(),
            follow_up: route.follow_up.iter().map(|period| **period).collect(),
            follows_up_deletions: route.target.follows_up_deletions,
            changes_only: route.changes_only,
            sends_previous: route.previous,
            keeps_version: projection.counts_every_version(),
            has_extras: projection.has_extras(),
            has_selector: has_field_selector || !route.watch.label_selector.as_str().is_empty(),
            has_checkpoint: true,
            history: route.target.history,
            has_own_condition: route.target.has_own_condition,
            is_chat: route.target.is_chat,
            reveals_secrets: route.reveal_secrets,
            order_by: route.order_by,
        }
    }

    /// The part of a route with `groupBy` that applies to the objects.
    pub fn for_members(&self, groups: RouteId) -> Self {
        Self {
            role: Role::Members { groups },
            events: Vec::new(),
            selected_for: None,
            cooldown: None,
            follow_up: Vec::new(),
            sends_previous: false,
            has_extras: false,
            ..self.clone()
        }
    }

    /// The part of a route with `groupBy` that applies to the groups. One ends when it has been empty for its `for`.
    pub fn for_groups(&self, members: RouteId) -> Self {
        Self { role: Role::Groups { members }, keep_for: self.selected_for, has_extras: false, ..self.clone() }
    }

    pub fn has_groups(&self) -> bool {
        matches!(self.role, Role::Groups { .. })
    }

    /// Whether entries keep what their target was told. A group's deletion takes its member from there.
    pub fn keeps_previous(&self) -> bool {
        self.sends_previous || (self.has_groups() && self.sends(Change::Deleted))
    }

    pub fn reports(&self) -> bool {
        self.sort == Sort::Report
    }

    /// A `resynced` event carries a live object, so a route that asks only for deletions is never sent one.
    pub fn sends(&self, change: Change) -> bool {
        match change {
            Change::Resynced => self.events.iter().any(|wanted| *wanted != Change::Deleted),
            _ => self.events.contains(&change),
        }
    }

    /// Whether an event waits until the checkpoint holds it.
    ///
    /// A report waits so that no crash can lose it. A mirror's birth waits because otherwise a crash could leave the
    /// target with an object that we have forgotten, and whose deletion we would never send.
    pub fn saves_first(&self, change: Change) -> bool {
        let must_be_saved = match self.sort {
            Sort::Report => change != Change::Resynced,
            Sort::Mirror => change == Change::Added && self.sends(Change::Deleted),
        };
        must_be_saved && self.has_checkpoint
    }

    /// Whether an event is still owed after its object has left. On other routes, the deletion replaces it.
    pub fn events_outlive_objects(&self) -> bool {
        self.reports() || !self.sends(Change::Deleted)
    }

    /// Whether an owed event's fields go into the checkpoint. A plain mirror reads a live object again instead.
    pub fn saves_payload(&self, can_be_read_again: bool) -> bool {
        // After a crash, a tagger must learn which value it may have written.
        let may_be_interim = self.sends_interim() && self.sends_previous;
        let is_needed = self.reports()
            || may_be_interim
            || self.has_groups()
            || (self.events_outlive_objects() && !can_be_read_again);
        is_needed && !self.reveals_secrets
    }

    /// Whether the route's events carry the states that the target may have been sent, in `data.interim`.
    pub fn sends_interim(&self) -> bool {
        self.history == History::Interim
    }

    /// Whether `told` stays at the last state that was delivered, through any that are skipped or withheld.
    ///
    /// A mirror's deletion is made from that state, so that it goes where the last delivery went.
    pub fn keeps_last_delivered(&self) -> bool {
        self.history == History::LastDelivered && !self.reports()
    }

    /// Whether due reports are kept from merging. The function may skip the later one, and a merged earlier one would
    /// be lost with it.
    pub fn keeps_reports_apart(&self) -> bool {
        self.has_own_condition && self.reports()
    }

    /// Whether other objects' events wait for one whose payload must be read again.
    pub fn keeps_order(&self) -> bool {
        self.reports() && self.shares_groups()
    }

    /// Whether the events of several objects can be in one message group.
    pub fn shares_groups(&self) -> bool {
        self.order_by != OrderBy::Object
    }

    /// Whether an object that stops passing `when` keeps what its target was told, and comes back as `changed`.
    pub fn remembers_unselected(&self) -> bool {
        self.sends_previous && self.sends(Change::Changed) && !self.sends(Change::Added) && !self.sends(Change::Deleted)
    }

    /// Whether a live object that an edit takes out of the route is sent as `deleted`.
    ///
    /// The `deleted` event closes an alert or removes an entry. In a chat it would be a false "all is well".
    pub fn closes_on_edit(&self) -> bool {
        self.sends(Change::Added) && self.sends(Change::Deleted) && !self.is_chat
    }
}
