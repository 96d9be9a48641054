use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use watchpost_config::{Checkpoint, NamespacedName};

/// How a [`crate::Forwarder`] runs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// List, deliver what differs from the checkpoint, save it and return.
    pub once: bool,
    /// Each list sends every object again, whatever the checkpoint says.
    pub all: bool,
    /// Where to keep progress. With none, every start sends everything.
    pub checkpoint: Option<Checkpoint>,
    /// Send only while holding this Lease.
    pub lease: Option<NamespacedName>,
    /// Where to serve health and metrics.
    pub listen: Option<SocketAddr>,
    /// How often each of these sinks is sent a heartbeat.
    pub heartbeats: BTreeMap<String, Duration>,
}
