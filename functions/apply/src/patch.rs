//! `patch`: keeps fields on an existing object by server-side apply, and gives them up when the trigger leaves.

use serde_json::{Value, json};
use watchpost_kubernetes::Error;
use watchpost_runtime::{Failure, Outcome};

use crate::{
    diff,
    ownership::{self, PATCHER},
    rule::Part,
    run::{Removal, Run, after_refusal},
    target::{Address, Place, Target},
    wanted,
};

impl Run<'_> {
    pub async fn patch(
        &self,
        target: &Target,
        trigger: &Value,
        source: &Value,
        occasion: Part,
    ) -> Result<Outcome, Failure> {
        let mut fields = wanted::manifest(target, trigger, source).map_err(Failure::of_message)?;
        let address = Address::of(&fields);
        let live = match target.place {
            Place::Trigger => Some(trigger.clone()),
            _ => self.get(&target.watch, &address).await?,
        };
        let Some(live) = live.filter(|live| live["metadata"]["deletionTimestamp"].is_null()) else {
            return Ok(Outcome::waiting(format!("there is no {}", diff::title(&fields))));
        };
        // With a uid, an apply can't create the object.
        fields["metadata"]["uid"] = live["metadata"]["uid"].clone();
        if !wanted::contains(&live, &fields) {
            self.count_correction(&live, occasion).map_err(|failure| failure.about(diff::title(&live)))?;
        }

        let manager = self.manager();
        let api = self.api(&target.watch, address.namespace.as_deref()).await?.managed_by(&manager);
        let applied = match api.apply_unforced(&address.name, &fields).await {
            Err(error) if self.conflicts_with_a_former_name(&error) => {
                api.apply(&address.name, &fields, &manager, self.context.dry_run).await
            }
            applied => applied,
        };
        match applied {
            Ok(patched) => Ok(Outcome::done(diff::between(&live, &patched))),
            Err(error) if error.is(409) && !ownership::in_conflict(&error.to_string()).is_empty() => {
                Err(Failure::reject(format!(
                    "{}: another manager has the field, and keeps it: {error}",
                    diff::title(&live)
                )))
            }
            Err(error) => after_refusal(error, &fields),
        }
    }

    fn manager(&self) -> String {
        format!("{PATCHER}{}", self.name)
    }

    /// Whether only rules that the configuration lacks are in the way, as after this one was renamed.
    fn conflicts_with_a_former_name(&self, error: &Error) -> bool {
        let refusal = error.to_string();
        let is_retired =
            |manager: &&str| manager.strip_prefix(PATCHER).is_some_and(|rule| !self.apply.rules.contains_key(rule));
        let managers = ownership::in_conflict(&refusal);
        error.is(409) && !managers.is_empty() && managers.iter().all(is_retired)
    }

    /// Applies no fields, so that the server removes those which this rule alone has set.
    pub async fn give_up(&self, target: &Target, address: &Address, removal: Removal) -> Result<Outcome, Failure> {
        let manager = self.manager();
        let live = self.get(&target.watch, address).await?;
        let Some(live) = live.filter(|live| ownership::has_manager(live, &manager)) else {
            return Ok(Outcome::done(Vec::new()));
        };
        self.count_removal(removal)?;
        let metadata = json!({"name": address.name, "namespace": address.namespace, "uid": live["metadata"]["uid"]});
        let nothing = json!({"apiVersion": live["apiVersion"], "kind": live["kind"], "metadata": metadata});
        let api = self.api(&target.watch, address.namespace.as_deref()).await?.managed_by(&manager);
        match api.apply_unforced(&address.name, &nothing).await {
            Ok(released) => Ok(Outcome::done(diff::between(&live, &released))),
            Err(error) => after_refusal(error, &nothing),
        }
    }
}
