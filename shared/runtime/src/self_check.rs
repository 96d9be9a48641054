//! The self-check, in which a function tests its permissions with its own identity, and changes nothing.

#[cfg(feature = "google")]
mod google;
mod history;

use watchpost_checkup::Checkup;
use watchpost_config::SecretRef;
use watchpost_kubernetes::{Connection, Error, Rule};

use crate::{Context, Needs};
pub(crate) use history::History;

/// Checks the needs that a function has declared. The function's own `examine` checks its target.
pub(crate) async fn examine(needs: &Needs, cluster: &str, context: &Context, checkup: &mut Checkup) {
    kubernetes(needs, cluster, context, checkup).await;
    for secret in &needs.secrets {
        let read = context.fleet.secret(secret).await.map(|_| "it can read its secret");
        checkup.check(read, fix_for_secret(secret));
    }
    #[cfg(feature = "google")]
    google::permissions(&needs.google, cluster, &context.fleet, checkup).await;
}

async fn kubernetes(needs: &Needs, cluster: &str, context: &Context, checkup: &mut Checkup) {
    if !needs.connection && needs.kubernetes.is_empty() {
        return;
    }
    let fix = format!("correct clusters.{cluster}.api, grant what `watchpost iam` prints, and open the network to it");
    let Some(configured) = checkup.require(context.fleet.connection(cluster).await, &fix) else { return };
    let Some(connection) = configured else {
        if needs.connection {
            checkup.problem("it has no connection to the cluster", format_args!("set clusters.{cluster}.api"));
        }
        return;
    };
    match rights(&connection, &needs.kubernetes).await {
        Ok((user, missing)) if missing.is_empty() => checkup.fine(format_args!("{user} has its rights in the cluster")),
        Ok((user, missing)) => checkup.problem(
            format_args!("{user} can't {}", missing.join(", ")),
            "install or upgrade the chart, with that user or its group in `rbac.subjects`; or apply `watchpost rbac`",
        ),
        Err(error) if error.is(401) => checkup.problem(
            format_args!("the API server does not know its identity: {error}"),
            "on EKS, give its role an access entry; elsewhere, renew its credentials",
        ),
        Err(error) => checkup.problem(
            format_args!("can't ask the API server: {error}"),
            "let the function reach the API server's port: check security groups, allowed addresses and the VPC",
        ),
    }
}

/// The name that the API server knows us by, and the permissions in `rules` that we lack.
async fn rights(connection: &Connection, rules: &[Rule]) -> Result<(String, Vec<String>), Error> {
    Ok((connection.user().await?, connection.forbidden(None, rules).await?))
}

fn fix_for_secret(secret: &SecretRef) -> String {
    match secret {
        SecretRef::File(path) => format!("mount the file {}", path.display()),
        SecretRef::AwsSecret(id) => {
            format!("create {id}, and allow secretsmanager:GetSecretValue on it and kms:Decrypt on its key")
        }
        SecretRef::GcpSecret(name) => format!("create {name}, and grant roles/secretmanager.secretAccessor on it"),
    }
}
