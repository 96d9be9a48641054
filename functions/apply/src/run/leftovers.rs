//! What a rule has written and no longer looks after, for `watchpost doctor` and `watchpost cleanup`.

use std::collections::HashSet;

use serde_json::Value;
use watchpost_config::{List, Watch};
use watchpost_event::Identity;
use watchpost_runtime::{Failure, Outcome};

use super::{Removal, Run, metadata};
use crate::{
    ownership::{self, PATCHER},
    rule::Part,
    target::{Address, Place, Target},
};

impl Run<'_> {
    /// The objects that the rule has written to, and that no trigger asks for now.
    pub async fn leftovers(&self) -> Result<Vec<Identity>, Failure> {
        let Some(target) = self.rule.target().filter(|target| target.is_ever_removed() || self.is_patch()) else {
            return Ok(Vec::new());
        };
        let triggers = self.selected(None, None).await?;
        let wanted: HashSet<_> =
            triggers.iter().filter_map(|trigger| Some(target.address(trigger).ok()?.spelled())).collect();
        let labels = if self.is_patch() { "" } else { ownership::RULE_LABEL };
        let mut leftovers = Vec::new();
        // An edit may have taken namespaces out of the rule, so look in all of them.
        for object in
            self.list(&Watch { namespaces: List::default(), ..target.watch.clone() }, None, labels, "").await?
        {
            if self.has_written(&object) && !wanted.contains(&Address::of(&object).spelled()) {
                leftovers.push(metadata(&object).identity(&target.watch.api_version, &target.watch.kind));
            }
        }
        Ok(leftovers)
    }

    fn has_written(&self, object: &Value) -> bool {
        if self.is_patch() {
            ownership::has_manager(object, &format!("{PATCHER}{}", self.name))
        } else {
            ownership::maker(object).is_some_and(|maker| maker == self.name)
        }
    }

    /// Takes back what the rule wrote to one object: if no trigger asks for it, or with `purge` in any case.
    pub async fn clean_up(&self, object: &Identity, part: Part, purge: bool) -> Result<Outcome, Failure> {
        let nothing = Outcome::done(Vec::new());
        let is_target =
            |target: &&Target| part == Part::Target || (part == Part::Trigger && target.place == Place::Trigger);
        let Some(target) = self.rule.target().filter(is_target) else { return Ok(nothing) };
        let address = Address::from(object);
        let Some(live) = self.get(&target.watch, &address).await?.filter(|live| self.has_written(live)) else {
            return Ok(nothing);
        };
        if !purge && !self.triggers_of(&address, &[&live]).await?.is_empty() {
            return Ok(nothing);
        }
        if self.is_patch() {
            self.give_up(target, &address, Removal::Cleanup).await
        } else {
            self.remove(target, &live, Removal::Cleanup).await.map(Outcome::done)
        }
    }
}
