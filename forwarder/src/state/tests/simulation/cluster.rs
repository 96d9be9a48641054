//! An API server in miniature: objects, versions, and a history that can expire.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::plan::Selection;

#[derive(Clone, Debug)]
pub struct Pod {
    pub namespace: &'static str,
    pub name: &'static str,
    pub uid: u64,
    pub version: u64,
    pub labelled: bool,
    pub a: u8,
    pub b: u8,
}

impl Pod {
    pub fn json(&self) -> Vec<u8> {
        let Self { namespace, name, uid, version, a, b, .. } = self;
        let metadata =
            format!(r#""namespace":"{namespace}","name":"{name}","uid":"{uid}","resourceVersion":"{version}""#);
        format!(r#"{{"metadata":{{{metadata}}},"spec":{{"a":{a},"b":{b}}}}}"#).into_bytes()
    }

    pub fn spec(&self, with_b: bool) -> Value {
        if with_b { json!({"a": self.a, "b": self.b}) } else { json!({"a": self.a}) }
    }

    fn is_in(&self, selection: &Selection) -> bool {
        (self.labelled || selection.labels.is_empty())
            && selection.namespace.as_ref().is_none_or(|only| only == self.namespace)
    }
}

type Pods = BTreeMap<(&'static str, &'static str), Pod>;

pub struct Cluster {
    /// The cluster at each version, from 1.
    history: Vec<Pods>,
    /// A watch can't start before this.
    pub oldest: u64,
}

impl Cluster {
    pub fn new() -> Self {
        Self { history: vec![Pods::new()], oldest: 1 }
    }

    pub fn version(&self) -> u64 {
        self.history.len() as u64
    }

    pub fn at(&self, version: u64) -> impl Iterator<Item = &Pod> {
        self.history[usize::try_from(version).unwrap() - 1].values()
    }

    /// Few names and values, so that namesakes and flips back are common.
    pub fn write(&mut self, rng: &mut fastrand::Rng) {
        let (mut pods, version) = (self.history.last().unwrap().clone(), self.version() + 1);
        let key @ (namespace, name) = rng.choice([("m", "x"), ("m", "y"), ("n", "x")]).unwrap();
        let pod = pods.entry(key).or_insert(Pod { namespace, name, uid: version, version, labelled: true, a: 0, b: 0 });
        pod.version = version;
        match rng.u8(..10) {
            0..4 => pod.a = rng.u8(..3),
            4 | 5 => pod.b ^= 1,
            6 => pod.labelled ^= true,
            7 | 8 => drop(pods.remove(&key)),
            _ => {}
        }
        self.history.push(pods);
    }

    pub fn list(&self, selection: &Selection, version: u64) -> Vec<Pod> {
        self.at(version).filter(|pod| pod.is_in(selection)).cloned().collect()
    }

    /// What a watch shows for one version: the object, and whether it is a deletion.
    pub fn event(&self, selection: &Selection, version: u64) -> Option<(Pod, bool)> {
        let (before, after) = (self.list(selection, version - 1), self.list(selection, version));
        let left = before.into_iter().find(|pod| after.iter().all(|kept| kept.uid != pod.uid));
        left.map(|pod| (Pod { version, ..pod }, true))
            .or_else(|| Some((after.into_iter().find(|pod| pod.version == version)?, false)))
    }
}
