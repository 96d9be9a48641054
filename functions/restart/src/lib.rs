//! Rolls the workloads that ask for it when the data of a ConfigMap or a Secret changes.
//!
//! The forwarder notices the change, and its event carries none of the data. The function writes the event's uid and
//! version into each workload's Pod template, so a repeated event changes nothing.

mod plan;
mod settings;
mod source;
#[cfg(test)]
mod tests;
mod workload;

use serde::de::IgnoredAny;
use watchpost_event::{Change, Event};
use watchpost_runtime::{Context, Edit, Failure, Function, Outcome, async_trait};

pub use settings::Settings;
use source::Source;
use workload::Workload;

const KINDS: [(&str, &str); 3] =
    [("Deployment", "deployments"), ("StatefulSet", "statefulsets"), ("DaemonSet", "daemonsets")];

struct Restart(Settings);

#[async_trait]
impl Function for Restart {
    async fn handle(&self, event: &Event, context: &Context) -> Result<Outcome, Failure> {
        if event.change == Change::Resynced {
            return Ok(Outcome::skipped("its data has not changed"));
        }
        let Some(source) = Source::of(event)?.filter(|source| self.0.covers(&source.namespace)) else {
            return Ok(Outcome::skipped("it is no ConfigMap or Secret in the function's namespaces"));
        };
        let connection = context.connection(event).await?;

        let mut edits = Vec::new();
        let mut failures = Vec::new();
        let mut has_users = false;
        for (kind, plural) in KINDS {
            let api = connection.api("apps/v1", plural).within(source.namespace.as_str()).dry_run(context.dry_run);
            for workload in api.list::<Workload>("").await?.iter().filter(|workload| workload.follows(&source)) {
                has_users = true;
                let Some(step) = plan::step(&source, workload) else { continue };
                let target = workload.metadata.identity("apps/v1", kind);
                match api.patch::<IgnoredAny>(&target.name, &step.patch).await {
                    Ok(_) => edits.push(Edit::new(&target, step.key, step.from, step.to)),
                    Err(error) if error.is(404) => {}
                    // One workload that the server refuses must not hold up other sources' events.
                    Err(error) if [400, 403, 409, 422].iter().any(|status| error.is(*status)) => {
                        failures.push(Failure::of_message(error).about(target));
                    }
                    Err(error) => failures.push(Failure::from(error).about(target)),
                }
            }
        }
        Ok(if has_users {
            Outcome::partly(edits, &failures)
        } else {
            Outcome::skipped("no workload asks to follow it")
        })
    }

    fn records_rejections(&self) -> bool {
        false
    }
}
