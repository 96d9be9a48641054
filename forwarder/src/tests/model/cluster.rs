//! An API server in miniature: objects, versions, and a history that can expire or be restored.

use std::{collections::BTreeMap, rc::Rc};

use serde_json::{Value, json};

use crate::{plan::Selection, time::Time};

/// A namespace and a name.
pub type Name = (&'static str, &'static str);

#[derive(Clone, Debug)]
pub struct Pod {
    pub name: Name,
    pub uid: u64,
    pub version: u64,
    pub created: Time,
    pub labelled: bool,
    pub a: u8,
    pub b: u8,
}

impl Pod {
    pub fn json(&self) -> Vec<u8> {
        let Self { name: (namespace, name), uid, version, a, b, .. } = self;
        let uid = crate::tests::uid_of(*uid);
        let metadata =
            format!(r#""namespace":"{namespace}","name":"{name}","uid":"{uid}","resourceVersion":"{version}""#);
        let created = self.created.timestamp().unwrap();
        format!(r#"{{"metadata":{{{metadata},"creationTimestamp":"{created}"}},"spec":{{"a":{a},"b":{b}}}}}"#)
            .into_bytes()
    }

    pub fn spec(&self, with_b: bool) -> Value {
        if with_b { json!({"a": self.a, "b": self.b}) } else { json!({"a": self.a}) }
    }

    fn is_in(&self, selection: &Selection) -> bool {
        (self.labelled || selection.labels.is_empty())
            && selection.namespace.as_ref().is_none_or(|only| only == self.name.0)
    }
}

/// All but a deletion create the object if there is none.
#[derive(Clone, Copy, Debug)]
pub enum Edit {
    SetA(u8),
    FlipB,
    FlipLabel,
    Touch,
    Delete,
}

type Pods = BTreeMap<Name, Pod>;

#[derive(Clone, Debug)]
pub struct Cluster {
    /// The cluster at each version.
    history: BTreeMap<u64, Rc<Pods>>,
    /// A watch can't start before this.
    pub oldest: u64,
    last_uid: u64,
}

impl Cluster {
    pub fn new() -> Self {
        Self { history: [(1, Rc::default())].into(), oldest: 1, last_uid: 0 }
    }

    pub fn version(&self) -> u64 {
        *self.history.keys().next_back().unwrap()
    }

    fn at(&self, version: u64) -> &Rc<Pods> {
        self.history.range(..=version).next_back().unwrap().1
    }

    pub fn pods(&self) -> &Pods {
        self.at(self.version())
    }

    pub fn edit(&mut self, name: Name, edit: Edit, now: Time) {
        let mut pods = self.pods().clone();
        let version = self.version() + 1;
        let pod = pods.entry(name).or_insert_with(|| {
            self.last_uid += 1;
            Pod { name, uid: self.last_uid, version, created: now, labelled: true, a: 0, b: 0 }
        });
        pod.version = version;
        match edit {
            Edit::SetA(a) => pod.a = a,
            Edit::FlipB => pod.b ^= 1,
            Edit::FlipLabel => pod.labelled ^= true,
            Edit::Touch => {}
            Edit::Delete => drop(pods.remove(&name)),
        }
        self.history.insert(version, pods.into());
    }

    /// Unless `is_bumped`, versions are used again, as after etcd's plain restore.
    pub fn restore(&mut self, version: u64, is_bumped: bool) {
        let far_ahead = self.version() + 100;
        self.history.split_off(&(version + 1));
        if is_bumped {
            self.history.insert(far_ahead, self.at(version).clone());
        }
        self.oldest = self.version();
    }

    pub fn list(&self, selection: &Selection, version: u64) -> Vec<Pod> {
        self.at(version).values().filter(|pod| pod.is_in(selection)).cloned().collect()
    }

    /// What a watch shows for one version: the object, and whether it is a deletion.
    pub fn event(&self, selection: &Selection, version: u64) -> Option<(Pod, bool)> {
        let (before, after) = (self.list(selection, version - 1), self.list(selection, version));
        if let Some(left) = before.into_iter().find(|pod| after.iter().all(|kept| kept.uid != pod.uid)) {
            return Some((Pod { version, ..left }, true));
        }
        after.into_iter().find(|pod| pod.version == version).map(|written| (written, false))
    }
}
