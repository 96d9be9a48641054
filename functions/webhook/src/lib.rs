//! Makes an HTTP request from each event: a chat message, an alert, or an entry in an inventory.
//!
//! ```text
//! event ──▶ its hook ──plan──▶ request ──pace, send──▶ answer ──▶ outcome
//! ```
//!
//! The function can't read its target's state, so a repeated event causes a repeated request.

mod address;
mod body;
mod hook;
mod no_change;
mod pace;
mod plan;
mod request;
mod secrets;
mod send;
mod settings;
mod shown;
mod template;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use watchpost_event::Event;
use watchpost_runtime::{Checkup, Context, Edit, Failure, Function, Named, Outcome, async_trait, entries::Naming};

use hook::Hook;
use plan::Plan;
use secrets::Secrets;
use send::Sender;
pub use settings::Settings;

const NAMING: Naming = Naming { function: Settings::NAME, entry: "hook" };

/// Each hook and its sender, by the hook's name.
struct Webhook(BTreeMap<String, (Arc<Hook>, Sender)>);

#[async_trait]
impl Function for Webhook {
    async fn handle(&self, event: &Event, context: &Context) -> Result<Outcome, Failure> {
        let routes = self.0.iter().map(|(name, (hook, _))| (name.as_str(), &hook.route));
        let name = NAMING.entry_for(event, routes)?;
        let Some((hook, sender)) = self.0.get(name) else {
            return Ok(Outcome::skipped(format_args!("the hook {name} has been removed")));
        };
        let handled = handle_with(name, hook, sender, event, context).await;
        handled.map_err(|failure| failure.about(format_args!("hook {name}")))
    }

    async fn examine(&self, _cluster: &str, context: &Context, checkup: &mut Checkup) {
        let examinations =
            self.0.iter().map(|(name, (hook, _))| async move { (name, send::examine(hook, context).await) });
        for (name, found) in futures::future::join_all(examinations).await {
            let about = |text| format!("hook {name}: {text}");
            let fix = "provide its secrets here as where it runs, and check its `url` and the way to that host";
            checkup.check(found.map(about).map_err(about), fix);
        }
    }

    fn dry_run_reaches_target(&self) -> bool {
        false
    }

    /// Rejections are not recorded as Events: a hook on Events would loop, and tenants would see the endpoint's
    /// answers.
    fn records_rejections(&self) -> bool {
        false
    }
}

async fn handle_with(
    name: &str,
    hook: &Hook,
    sender: &Sender,
    event: &Event,
    context: &Context,
) -> Result<Outcome, Failure> {
    let edit = |key: String, to| Outcome::done(vec![Edit::new(&event.object, key, (), to)]);
    // Plan first without secrets, so that none is read in a dry run or for an event that is skipped.
    match plan::plan(hook, event, &Secrets::Hidden) {
        Ok(Plan::Skip(reason)) => return Ok(Outcome::skipped(reason)),
        Ok(Plan::Send(shown)) if context.dry_run => {
            return Ok(edit(format!("{name}: {} {}", shown.method, shown.url), shown.describe()));
        }
        Err(failure) if context.dry_run => return Err(failure),
        _ => {}
    }

    let secrets = Secrets::read(hook.secret_sources_for(event.change).collect(), &context.fleet).await?;
    let request = match plan::plan(hook, event, &secrets)? {
        Plan::Skip(reason) => return Ok(Outcome::skipped(reason)),
        Plan::Send(request) => request,
    };
    let forget_secrets = |_: &Failure| hook.secret_sources().for_each(|source| source.forget(&context.fleet));
    let status = sender.send(&request, &secrets, context).await.inspect_err(forget_secrets)?;
    Ok(edit(format!("{name}: {}", request.method), status.as_u16().into()))
}
