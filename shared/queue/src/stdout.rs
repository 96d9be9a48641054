//! Standard output, one event a line.

use std::time::Duration;

use async_trait::async_trait;
use tokio::{io::AsyncWriteExt, sync::Notify};

use crate::{Error, Limits, Message, Sink, Transport, Verdict};
use watchpost_checkup::Checkup;

static CLOSED: Notify = Notify::const_new();

/// Waits until a write finds that the reader has closed the pipe, as `head` does. No retry can fix that.
pub async fn closed() {
    CLOSED.notified().await;
}

/// Accepts an event once it is flushed.
pub struct Stdout;

#[async_trait]
impl Transport for Stdout {
    async fn open(&self, _: Duration) -> Result<Box<dyn Sink>, Error> {
        Ok(Box::new(Self))
    }

    async fn examine(&self, _: &str, _: &mut Checkup) {}
}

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
            Ok(()) => Verdict::Delivered,
            Err(error) => {
                if error.kind() == std::io::ErrorKind::BrokenPipe {
                    CLOSED.notify_one();
                    // Lets the program end first, so that a closed pipe is not logged as an outage.
                    tokio::task::yield_now().await;
                }
                Verdict::target_down(format!("can't write to standard output: {error}"))
            }
        };
        vec![verdict; batch.len()]
    }
}
