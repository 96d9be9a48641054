use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use watchpost_config::NamespacedName;

use crate::Location;

/// How a [`crate::Forwarder`] runs.
#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent flags of the command line")]
pub struct Options {
    /// List, deliver what differs from the checkpoint, save it and return.
    pub once: bool,
    /// Each list sends every object again, whatever the checkpoint says.
    pub all: bool,
    /// Where to keep progress. With none, every start sends everything.
    pub checkpoint: Option<Location>,
    /// Set aside whatever is in the checkpoint's place, whoever it belongs to, and start with none.
    pub reset_checkpoint: bool,
    /// Send only while holding this Lease.
    pub lease: Option<NamespacedName>,
    /// Nobody chose the Lease's name, so a forwarder with other routes may use the same one by chance.
    pub lease_may_clash: bool,
    /// Where to serve health and metrics.
    pub listen: Option<SocketAddr>,
    /// How often each of these sinks is sent a heartbeat.
    pub heartbeats: BTreeMap<String, Duration>,
}
