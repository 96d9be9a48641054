//! Reads a dead-letter queue in one pass, and optionally deletes letters from it.

use std::{collections::HashSet, time::Duration};

use watchpost_queue::{Delivery, Subscription, Transport};

/// The visibility timeout. Reading a queue hides its messages, and if we are killed they reappear after this long.
const HOLD: Duration = Duration::from_mins(5);

pub struct DeadLetters<'a> {
    transport: &'a dyn Transport,
    queue: Box<dyn Subscription>,
}

impl<'a> DeadLetters<'a> {
    pub async fn of(transport: &'a dyn Transport) -> anyhow::Result<Self> {
        Ok(Self { transport, queue: transport.dead_letters(HOLD).await? })
    }

    /// Returns every letter that can be read without deleting any.
    pub async fn look(&self) -> anyhow::Result<Vec<Delivery>> {
        let letters = self.sweep(async |_| false).await?;
        let total = self.transport.count_dead_letters().await?.unwrap_or_default();
        let hidden = total.saturating_sub(letters.len());
        if hidden > 0 {
            eprintln!("about {hidden} more can't be seen yet: a FIFO queue shows only the first of each group's");
        }
        Ok(letters)
    }

    /// Passes each letter to `act`, and deletes it if `act` returns true. Returns all the letters that were read.
    pub async fn sweep(&self, mut act: impl AsyncFnMut(&Delivery) -> bool) -> anyhow::Result<Vec<Delivery>> {
        let mut seen = Vec::new();
        let mut ids = HashSet::new();
        let mut held = Vec::new();
        let read = async {
            loop {
                let (letters, receipt) = self.queue.receive(Duration::from_secs(1)).await?;
                let mut done = Vec::new();
                let seen_before = seen.len();
                for letter in letters {
                    let is_new = ids.insert(letter.id.clone());
                    done.push(is_new && act(&letter).await);
                    if is_new {
                        seen.push(letter);
                    }
                }
                // A kept letter stays hidden until the sweep ends. Otherwise the queue would return it again instead of
                // the unread ones.
                if done.contains(&false) {
                    held.push((receipt, done));
                } else {
                    receipt.settle(&done).await?;
                }
                if seen.len() == seen_before {
                    return Ok(());
                }
            }
        };
        let mut result = read.await;
        for (receipt, done) in held {
            result = result.and(receipt.settle(&done).await);
        }
        Ok(result.map(|()| seen)?)
    }
}
