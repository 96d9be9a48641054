//! `watchpost doctor --deployed`: each function that runs elsewhere is asked for its self-check.

use watchpost_checkup::Checkup;
use watchpost_queue::transport;

use crate::setup::Setup;

pub async fn ask(setup: &Setup, checkup: &mut Checkup) -> anyhow::Result<()> {
    let config = &setup.config;
    let clusters: Vec<&str> = match &config.cluster {
        Some(own) => vec![own],
        None => config.clusters.keys().map(String::as_str).collect(),
    };
    anyhow::ensure!(!clusters.is_empty(), "a function checks itself for a cluster, so give `cluster` or `clusters`");
    let remote: Vec<_> = config.functions.iter().filter(|(_, settings)| !Setup::is_local(&**settings)).collect();
    anyhow::ensure!(!remote.is_empty(), "no function here has a queue, so none is deployed; leave out --deployed");

    for (name, _) in remote {
        let (_, sink) = setup.queue_of(name)?;
        checkup.section(format_args!("Function {name}"), "your cloud credentials");
        transport(sink)?.ask_function(&clusters, checkup).await;
    }
    Ok(())
}
