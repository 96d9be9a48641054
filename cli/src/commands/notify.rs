//! `watchpost notify`

use std::process::ExitCode;

use anyhow::Context as _;
use serde::Deserialize;
use watchpost_cloud::Fleet;
use watchpost_config::Config;
use watchpost_runtime::Context;

use crate::{
    output::{GREEN, RED, paint, plain, say},
    setup::Setup,
};

#[derive(clap::Args)]
pub struct Args {
    /// A name under `functions.webhook.channels` [default: every channel]
    channel: Option<String>,
    /// The message [default: one that says it is a test]
    text: Option<String>,
}

/// The one function that this command needs, with its own type.
#[derive(Default, Deserialize)]
struct Functions {
    webhook: Option<watchpost_webhook::Settings>,
}

pub async fn run(setup: &Setup, args: &Args) -> anyhow::Result<ExitCode> {
    let webhook = Config::<Functions>::parse(&setup.source)?.functions.webhook;
    let webhook = webhook.filter(|webhook| webhook.channels().next().is_some());
    let webhook = webhook.context("the configuration has no channel; add one under `functions.webhook.channels`")?;
    let context = Context::new(Fleet::new(&setup.config.clusters), false);

    let channels: Vec<_> = args.channel.as_deref().map_or_else(|| webhook.channels().collect(), |only| vec![only]);
    let mut code = ExitCode::SUCCESS;
    for channel in channels {
        let text = args.text.clone().unwrap_or_else(|| format!("This is watchpost's test of its channel {channel}."));
        match webhook.notify(channel, &text, &context).await {
            Ok(()) => say(format_args!("{} {} has taken the message", paint(GREEN, "✔"), plain(channel)))?,
            Err(failure) => {
                code = ExitCode::FAILURE;
                say(paint(RED, format_args!("✗ {channel}: {failure}")))?;
            }
        }
    }
    Ok(code)
}
