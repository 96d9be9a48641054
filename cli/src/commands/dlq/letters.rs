//! Finds a queue's dead letters, and goes through them once.

use std::{collections::HashSet, time::Duration};

use anyhow::{Context, bail};
use watchpost_config::{Sink, SqsSink};
use watchpost_queue::{
    Delivery, Subscription,
    pubsub::Admin,
    sqs::{self, SqsSubscription},
};

use crate::output::count;

/// A queue can't be read without hiding its messages. If we are killed, they show again after this.
const HOLD: Duration = Duration::from_mins(5);
const NONE: &str = "it has nowhere to put dead letters; see `watchpost doctor`";

pub struct DeadLetters {
    queue: Box<dyn Subscription>,
    /// Where it is SQS's, which can say how many it holds.
    counted: Option<SqsSink>,
}

impl DeadLetters {
    pub async fn of(sink: &Sink) -> anyhow::Result<Self> {
        match sink {
            Sink::Sqs(queue) => {
                let dead = sqs::attributes(queue).await?.dead_letters.context(NONE)?;
                let queue = Box::new(SqsSubscription::open(&dead, HOLD).await?.without_retry_delay());
                Ok(Self { queue, counted: Some(dead) })
            }
            Sink::PubSub(settings) => {
                let admin = Admin::new(settings)?;
                let mut all = admin.subscriptions(&settings.topic).await?;
                all.retain(|found| settings.subscription.as_ref().is_none_or(|ours| *ours == found.name));
                let topic = match &all[..] {
                    [ours] => ours.dead_letter_topic().context(NONE)?,
                    _ => bail!("it has {}; give ours as the sink's `subscription`", count(all.len(), "subscription")),
                };
                match &admin.subscriptions(topic).await?[..] {
                    [dead] => Ok(Self { queue: Box::new(admin.pull_from(&dead.name, HOLD)), counted: None }),
                    found => bail!("{topic} has {}, and must have one", count(found.len(), "subscription")),
                }
            }
            _ => bail!("it is no queue, so it has no dead letters"),
        }
    }

    /// Every letter that can be seen without removing any.
    pub async fn look(&self) -> anyhow::Result<Vec<Delivery>> {
        let letters = self.sweep(async |_| false).await?;
        if let Some(queue) = &self.counted
            && let hidden @ 1.. = sqs::attributes(queue).await?.messages.saturating_sub(letters.len())
        {
            eprintln!("about {hidden} more can't be seen yet: a FIFO queue shows only the first of each group's");
        }
        Ok(letters)
    }

    /// Shows each letter to `act`, removes those that it is done with, and gives all that it saw.
    pub async fn sweep(&self, mut act: impl AsyncFnMut(&Delivery) -> bool) -> anyhow::Result<Vec<Delivery>> {
        let (mut seen, mut ids, mut held) = (Vec::new(), HashSet::new(), Vec::new());
        let read = async {
            loop {
                let (letters, receipt) = self.queue.receive(Duration::from_secs(1)).await?;
                let (mut done, seen_before) = (Vec::new(), seen.len());
                for letter in letters {
                    let is_new = ids.insert(letter.id.clone());
                    done.push(is_new && act(&letter).await);
                    seen.extend(is_new.then_some(letter));
                }
                // One that stays must stay hidden to the end, or it would come again in place of others.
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
