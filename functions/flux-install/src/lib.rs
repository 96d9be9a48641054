//! Installs or upgrades the Flux Operator, and then has it install Flux. A ConfigMap, the *request*, configures this.
//!
//! The function never blocks on readiness. If a step isn't ready, the run ends as `waiting`. Routes watch the objects
//! that it waits for, and their events start the next run.

mod apply;
mod artifact;
mod credentials;
mod holder;
mod install;
mod manifest;
mod readiness;
mod reference;
mod request;
mod settings;
mod yaml;

use jiff::Timestamp;
use watchpost_event::{Change, Event, digest};
use watchpost_kubernetes::Notice;
use watchpost_runtime::{Context, Failure, Function, Named, Outcome, async_trait};

use apply::{Applier, Halt};
use artifact::Puller;
use install::Install;
use readiness::Blocker;
use request::ConfigMap;
pub use settings::Settings;

const FLUX_API: &str = "fluxcd.controlplane.io/v1";
const CRD_API: &str = "apiextensions.k8s.io/v1";
const NAMESPACE: &str = "flux-system";
const OPERATOR: &str = "flux-operator";
/// The field manager that the operator's own CLI uses, so that either tool can update what the other installed.
const FIELD_MANAGER: &str = "kubectl-flux-operator";

struct FluxInstall {
    settings: Settings,
    puller: Puller,
}

#[async_trait]
impl Function for FluxInstall {
    async fn handle(&self, event: &Event, context: &Context) -> Result<Outcome, Failure> {
        let request = &self.settings.request;
        let object = &event.object;
        let is_another_map = object.kind == "ConfigMap"
            && (object.namespace.as_deref(), object.name.as_str()) != (Some(&request.namespace), &request.name);
        if event.change == Change::Deleted || is_another_map {
            return Ok(Outcome::skipped("only a change to the request, or to what it waits for, counts"));
        }
        let connection = context.connection(event).await?;
        let map: Option<ConfigMap> =
            connection.api("v1", "configmaps").within(&*request.namespace).get(&request.name).await?;
        let Some(map) = map.filter(|map| map.metadata.deletion_timestamp.is_none()) else {
            return Ok(Outcome::skipped(format!("there is no request {request}")));
        };
        if object.kind == "Secret" && !map.names_secret(&object.name) {
            return Ok(Outcome::skipped("not the request's Secret"));
        }

        let dry_run = context.dry_run;
        let applier = Applier::new(&connection, context.dry_run);
        let mut install = Install { function: self, connection: &connection, map: &map, dry_run, applier };
        let ended = install.run().await;
        if !dry_run {
            for notice in self.notices(&install, &ended) {
                if !notice.is_recorded(&connection).await? {
                    notice.record(&connection, Settings::NAME).await?;
                }
            }
        }
        Ok(outcome(install.applier, ended))
    }

    async fn clean_up(&self, event: &Event, _: &Context, purge: bool) -> Result<Outcome, Failure> {
        if purge && event.object.kind == "ConfigMap" {
            return Err(Failure::reject("flux-install never uninstalls Flux; use the Flux Operator's own command"));
        }
        Ok(Outcome::done(Vec::new()))
    }
}

impl FluxInstall {
    /// The Kubernetes Events that report the install's progress on the request ConfigMap.
    fn notices(&self, install: &Install, ended: &Result<(), Halt>) -> Vec<Notice> {
        let request = install.map.metadata.identity("v1", "ConfigMap");
        let edits = &install.applier.edits;
        // The key holds a hash of the request, so that an edited request gets Events of its own.
        let settings_digest = digest(install.map.data.iter().flat_map(|(key, value)| [key, value]));
        let notice = |warning, reason, note: &str| {
            let mut notice = Notice::warning(&request, reason, note);
            notice.warning = warning;
            notice.key = format!("{settings_digest}{note}");
            notice
        };
        let applied: Vec<_> =
            edits.iter().map(|edit| format!("{} {}", edit.target, edit.to.as_str().unwrap_or_default())).collect();
        let is_overdue = |since: &Timestamp| Timestamp::now() > *since + *self.settings.deadline;
        let last = match ended {
            Ok(()) => Some(notice(false, "Ready", "Flux is ready")),
            Err(Halt::Waiting(Blocker { message, since })) if since.as_ref().is_some_and(is_overdue) => {
                Some(notice(true, "Stalled", message))
            }
            Err(Halt::Waiting(Blocker { message, .. })) => Some(notice(false, "Waiting", message)),
            // The runtime records an identical notice on the event's object. If that is the request, the two count as
            // one Event.
            Err(Halt::Failed(failure)) if !failure.is_worth_retrying() => {
                Some(Notice::rejection(&request, &failure.to_string()))
            }
            Err(Halt::Failed(_)) => None,
        };
        let left_alone = &install.applier.left_alone;
        let mut notices = Vec::new();
        if !left_alone.is_empty() {
            notices.push(notice(false, "StandingBack", &left_alone.join("; ")));
        }
        if !applied.is_empty() {
            notices.push(notice(false, "Applied", &applied.join(", ")));
        }
        notices.extend(last);
        notices
    }
}

fn outcome(Applier { edits, unchanged, left_alone, .. }: Applier, ended: Result<(), Halt>) -> Outcome {
    let mut outcome = match ended {
        Ok(()) => Outcome::done(edits),
        Err(Halt::Waiting(blocker)) => Outcome::waiting(blocker.message).with_changes(edits),
        Err(Halt::Failed(failure)) => return Outcome::from(failure).with_changes(edits),
    };
    let mut parts = Vec::new();
    if !outcome.reason.is_empty() {
        parts.push(outcome.reason);
    }
    parts.extend(left_alone);
    if !unchanged.is_empty() {
        parts.push(format!("unchanged: {}", unchanged.join(", ")));
    }
    outcome.reason = parts.join("; ");
    outcome
}
