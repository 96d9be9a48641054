//! `groupBy`: passes what becomes of each member on to its group, and has members read for their groups.
//!
//! A group's entry goes through the same steps as an object's. It is shown a made-up sighting, whose fingerprint is
//! the group's size, and whose fields are those of one member.

use std::{collections::BTreeSet, num::NonZeroU64};

use serde_json::json;
use watchpost_event::{Cause, GROUP, Group, Projected};

use super::{Effect, Input, Phase, Read, Role, Tracker, Updated, Via};
use crate::{
    ids::RouteId,
    object::{Key, ObjectId, Version},
    plan::{Content, Match, Placement, Sighting},
    time::Time,
};

/// How many of a group's members an event names.
const MAX_NAMES: usize = 20;

/// The members of one group.
#[derive(Clone, Debug, Default)]
pub(super) struct Members {
    passing: BTreeSet<ObjectId>,
    /// The members that stay only for their `keepFor`.
    lingering: BTreeSet<ObjectId>,
}

impl Members {
    pub fn insert(&mut self, member: &ObjectId, is_lingering: bool) {
        if is_lingering { &mut self.lingering } else { &mut self.passing }.insert(member.clone());
    }

    pub fn remove(&mut self, member: &ObjectId) {
        self.passing.remove(member);
        self.lingering.remove(member);
    }

    pub fn len(&self) -> usize {
        self.passing.len() + self.lingering.len()
    }

    fn all(&self) -> impl Iterator<Item = &ObjectId> {
        self.passing.iter().chain(&self.lingering)
    }

    /// The members whose state may stand for a group in this phase. A group is announced only with one that passes.
    fn eligible(&self, phase: Phase) -> &BTreeSet<ObjectId> {
        if self.passing.is_empty() && phase != Phase::Pending { &self.lingering } else { &self.passing }
    }
}

impl Tracker {
    /// If a step has moved an object out of a group or into one, tells that group.
    pub(super) fn regroup(&mut self, route: RouteId, updated: &Updated<Effect>, input: Input, now: Time) {
        let Role::Members { groups } = self.table(route).policy().role else { return };
        let [left, joined] = [&updated.before, &updated.after].map(|needs| Some(&needs.membership.as_ref()?.group));
        if left == joined {
            return;
        }
        let (version, via) = match input {
            Input::Seen { sighting, via, .. } => (Some(sighting.version()), via),
            Input::Left { version, via, .. } => (Some(version.clone()), via),
            _ => (input.sighting().map(Sighting::version), Via::Watch),
        };
        if let Some(object) = left.cloned() {
            let group = Key { route: groups, object };
            if self.members_of(&group).is_some() {
                self.resize(&group, version.clone(), None, via, now);
            } else {
                self.empty(&group, updated.result.cause, input.sighting(), now);
            }
        }
        if let Some(object) = joined.cloned() {
            self.resize(&Key { route: groups, object }, version, input.sighting(), via, now);
        }
    }

    fn resize(&mut self, group: &Key, version: Option<Version>, member: Option<&Sighting>, via: Via, now: Time) {
        let sighting = self.sight_group(group, version, member);
        self.apply(group, Input::Seen { sighting: &sighting, via, list: 0 }, now);
    }

    fn empty(&mut self, group: &Key, cause: Option<Cause>, last_member: Option<&Sighting>, now: Time) {
        let last_state = last_member.map(|member| self.sight_group(group, None, Some(member)));
        self.apply(group, Input::Emptied { cause, last_state: last_state.as_ref() }, now);
    }

    /// After a load: makes each route's groups agree with its members. They differ if only one of the two was kept.
    pub fn match_groups_with_members(&mut self, now: Time) {
        for route in self.routes.keys() {
            let Role::Groups { members } = self.table(route).policy().role else { continue };
            let known = self.table(route).entries().within(None).filter(|(_, seen)| seen.phase != Phase::Unselected);
            let known: BTreeSet<_> = known.map(|(group, _)| group).collect();
            let occupied: BTreeSet<_> = self.table(members).groups().keys().cloned().collect();
            for object in known.difference(&occupied).cloned() {
                self.empty(&Key { route, object }, Some(Cause::RouteEdited), None, now);
            }
            for object in occupied.difference(&known).cloned() {
                self.resize(&Key { route, object }, None, None, Via::Watch, now);
            }
        }
    }

