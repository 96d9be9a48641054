//! Makes an HTTP request from each event: a chat message, an alert, or an entry in an inventory.
//!
//! ```text
//! event, related objects ──▶ its hook ──plan──▶ request ──pace, send──▶ answer ──▶ outcome
//! ```
//!
//! The function can't read its target's state, so a repeated event causes a repeated request.

mod address;
mod answer;
mod channel;
mod chat;
mod format;
mod hook;
mod no_change;
mod open_alerts;
mod pace;
mod plan;
mod related;
mod request;
mod secrets;
mod send;
mod settings;
mod shown;
mod template;
#[cfg(test)]
mod tests;
mod variables;

use std::{collections::BTreeMap, sync::Arc};

use futures::future::join_all;
use reqwest::StatusCode;
use serde_json::json;
use watchpost_config::TextOr;
use watchpost_event::Event;
use watchpost_expression::OBJECT;
use watchpost_runtime::{Checkup, Context, Edit, Failure, Function, Named, Outcome, async_trait, entries::Naming};

use channel::{Channels, Choice};
use hook::Hook;
use open_alerts::{Fate, OpenAlerts};
use plan::Plan;
use request::Request;
use secrets::Secrets;
use send::Sender;
pub use settings::Settings;
use variables::{LOGS, Variables};

const NAMING: Naming = Naming { function: Settings::NAME, entry: "hook" };
const FACTS: &str = include_str!("../facts.yaml");
/// What a dry run shows for `logs`, which it doesn't read.
const UNREAD_LOGS: &str = "(the container's last lines)";

struct Webhook {
    /// By name. A hook with `to` uses its channels' senders, and not its own.
    hooks: BTreeMap<String, (Arc<Hook>, Sender)>,
    channels: Arc<Channels>,
    senders_by_channel: BTreeMap<String, Sender>,
    reader: related::Reader,
    open_alerts: OpenAlerts,
    /// Whether events wait in the forwarder, where a failed one can be tried again at no cost. A queue counts each try.
    is_local: bool,
}

#[async_trait]
impl Function for Webhook {
    async fn handle(&self, event: &Event, context: &Context) -> Result<Outcome, Failure> {
        let routes = self.hooks.iter().map(|(name, (hook, _))| (name.as_str(), &hook.route));
        let name = NAMING.entry_for(event, routes)?;
        let Some((hook, sender)) = self.hooks.get(name) else {
            return Ok(Outcome::skipped(format_args!("the hook {name} has been removed")));
        };
        let handled = self.run_hook(name, hook, sender, event, context).await;
        handled.map_err(|failure| failure.about(format_args!("hook {name}")))
    }

    async fn examine(&self, _cluster: &str, context: &Context, checkup: &mut Checkup) {
        let of_hooks = self.hooks.iter().filter_map(|(name, (hook, _))| {
            Some((format!("hook {name}"), hook.secret_sources().collect::<Vec<_>>(), hook.usual.url()?.clone()))
        });
        let of_channels = self
            .channels
            .iter()
            .map(|(name, channel)| (format!("channel {name}"), vec![&channel.url], TextOr::Map(channel.url.clone())));
        let endpoints: Vec<_> = of_hooks.chain(of_channels).collect();
        let findings = join_all(endpoints.iter().map(|(_, sources, url)| send::examine(sources, url, context))).await;
        for ((subject, ..), found) in endpoints.iter().zip(findings) {
            let about = |text| format!("{subject}: {text}");
            let fix = "doctor reads this shell's variables and files, so set its secrets here too; then check its `url` and your network";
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

impl Webhook {
    async fn run_hook(
        &self,
        name: &str,
        hook: &Hook,
        own_sender: &Sender,
        event: &Event,
        context: &Context,
    ) -> Result<Outcome, Failure> {
        let mut variables = Variables::of(hook, event)?;
        if let Some(reason) = plan::reason_to_skip(hook, event, &variables) {
            return Ok(Outcome::skipped(reason));
        }
        self.reader.add_objects(&mut variables, hook, event, context).await?;
        variables.alert = self.open_alerts.ended_by(event);
        let channel = hook.choice().map(|choice| choice.pick(&self.channels, &variables));
        // Behind a queue, another instance may handle the next event, so a note would go stale.
        let note = |fate| {
            if self.is_local && hook.directs_alerts_by_related_objects() {
                self.open_alerts.note(event, fate);
            }
        };
        let edit = |request: String, to| {
            let action = channel.map_or(request, |channel| format!("to {channel}"));
            Outcome::done(vec![Edit::new(&event.object, format!("{name}: {action}"), (), to)])
        };

        // Plan first without secrets and logs, so that none is read in a dry run or for an event that is skipped.
        variables.set(LOGS, UNREAD_LOGS.into());
        match plan::plan(hook, event, &variables, &Secrets::Hidden) {
            Ok(Plan::Skip(reason)) => {
                note(Fate::Skipped);
                return Ok(Outcome::skipped(reason));
            }
            Ok(Plan::Send(shown)) if context.dry_run => {
                note(Fate::Sent { channel: channel.map(Into::into) });
                let mut outcome = edit(format!("{} {}", shown.method, shown.url), shown.describe());
                outcome.details = vec![json!({"channel": channel, "message": shown.plain_message()})];
                return Ok(outcome);
            }
            Err(failure) if context.dry_run => return Err(failure),
            _ => {}
        }

        let url_of_channel = channel.and_then(|name| self.channels.get(name)).map(|channel| &channel.url);
        let sources: Vec<_> = hook.secret_sources_for(event.change).chain(url_of_channel).collect();
        let about_channel = |failure: Failure| match channel {
            Some(channel) if self.must_not_wait(hook) => {
                Failure::of_message(failure).about(format_args!("channel {channel}"))
            }
            Some(channel) => failure.about(format_args!("channel {channel}")),
            None => failure,
        };
        let secrets = Secrets::read(&sources, &context.fleet).await.map_err(about_channel)?;
        if hook.uses(event.change, LOGS) {
            let logs = related::logs(variables.get(OBJECT), event, context).await;
            variables.set(LOGS, logs.into());
        }
        let request = match plan::plan(hook, event, &variables, &secrets)? {
            Plan::Skip(reason) => return Ok(Outcome::skipped(reason)),
            Plan::Send(request) => request,
        };

        let sender = channel.and_then(|name| self.senders_by_channel.get(name)).unwrap_or(own_sender);
        let sent = self.send(sender, hook, &request, &secrets, context).await;
        // A secret may have been rotated.
        let forget_secrets = |_: &Failure| sources.iter().for_each(|source| source.forget(&context.fleet));
        let status = sent.inspect_err(forget_secrets).map_err(about_channel)?;
        note(Fate::Sent { channel: channel.map(Into::into) });
        Ok(edit(request.method.to_string(), status.as_u16().into()))
    }

    /// Whether the hook's events for other channels would be held up while one waits.
    fn must_not_wait(&self, hook: &Hook) -> bool {
        self.is_local && matches!(hook.choice(), Some(Choice::ByEvent { .. }))
    }

    async fn send(
        &self,
        sender: &Sender,
        hook: &Hook,
        request: &Request,
        secrets: &Secrets,
        context: &Context,
    ) -> Result<StatusCode, Failure> {
        let expect = hook.expect.as_ref();
        if self.must_not_wait(hook) {
            sender.send_briefly(request, secrets, expect).await
        } else {
            sender.send(request, secrets, expect, || context.time_left()).await
        }
    }
}
