//! Flags that several commands take.

use std::path::PathBuf;

use watchpost_config::{Checkpoint, NamespacedName};

#[derive(clap::Args)]
pub struct SetupArgs {
    /// The configuration: a file or a folder. Give it several times to merge them [default: $WATCHPOST_CONFIG, $WATCHPOST_CONFIG_YAML or ./watchpost.yaml]
    #[arg(short, long, global = true, value_name = "PATH")]
    pub config: Vec<PathBuf>,

    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
}

#[derive(clap::Args)]
pub struct FunctionArgs {
    /// The function, such as node-tagger
    pub name: String,

    /// Show what would change, and write nothing. A queue's messages stay in it
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(clap::Args)]
pub struct LeaseArgs {
    /// The forwarder sends only while it holds a Lease, so that a second replica can stand by
    #[arg(long)]
    leader_elect: bool,

    /// The Lease [default: named like the checkpoint's Secret, or `watchpost` in the current namespace]
    #[arg(long, value_name = "NAMESPACE/NAME", requires = "leader_elect")]
    lease: Option<NamespacedName>,
}

impl LeaseArgs {
    pub fn resolve(&self, checkpoint: &Checkpoint, namespace: &str) -> anyhow::Result<Option<NamespacedName>> {
        match &self.lease {
            _ if !self.leader_elect => Ok(None),
            Some(name) => Ok(Some(name.clone())),
            None => default_lease(checkpoint, namespace).map(Some),
        }
    }

    /// Whether the Lease has the default name `watchpost`, which an unrelated forwarder in the namespace may also use.
    pub fn may_clash(&self, checkpoint: &Checkpoint) -> bool {
        self.lease.is_none() && !matches!(checkpoint, Checkpoint::Secret(_))
    }
}

/// The Lease to use without `--lease`. Forwarders that share a checkpoint must share a Lease, so it is named after the
/// checkpoint's Secret if there is one.
pub fn default_lease(checkpoint: &Checkpoint, namespace: &str) -> anyhow::Result<NamespacedName> {
    match checkpoint {
        Checkpoint::Secret(name) => Ok(name.clone()),
        _ => format!("{namespace}/watchpost").parse().map_err(anyhow::Error::msg),
    }
}
