//! Leaves requests for a running forwarder, and waits for it to take them.

use std::time::Duration;

use anyhow::{Context, bail};
use tokio::time::{sleep, timeout};
use watchpost_forwarder::inspect::{Inbox, Resend};

use crate::setup::Setup;

const POLL: Duration = Duration::from_millis(250);

/// Posts the requests, and waits up to `limit` for the forwarder to take them and record them in its checkpoint.
pub async fn deliver(setup: &Setup, inbox: &Inbox, requests: &[Resend], limit: Duration) -> anyhow::Result<()> {
    let mut ids = Vec::new();
    for request in requests {
        ids.push(inbox.post(request).await.with_context(|| format!("can't leave a request in {inbox}"))?);
    }
    let taken = async {
        while !inbox.has_taken(&ids).await? {
            sleep(POLL).await;
        }
        Ok(())
    };
    let Ok(taken) = timeout(limit, taken).await else {
        let status = setup.watchpost().words("status");
        bail!("no forwarder has taken the request yet; it waits in {inbox} until one does. See: {status}");
    };
    taken
}
