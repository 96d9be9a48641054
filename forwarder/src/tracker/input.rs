//! Everything that can happen to an object's entry, and what the step function hands back.

use watchpost_event::Cause;
use watchpost_queue::Verdict;

use super::Urgency;
use crate::{
    object::Version,
    plan::{RouteEdit, Sighting},
    time::Time,
};

#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    /// A watch event or a list shows the object. `list` is the number of that watch's latest list.
    Seen { sighting: &'a Sighting, via: Via, list: u32 },
    /// The object has left its watch. A watch event has its last state, and a list has none.
    Left { how: Departure, version: &'a Version, last_state: Option<&'a Sighting>, via: Via },
    /// A group has lost its last member. `last_state` is the group as it was with that member.
    Emptied { cause: Option<Cause>, last_state: Option<&'a Sighting> },
    /// A read that the entry may have asked for. It may be older or newer than the watch.
    Read(&'a Sighting),
    /// Whether an object that has left its watch is still in the cluster.
    Exists(bool),
    /// One of the entry's clocks has run out. `has_company` says that it is in a group with other members.
    Timer { has_namesake: bool, has_company: bool },
    /// A resync or a request asks for the object's state to be sent again.
    Resend(Cause),

    /// A save has been drafted, with the entry as it is now.
    Drafted,
    /// Every drafted save has been written, or we have given up waiting for them.
    Saved,
    /// The entry has come from a checkpoint.
    Loaded { after_crash: bool },
    /// The route is not as it was when the entry was saved.
    Edited(RouteEdit),

    /// The outbox has picked this object's next message for a batch.
    Turn,
    /// What came of the message that was in flight.
    Verdict(&'a Verdict),
    /// Someone asks for a failed message to be tried now.
    Retry,
    /// Someone asks for a failed message to be dropped.
    Discard,
    /// Drop the next message, since too much is kept for a target that stays down.
    LetGo,
}

/// How we learnt of an object's state.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Via {
    Watch,
    /// A watch event that is replayed after a crash. The process that crashed may have sent it already.
    Replay,
    List {
        resend_scope: ResendScope,
        first: FirstList,
    },
}

/// Which of a mirror's objects a list sends again though they have not changed, since the target may hold something else.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ResendScope {
    Nothing,
    /// After a crash: the objects whose version has moved. One may have been sent in another state, and changed back.
    WhatMoved,
    /// After a restore.
    Everything,
    /// The target was sent what it should hold, but it may have drifted.
    Drift,
}

/// What sets a route's next list apart, when the route is new or has been edited.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct FirstList {
    /// Under `changesOnly`: the objects that were created up to this time are recorded and not sent.
    ///
    /// A list may come long after the route's start, as after a crash, so an object that was created later is sent.
    pub baseline: Option<Time>,
    /// The route's selection was edited, so a live object that the list lacks has left because of the edit.
    pub follows_edit: bool,
    /// A release that evaluated `when` differently has seen the cluster up to this version.
    ///
    /// If an object that is no newer gets another answer now, the upgrade is the cause, so that counts as an edit.
    pub evaluated_up_to: Option<u64>,
}

/// How an object left its watch.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Departure {
    /// The object's kind has been removed, or another object has its name.
    Deleted,
    /// The watch no longer shows the object. The API server reports a deletion and leaving a selector in the same way.
    Vanished,
    /// An edit has removed the object's namespace from the route, or has added or removed `groupBy`.
    Dropped,
}

/// The time, and the number for a new message.
#[derive(Clone, Copy)]
pub(crate) struct Now {
    pub time: Time,
    pub order: u64,
}

/// What a step asks of the tracker. Timers, reads and sends are not here: the table works those out from the entry.
#[derive(Clone, Copy, Default)]
pub(crate) struct Effect {
    /// The object's state, its selection or the failure of its `when` has changed.
    pub is_news: bool,
    /// If the object has just left the selection or its group: why. `None` if it has gone.
    pub cause: Option<Cause>,
    /// How soon the checkpoint needs the entry.
    pub save: Urgency,
    /// An event of this object may have overwritten that of a newer one with its name, which must be sent again.
    pub resend_namesake: bool,
}

impl<'a> Input<'a> {
    /// The object's state, if this input carries one.
    pub fn sighting(self) -> Option<&'a Sighting> {
        match self {
            Self::Seen { sighting, .. } | Self::Read(sighting) => Some(sighting),
            Self::Left { last_state, .. } | Self::Emptied { last_state, .. } => last_state,
            _ => None,
        }
    }
}

impl Via {
    pub fn first_list(self) -> FirstList {
        match self {
            Self::List { first, .. } => first,
            Self::Watch | Self::Replay => FirstList::default(),
        }
    }
}
