//! Which cluster a checkpoint is of.
//!
//! With another cluster's checkpoint, a forwarder would report all of that cluster's objects deleted.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Origin {
    /// The cluster's name in the configuration. A user may change it, or give two clusters one name.
    pub cluster: String,
    /// The uid of `kube-system`, if we may read it. A cluster that is rebuilt under the same name gets a new one.
    pub cluster_uid: Option<String>,
    /// A hash of the API server's address. Only a checkpoint in a file has it, since Secrets lie in their cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
}

impl Origin {
    /// Whether a checkpoint with this origin is of the cluster that we are connected to.
    pub fn is_same_cluster(&self, ours: &Self) -> bool {
        if let (Some(saved), Some(ours)) = (&self.cluster_uid, &ours.cluster_uid) {
            return saved == ours;
        }
        match (&self.server, &ours.server) {
            (_, None) => true,
            (Some(saved), Some(ours)) => saved == ours,
            // An earlier release saved no server. If it could read the uid and we can't, assume another cluster.
            (None, Some(_)) => self.cluster_uid.is_none() && self.cluster == ours.cluster,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From `NAME UID SERVER`, with `-` for what is unknown.
    fn origin(text: &str) -> Origin {
        let mut parts = text.split(' ').map(|part| (part != "-").then(|| part.to_owned()));
        let mut next = || parts.next().unwrap();
        Origin { cluster: next().unwrap(), cluster_uid: next(), server: next() }
    }

    #[test]
    fn the_uid_decides_and_then_the_server_and_only_then_the_name() {
        for (case, saved, ours, expected) in [
            ("renamed, and reached through a tunnel", "a 1 x", "b 1 y", true),
            ("rebuilt at the same address", "a 1 x", "a 2 x", false),
            ("the right to read the uid is gone", "a 1 x", "a - x", true),
            ("another context, without that right", "a - x", "a - y", false),
            ("in Secrets, without that right", "a 1 -", "b - -", true),
            ("an earlier release's, with no uid", "a - -", "a - x", true),
            ("the same, under another name", "a - -", "b - x", false),
            ("an earlier release's, whose uid we can't compare", "a 1 -", "a - x", false),
        ] {
            assert_eq!(origin(saved).is_same_cluster(&origin(ours)), expected, "{case}");
        }
    }
}