    fn members_of(&self, group: &Key) -> Option<&Members> {
        self.table(self.plan.watcher(group.route)).groups().get(&group.object)
    }

    /// The group that an object is a member of.
    pub(super) fn group_of(&self, member: &Key) -> Option<Key> {
        let Role::Members { groups } = self.table(member.route).policy().role else { return None };
        let membership = self.table(member.route).entries().get(&member.object)?.membership()?;
        Some(Key { route: groups, object: membership.group })
    }

    pub(super) fn has_company(&self, member: &Key) -> bool {
        self.group_of(member).and_then(|group| self.members_of(&group)).is_some_and(|members| members.len() > 1)
    }

    fn eligible_members(&self, group: &Key) -> Option<&BTreeSet<ObjectId>> {
        let phase = self.table(group.route).entries().get(&group.object)?.phase();
        Some(self.members_of(group)?.eligible(phase))
    }

    /// The objects to read for a watching route: those that want it, and a member of each group that does.
    pub fn to_read<'a>(
        &'a self,
        route: RouteId,
        read: Read,
        namespace: Option<&'a str>,
    ) -> impl Iterator<Item = ObjectId> {
        let groups = Some(self.plan.sender(route)).filter(|sender| *sender != route);
        let for_groups = groups.into_iter().flat_map(move |route| {
            let wanting = self.table(route).wanting(read, namespace);
            wanting.filter_map(move |object| self.eligible_members(&Key { route, object })?.first().cloned())
        });
        self.table(route).wanting(read, namespace).chain(for_groups)
    }

    /// Turns the read of a member into one of its group, if the group wants one and the watch has seen all that it shows.
    pub(super) fn read_of_group(&self, read: &Sighting) -> Option<Sighting> {
        let member = read.key();
        let group = self.group_of(&member)?;
        let is_wanted =
            [Read::State, Read::Payload].iter().any(|&read| self.table(group.route).wants(read, &group.object));
        let is_watch_level = read.version() <= self.table(member.route).entries().get(&member.object)?.seen.version;
        let is_eligible = self.eligible_members(&group)?.contains(&member.object);
        (is_wanted && is_watch_level && is_eligible).then(|| self.sight_group(&group, None, Some(read)))
    }

    /// A group as it is now, with `member`'s fields. With no `version`, the group keeps the one that it has.
    fn sight_group(&self, group: &Key, version: Option<Version>, member: Option<&Sighting>) -> Sighting {
        let route = &self.plan.routes[group.route];
        let last_version = || Some(self.table(group.route).entries().get(&group.object)?.seen.version.clone());
        let version = version.or_else(last_version).unwrap_or_default();

        // An empty group is shown as it was with its last member.
        let (size, names) = match self.members_of(group) {
            Some(members) => (members.len(), members.all().take(MAX_NAMES).map(|id| id.name().into()).collect()),
            None => (1, Vec::from_iter(member.map(|member| member.object.identity().name.clone()))),
        };
        let mut fields = json!({});
        if let Some(member) = member {
            fields.clone_from(member.object.object());
            fields["metadata"]["resourceVersion"] = member.version().to_string().into();
            fields[GROUP] = json!(Group { key: group.object.group_key().unwrap_or_default(), size, names });
        }

        let identity = group.object.identity(&route.api_version, &route.kind, &version);
        let fingerprint = NonZeroU64::new(size as u64).unwrap_or(NonZeroU64::MIN);
        Sighting {
            route: group.route,
            object: Projected::new(identity, fingerprint, fields),
            matches: Match::Yes(Placement::default()),
            content: member.map_or(Content::Unread, |member| member.content),
            created: member.and_then(|member| member.created),
        }
    }
}
