//! Copies a Namespace's prefixed annotations or labels into the values of its Flux HelmReleases.
//!
//! A patch to an installed release makes Flux run a Helm upgrade, so none is sent that isn't needed, and they are paced.

mod cluster;
mod pace;
mod plan;
mod redact;
mod settings;

use watchpost_event::{Change, Event, Identity};
use watchpost_runtime::{Context, Edit, Failure, Function, Outcome, Status, async_trait};

use cluster::{Cluster, ReleaseName};
use pace::{Pacer, Turn};
pub use settings::Settings;

const RELEASE_API: &str = "helm.toolkit.fluxcd.io/v2";

struct NamespaceValues {
    settings: Settings,
    pacer: Pacer,
}

#[async_trait]
impl Function for NamespaceValues {
    async fn handle(&self, event: &Event, context: &Context) -> Result<Outcome, Failure> {
        let (namespace, only) = match &event.object {
            _ if event.change == Change::Deleted => return Ok(Outcome::skipped("a deletion changes nothing")),
            Identity { kind, name, .. } if kind == "Namespace" => (name, None),
            Identity { kind, name, namespace: Some(namespace), .. } if kind == "HelmRelease" => {
                (namespace, Some(name.as_str()))
            }
            _ => return Ok(Outcome::skipped("neither a Namespace nor a HelmRelease")),
        };
        let cluster = Cluster { connection: context.connection(event).await?, settings: &self.settings };
        let plans = cluster.plans(namespace, only).await?;
        let is_ours = !plans.is_empty();

        let mut own = Vec::new();
        let mut edits = Vec::new();
        let mut failures = Vec::new();
        for (release, plan) in plans {
            if plan.patch.is_none() || context.dry_run {
                edits.extend(plan.edits);
                failures.extend(plan.conflict);
            } else if plan.is_upgrade {
                own.push(release);
            } else {
                // Flux is installing the release now, and the chart may fail without these values.
                failures.extend(cluster.settle(&release, &mut edits).await.err());
            }
        }

        // Follow-ups and resyncs also patch the other waiting releases of the cluster, so that the backlog drains.
        let moves_the_line = event.change == Change::Resynced && !context.dry_run;
        if moves_the_line || !own.is_empty() {
            let turn = self.pacer.turn(&cluster, &event.cluster, !own.is_empty()).await?;
            take_turn(&cluster, turn, moves_the_line, &mut own, &mut edits, &mut failures).await;
        }

        let outcome = Outcome::partly(edits, &failures);
        Ok(match outcome.status {
            Status::Changed | Status::Unchanged if !own.is_empty() => {
                Outcome::waiting(format!("patches are paced, and {} must wait", own.len()))
                    .with_changes(outcome.changes)
            }
            Status::Unchanged if !is_ours => Outcome::skipped("there is no selected release in a live Namespace"),
            _ => outcome,
        })
    }

    async fn clean_up(&self, event: &Event, context: &Context, purge: bool) -> Result<Outcome, Failure> {
        let Identity { kind, name, namespace, .. } = &event.object;
        let Some(namespace) = namespace.as_deref().filter(|_| purge && kind == "HelmRelease") else {
            return Ok(Outcome::done(Vec::new()));
        };
        let cluster = Cluster { connection: context.connection(event).await?, settings: &self.settings };
        cluster.withdraw(namespace, name, context.dry_run).await.map(Outcome::done)
    }
}

/// Patches waiting releases in order until `room` is used up. `own` holds the event's own releases, and on return only
/// those that must still wait.
async fn take_turn(
    cluster: &Cluster<'_>,
    Turn { waiting, mut room }: Turn,
    moves_the_line: bool,
    own: &mut Vec<ReleaseName>,
    edits: &mut Vec<Edit>,
    failures: &mut Vec<Failure>,
) {
    // Releases that can't be patched could block ours for ever, so if ours are beyond `room`, try those ahead too.
    let is_behind_others = waiting.iter().skip(room).any(|release| own.contains(release));
    let others_too = moves_the_line || is_behind_others;
    for release in waiting {
        if room == 0 {
            break;
        }
        let is_own = own.iter().position(|own| *own == release).map(|at| own.remove(at)).is_some();
        // Another event's release that is not patched here still uses up room, which reserves a place for it.
        let result = if is_own || others_too { cluster.settle(&release, edits).await } else { Ok(()) };
        match result {
            Ok(()) => room -= 1,
            Err(failure) if is_own => failures.push(failure),
            Err(failure) => tracing::warn!(reason = %failure, "a waiting release could not be patched"),
        }
    }
}
