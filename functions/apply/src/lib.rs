//! Creates, patches and deletes objects by rules, with no code.
//!
//! A rule's *trigger* is an object that its route selects, and its *target* is the object that it writes. An event says
//! only where to look: the function reads the trigger, the source and the target afresh, and makes them agree.
//!
//! | Module | Its job |
//! | --- | --- |
//! | `rule`, `target`, `loops` | A rule as it is written, and what `check` refuses |
//! | `run` | Finds the triggers that an event concerns |
//! | `create`, `patch`, `delete` | The three actions |
//! | `ownership`, `wanted`, `diff` | Their decisions, as functions over values |
//! | `limits` | The pace of removals, and the end of a fight |

mod create;
mod delete;
mod diff;
mod limits;
mod loops;
mod ownership;
mod patch;
mod rule;
mod run;
mod settings;
mod target;
#[cfg(test)]
mod tests;
mod wanted;

use std::{collections::BTreeMap, sync::Arc};

use watchpost_event::{Change, Event, Identity};
use watchpost_runtime::{Context, Failure, Function, Named, Outcome, async_trait, entries::Naming};

use limits::Limits;
use rule::{Part, Rule};
use run::{Kinds, Run};
pub use settings::Settings;

const NAMING: Naming = Naming { function: Settings::NAME, entry: "rule" };

struct Apply {
    rules: Arc<BTreeMap<String, Rule>>,
    limits: Limits,
    kinds: Kinds,
}

impl Apply {
    /// The rule that an event is for, and which of its routes has sent it. `None` if the rule has been removed.
    async fn run_for<'a>(&'a self, event: &'a Event, context: &'a Context) -> Result<Option<(Run<'a>, Part)>, Failure> {
        let triggers = self.rules.iter().map(|(name, rule)| (name.as_str(), &rule.route));
        let (name, part) = Part::of(NAMING.entry_for(event, triggers)?);
        let Some((name, rule)) = self.rules.get_key_value(name) else { return Ok(None) };
        let connection = context.connection(event).await?;
        let run = Run { apply: self, name, rule, connection, cluster: &event.cluster, context };
        Ok(Some((run, part)))
    }
}

#[async_trait]
impl Function for Apply {
    async fn handle(&self, event: &Event, context: &Context) -> Result<Outcome, Failure> {
        let Some((run, part)) = self.run_for(event, context).await? else {
            return Ok(Outcome::skipped("its rule has been removed"));
        };
        match part {
            Part::Trigger => run.on_trigger(event).await,
            Part::Target => run.on_target(event).await,
            Part::Source => run.on_source(event).await,
        }
    }

    /// A tenant could read the Event, whose reason may be about another namespace.
    fn records_rejections(&self) -> bool {
        false
    }

    async fn leftovers(&self, cluster: &str, context: &Context) -> Result<Vec<Event>, Failure> {
        let mut events = Vec::new();
        for name in self.rules.keys() {
            let mut event = Event::new(String::new(), cluster.into(), Change::Added, Identity::default());
            event.route = Part::Target.route_name(name);
            let Some((run, _)) = self.run_for(&event, context).await? else { continue };
            for object in run.leftovers().await? {
                let mut leftover = event.clone();
                leftover.id = format!("{name}/{object}");
                leftover.object = object;
                events.push(leftover);
            }
        }
        Ok(events)
    }

    async fn clean_up(&self, event: &Event, context: &Context, purge: bool) -> Result<Outcome, Failure> {
        match self.run_for(event, context).await? {
            Some((run, part)) => run.clean_up(&event.object, part, purge).await,
            None => Ok(Outcome::done(Vec::new())),
        }
    }
}
