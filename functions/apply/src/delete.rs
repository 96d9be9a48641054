//! `delete`: deletes the trigger, but only in the very state in which a fresh read found it selected.

use serde_json::Value;
use watchpost_runtime::{Failure, Outcome};

use crate::{
    diff,
    run::{Removal, Run, after_refusal, metadata},
};

impl Run<'_> {
    pub async fn delete(&self, trigger: &Value) -> Result<Outcome, Failure> {
        let metadata = metadata(trigger);
        let api = self.api(&self.rule.route.watch, metadata.namespace.as_deref()).await?;
        self.count_removal(Removal::Routine)?;
        // If the object has changed since the read, the event fails, and its next try reads again.
        match api.delete_unchanged(&metadata).await {
            Ok(()) => Ok(Outcome::done(vec![diff::deletion(trigger)])),
            Err(error) => after_refusal(error, trigger),
        }
    }
}
