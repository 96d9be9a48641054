//! Runs a program of the user's, in any language, for each event.
//!
//! ```text
//! event ──▶ its script ──wait for a slot──▶ variables, kubeconfig ──run──▶ ending ──▶ outcome
//! ```
//!
//! An object's text reaches the program on standard input and in variables, never in its command.

mod command;
mod ending;
mod group;
mod output;
mod process;
mod reaper;
mod scratch;
mod script;
mod settings;
mod slots;
#[cfg(test)]
mod tests;
mod variables;

use std::{collections::BTreeMap, env, path::PathBuf, process::Command, sync::Arc, time::Duration};

use secrecy::ExposeSecret;
use tokio::time::timeout;
use watchpost_event::Event;
use watchpost_runtime::{Checkup, Context, Edit, Failure, Function, Named, Outcome, async_trait, entries::Naming};

use output::Log;
use scratch::Scratch;
use script::Script;
pub use settings::Settings;
use slots::Slots;
use variables::Variables;

const NAMING: Naming = Naming { function: Settings::NAME, entry: "script" };
/// A program is stopped this long before the runtime's deadline, so that the outcome can say what it last printed.
const TIME_TO_REPORT: Duration = Duration::from_millis(100);

struct Scripts {
    by_name: BTreeMap<String, Arc<Script>>,
    /// Where each script's program runs.
    folders: BTreeMap<String, PathBuf>,
    slots: Slots,
}

#[async_trait]
impl Function for Scripts {
    async fn handle(&self, event: &Event, context: &Context) -> Result<Outcome, Failure> {
        let routes = self.by_name.iter().map(|(name, script)| (name.as_str(), &script.route));
        let name = NAMING.entry_for(event, routes)?;
        let Some(script) = self.by_name.get(name) else {
            return Ok(Outcome::skipped(format_args!("the script {name} has been removed")));
        };
        if context.dry_run && !script.takes_dry_runs {
            return Ok(Outcome::done(vec![edit(name, script, event)]));
        }
        let handled = self.run(name, script, event, context).await;
        if handled.is_err() {
            script.secret_sources().for_each(|source| source.forget(&context.fleet));
        }
        handled.map_err(|failure| failure.about(format_args!("script {name}")))
    }

    fn concurrency(&self) -> Option<usize> {
        Some(self.slots.most_for_one_script())
    }

    async fn examine(&self, _cluster: &str, context: &Context, checkup: &mut Checkup) {
        for (name, script) in &self.by_name {
            let found = match script.check_program(&self.folders[name]) {
                Ok(()) => Ok(format!("script {name}: its program is there")),
                Err(lack) => Err(format!("script {name}: {lack}")),
            };
            checkup.check(
                found,
                "fix that on this machine and wherever the script runs, or correct its `command` or `env`",
            );
            for source in script.secret_sources() {
                let read = source.read(&context.fleet).await.map_err(|lack| format!("script {name}: {lack}"));
                let value = checkup.require(
                    read,
                    "doctor reads this shell's variables and files, so set its secrets here too, or correct its `env`",
                );
                // A program may well expect JSON.
                if let Some(fact) = value.and_then(|value| source.unpicked_object(&value)) {
                    checkup.note(format_args!("script {name}: {fact}; `key: NAME` would pick one entry"));
                }
            }
        }
    }

    fn dry_run_reaches_target(&self) -> bool {
        false
    }

    /// Rejections are not recorded as Events: a script has only its `permissions`, and tenants would see its output.
    fn records_rejections(&self) -> bool {
        false
    }
}

impl Scripts {
    async fn run(&self, name: &str, script: &Script, event: &Event, context: &Context) -> Result<Outcome, Failure> {
        let time_left = || context.time_left().saturating_sub(TIME_TO_REPORT);
        let Ok(_slot) = timeout(time_left(), self.slots.take(name)).await else {
            return Err(Failure::throttled("other programs ran until the deadline; raise `concurrency`"));
        };

        let mut log = Log::new(name, &event.id);
        let mut scratch = Scratch::new().map_err(Failure::retry)?;
        if !script.permissions.is_empty() {
            let kubeconfig = context.connection(event).await?.kubeconfig().await?;
            log.hide_credentials_in(kubeconfig.expose_secret());
            scratch.write_kubeconfig(&kubeconfig).map_err(Failure::retry)?;
        }

        let mut variables = Variables::inherited_from(env::vars_os());
        variables.set("TMPDIR", scratch.folder());
        variables.set("KUBECONFIG", scratch.kubeconfig());
        variables.describe(event, context.dry_run);
        variables.add_own(&script.env, context).await?;
        variables.secrets().for_each(|secret| log.hide(secret));

        let program = script.command.locate(&self.folders[name], &script.search_path()).map_err(Failure::retry)?;
        let mut command = Command::new(&program);
        command.args(script.command.arguments()).current_dir(&self.folders[name]);
        command.env_clear().envs(variables.all());
        let time_to_run = time_left().min(context.time_for_one_event());
        let ending = process::run(command, &event.to_json(), scratch, &log, time_to_run).await;
        let ending = ending.map_err(|error| Failure::retry(format!("can't run {}: {error}", program.display())))?;
        ending.outcome(edit(name, script, event))
    }
}

/// Only the program knows what it changes, so the run itself is the edit.
fn edit(name: &str, script: &Script, event: &Event) -> Edit {
    Edit::new(&event.object, format_args!("{name}: run"), (), script.command.to_string())
}
