//! Standard output, one event a line.

use async_trait::async_trait;
use tokio::io::AsyncWriteExt;

use crate::{Limits, Message, Sink, Verdict};

/// Accepts an event once it is flushed.
pub struct Stdout;

#[async_trait]
impl Sink for Stdout {
    fn limits(&self) -> Limits {
        Limits { batch: 100, calls: 1, message_bytes: usize::MAX }
    }

    async fn send(&self, batch: &[Message]) -> Vec<Verdict> {
        // Two sinks of this kind must not interleave their lines.
        static WRITING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let _writing = WRITING.lock().await;

        let lines: String = batch.iter().flat_map(|message| [&message.body, "\n"]).collect();
        let mut stdout = tokio::io::stdout();
        let verdict = match stdout.write_all(lines.as_bytes()).await.and(stdout.flush().await) {
            Ok(()) => Verdict::Accepted,
            Err(error) => Verdict::retry(format!("can't write to standard output: {error}")),
        };
        vec![verdict; batch.len()]
    }
}
