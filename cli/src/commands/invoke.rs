//! `watchpost invoke`

mod split;

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::Path,
    process::ExitCode,
};

use anyhow::{Context, ensure};
use serde::Serialize;
use tokio::{sync::mpsc, time::Instant};
use watchpost_queue::Content;
use watchpost_runtime::Outcome;

use crate::{
    flags::FunctionArgs,
    output::{say, warn},
    setup::Setup,
};
use split::split;

#[derive(Serialize)]
struct Printed {
    id: Option<String>,
    object: Option<String>,
    #[serde(flatten)]
    outcome: Outcome,
}

/// Handles each event as it arrives, so that the command can read from a live pipe such as `watchpost tail`.
pub async fn run(setup: &Setup, function: &FunctionArgs, path: &Path) -> anyhow::Result<ExitCode> {
    let runner = setup.runner(function).await?;
    let input: Box<dyn Read + Send> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(path).with_context(|| format!("can't read {}", path.display()))?),
    };
    let (sender, mut events) = mpsc::channel(1);
    let reading =
        tokio::task::spawn_blocking(move || split(BufReader::new(input), |event| Ok(sender.blocking_send(event)?)));

    let mut handled = 0;
    let mut failed = 0;
    while let Some(delivery) = events.recv().await {
        handled += 1;
        let content = Content::parse(&delivery.body).ok();
        let id = content.as_ref().map(|content| content.id().to_owned());
        let object = match &content {
            Some(Content::Event(event)) => Some(event.object.to_string()),
            _ => None,
        };
        for outcome in runner.run(&[delivery], Instant::now() + *setup.config.tuning.function_timeout).await {
            failed += usize::from(!outcome.is_acknowledged());
            say(serde_json::to_string(&Printed { id: id.clone(), object: object.clone(), outcome })?)?;
        }
    }
    reading.await?.with_context(|| format!("can't read {}", path.display()))?;
    if handled == 0 {
        warn("the input holds no events");
    }
    ensure!(failed == 0, "{failed} failed");
    Ok(ExitCode::SUCCESS)
}
