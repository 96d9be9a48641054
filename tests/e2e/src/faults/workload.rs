//! Seeded edits to a few Nodes, and a model of what they ask for.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use watchpost_lab::{
    ec2::Instance,
    kube::{Kube, NODES},
};

use crate::support::text;

/// The last is never written to, once it is made.
pub const NAMES: [&str; 7] = ["n0", "n1", "n2", "n3", "n4", "n5", "untouched"];

/// The end state of a run, without uids, versions or instance ids.
#[derive(Debug, Default, PartialEq)]
pub struct EndState {
    /// The tags of each live Node's VM.
    pub tags: BTreeMap<String, String>,
    /// The name and team of each Node labelled `audited`, as a consumer of their events holds them.
    pub audited: Vec<(String, String)>,
}

struct Node {
    uid: String,
    team: Option<String>,
    audited: bool,
}

pub struct Workload {
    pub seed: u64,
    rng: fastrand::Rng,
    /// A name keeps its VM when it is re-created.
    pub vms: BTreeMap<&'static str, Instance>,
    nodes: BTreeMap<&'static str, Node>,
    /// Every team that a name has had; `None` for none.
    pub teams_ever: BTreeSet<(&'static str, Option<String>)>,
    /// The uids that were ever deleted, or left the audited selection.
    pub ever_left: BTreeSet<String>,
}

impl Workload {
    pub async fn start(kube: &Kube, vms: [Instance; NAMES.len()]) -> Self {
        let seed = std::env::var("WATCHPOST_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
        let (nodes, teams_ever, ever_left) = Default::default();
        let mut workload = Self {
            seed,
            rng: fastrand::Rng::with_seed(seed),
            vms: NAMES.into_iter().zip(vms).collect(),
            nodes,
            teams_ever,
            ever_left,
        };
        for name in NAMES {
            workload.create(kube, name, "first").await;
        }
        workload
    }

    pub async fn create(&mut self, kube: &Kube, name: &'static str, team: &str) {
        let node = kube.create_node(name, &self.vms[name].provider_id(), json!({"team": team, "audited": "yes"})).await;
        self.nodes
            .insert(name, Node { uid: text(&node, "/metadata/uid").into(), team: Some(team.into()), audited: true });
        self.teams_ever.insert((name, Some(team.into())));
    }

    pub async fn set_team(&mut self, kube: &Kube, name: &'static str, team: Option<&str>) {
        kube.label_node(name, json!({"team": team})).await;
        self.nodes.get_mut(name).unwrap().team = team.map(Into::into);
        self.teams_ever.insert((name, team.map(Into::into)));
    }

    pub async fn toggle_audit(&mut self, kube: &Kube, name: &'static str) {
        let node = self.nodes.get_mut(name).unwrap();
        node.audited ^= true;
        self.ever_left.insert(node.uid.clone());
        kube.label_node(name, json!({"audited": node.audited.then_some("yes")})).await;
    }

    pub async fn delete(&mut self, kube: &Kube, name: &'static str) {
        kube.delete(&format!("{NODES}/{name}")).await;
        self.ever_left.insert(self.nodes.remove(name).unwrap().uid);
    }

    pub async fn churn(&mut self, kube: &Kube, edits: usize) {
        for _ in 0..edits {
            let (name, team) = (NAMES[self.rng.usize(..NAMES.len() - 1)], self.rng.choice(["a", "b", "c"]).unwrap());
            match self.rng.u8(..10) {
                _ if !self.nodes.contains_key(name) => self.create(kube, name, team).await,
                0..5 => self.set_team(kube, name, Some(team)).await,
                5 => self.set_team(kube, name, None).await,
                6 => self.toggle_audit(kube, name).await,
                7 => self.delete(kube, name).await,
                _ => drop(kube.label_node(name, json!({"noise": team})).await),
            }
        }
    }

    /// An edit, a deletion, a re-creation and a departure from the selection.
    pub async fn one_of_each(&mut self, kube: &Kube) {
        self.set_team(kube, "n0", Some("edited")).await;
        self.delete(kube, "n1").await;
        self.delete(kube, "n2").await;
        self.create(kube, "n2", "reborn").await;
        self.toggle_audit(kube, "n3").await;
    }

    pub fn live(&self) -> impl Iterator<Item = &'static str> {
        self.nodes.keys().copied()
    }

    pub fn expected(&self) -> EndState {
        let tags = |node: &Node| node.team.as_ref().map_or("Name=vm".into(), |team| format!("Name=vm team={team}"));
        let audited = self.nodes.iter().filter(|(_, node)| node.audited);
        EndState {
            tags: self.nodes.iter().map(|(name, node)| ((*name).into(), tags(node))).collect(),
            audited: audited.map(|(name, node)| ((*name).into(), node.team.clone().unwrap_or_default())).collect(),
        }
    }
}
