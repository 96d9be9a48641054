//! The checkpoint's format: gzipped JSON Lines. A header comes first, then each route with its
//! objects, debts and follow-ups. It holds identities and hashes, and never a payload.
//!
//! Every later release must open what this one writes: `fixtures/` has a sample of each version.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    io::{self, BufRead, BufReader, BufWriter, Write},
    num::NonZeroU64,
};

use anyhow::{Context, bail, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};
use watchpost_event::Change;

use super::{
    Key, ObjectId, State, Unsaved, Version,
    follow_ups::FollowUp,
    ledger::Seen,
    watcher::{Phase, Trust},
};
use crate::{
    ids::{RouteId, WatchId},
    time::Time,
};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header<'a> {
    format: u32,
    cluster: Cow<'a, str>,
    /// The uid of `kube-system`, which tells a rebuilt cluster from its namesake.
    cluster_uid: Option<Cow<'a, str>>,
    /// Nothing was sent that this checkpoint doesn't know of.
    clean: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Record {
    Route(SavedRoute),
    Object(ObjectId, Version, Option<NonZeroU64>),
    /// With the times of the oldest and the latest change.
    Owed(ObjectId, Version, Change, Time, Time),
    /// With the times of the change and of the next sending.
    FollowUp(ObjectId, Time, Time),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SavedRoute {
    name: String,
    kind: String,
    plural: String,
    definition: String,
    last_resync: Time,
    /// Where its watches can resume, by namespace; `""` is the watch on all.
    positions: BTreeMap<String, Version>,
}

impl State {
    /// Encodes the checkpoint. `stopping` promises that nothing will be sent after it.
    pub fn save(&mut self, cluster_uid: Option<&str>, stopping: bool) -> Vec<u8> {
        self.unsaved = Unsaved::Nothing;
        let clean = stopping && self.watchers.iter().all(|progress| progress.trust == Trust::Whole);
        let header = Header {
            format: FORMAT,
            cluster: self.plan.cluster.as_str().into(),
            cluster_uid: cluster_uid.map(Cow::from),
            clean,
        };
        self.encode(&header).expect("writing to memory can't fail")
    }

    fn encode(&self, header: &Header) -> io::Result<Vec<u8>> {
        let mut out = BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
        serde_json::to_writer(&mut out, header)?;
        for record in self.routes.keys().flat_map(|route| self.records(route)) {
            out.write_all(b"\n")?;
            serde_json::to_writer(&mut out, &record)?;
        }
        out.into_inner()?.finish()
    }

    fn records(&self, route: RouteId) -> impl Iterator<Item = Record> {
        let (planned, state) = (&self.plan.routes[route], &self.routes[route]);
        let positions = self.watchers_of(route).filter_map(|(watch, namespace)| {
            Some((namespace.unwrap_or_default().into(), self.position(watch)?.clone()))
        });
        let saved = SavedRoute {
            name: planned.name.clone(),
            kind: planned.group_kind(),
            plural: state.plural.clone(),
            definition: planned.definition.clone(),
            last_resync: state.last_resync,
            positions: positions.collect(),
        };
        let objects = state
            .ledger
            .0
            .iter()
            .map(|(object, seen)| Record::Object(object.clone(), seen.version.clone(), seen.fingerprint));
        // In the order that they arose, so that a name's earlier holders are still deleted first.
        let mut debts: Vec<_> = self.debts(route).collect();
        debts.sort_unstable_by_key(|(_, debt)| debt.serial);
        let debts = debts.into_iter().map(|(object, debt)| {
            Record::Owed(object.clone(), debt.version.clone(), debt.change, debt.since, debt.time)
        });
        let follow_ups =
            state.follow_ups.iter().map(|(object, next)| Record::FollowUp(object.clone(), next.changed, next.due));
        [Record::Route(saved)].into_iter().chain(objects).chain(debts).chain(follow_ups)
    }

    fn watches_of(&self, route: RouteId) -> impl Iterator<Item = (WatchId, Option<&str>)> {
        let all = self.plan.watches.iter_enumerated();
        all.filter(move |(_, watch)| watch.routes.contains(&route))
            .map(|(at, watch)| (at, watch.selection.namespace.as_deref()))
    }

    /// Fills a new state from a checkpoint, and names the saved routes that no longer exist.
    pub fn restore(
        mut self,
        bytes: &[u8],
        cluster_uid: Option<&str>,
        now: Time,
    ) -> anyhow::Result<(Self, Vec<String>)> {
        let mut lines = BufReader::new(GzDecoder::new(bytes)).lines();
        let clean = self.check_header(&lines.next().context("it is empty")?.context("it is damaged")?, cluster_uid)?;

        let (mut saved_routes, mut dropped) = (BTreeMap::new(), Vec::new());
        let mut current = None;
        for line in lines {
            match (serde_json::from_str(&line.context("it is damaged")?).context("it is damaged")?, current) {
                (Record::Route(saved), _) => {
                    current =
                        self.plan.routes.position(|route| route.name == saved.name && route.group_kind() == saved.kind);
                    match current {
                        Some(route) => drop(saved_routes.insert(route, saved)),
                        None => dropped.push(saved.name),
                    }
                }
                (record, Some(route)) => self.restore_record(route, record),
                (_, None) => {}
            }
        }

        for (&route, saved) in &mut saved_routes {
            self.routes[route].plural.clone_from(&saved.plural);
            self.routes[route].last_resync = saved.last_resync.min(now);
            if saved.definition != self.plan.routes[route].definition {
                saved.positions.clear();
                self.start_over(route, now);
            }
        }
        for (progress, watch) in self.watchers.iter_mut().zip(&self.plan.watches) {
            let namespace = watch.selection.namespace.as_deref().unwrap_or_default();
            let positions: Vec<_> =
                watch.routes.iter().map(|route| saved_routes.get(route)?.positions.get(namespace)).collect();
            if let Some(Some(version)) = positions.first().filter(|first| positions.iter().all(|other| other == *first))
            {
                progress.phase = Phase::Resuming((*version).clone());
            }
            progress.trust = if clean { Trust::Whole } else { Trust::CatchingUp { to: None } };
        }
        Ok((self, dropped))
    }

    fn check_header(&self, line: &str, cluster_uid: Option<&str>) -> anyhow::Result<bool> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let Versioned { format } = serde_json::from_str(line).context("it is damaged")?;
        ensure!(format == FORMAT, "its format is {format}, from a later release; this one reads {FORMAT}");
        let header: Header = serde_json::from_str(line).context("it is damaged")?;
        ensure!(header.cluster == self.plan.cluster, "it is from the cluster {:?}", header.cluster);
        if header.cluster_uid.as_deref().zip(cluster_uid).is_some_and(|(saved, ours)| saved != ours) {
            bail!("it is from another cluster of the same name");
        }
        Ok(header.clean)
    }

    fn restore_record(&mut self, route: RouteId, record: Record) {
        let state = &mut self.routes[route];
        match record {
            Record::Object(object, version, fingerprint) => {
                state.ledger.0.insert(object, Seen { fingerprint, version, list: 0 });
            }
            Record::FollowUp(object, changed, due) => state.follow_ups.insert(object, FollowUp { changed, due }),
            Record::Owed(object, version, change, since, time) => {
                let known = state.ledger.0.get_key_value(&object).map(|(shared, _)| shared.clone());
                let (gone, key) = (known.is_none(), Key { route, object: known.unwrap_or(object) });
                let group = self.group(&key);
                self.outbox_mut(route).restore(&key, group, change, &version, (since, time));
                if gone {
                    self.outbox_mut(route).orphan(&key);
                }
            }
            Record::Route(_) => {}
        }
    }

    /// An edited route keeps its identities, so that deletions are still found, and owes them all.
    fn start_over(&mut self, route: RouteId, now: Time) {
        let watched: Vec<_> = self.watchers_of(route).map(|(_, namespace)| namespace).collect();
        let unwatched: Vec<_> = (self.routes[route].ledger.0.iter())
            .filter(|(object, _)| !watched.contains(&None) && !watched.contains(&object.namespace()))
            .map(|(object, seen)| (Key { route, object: object.clone() }, seen.version.clone()))
            .collect();
        for (key, version) in unwatched {
            self.forget(&key, &version, now);
        }
        self.routes[route].ledger.0.values_mut().for_each(|seen| seen.fingerprint = None);
        self.owe_everything(route, now);
    }
}
