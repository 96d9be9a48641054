//! Asks Google which of a function's permissions it holds in a cluster's project.

use serde::Deserialize;
use serde_json::json;
use watchpost_checkup::Checkup;
use watchpost_cloud::{Fleet, google::Service};
use watchpost_config::Cluster;
use watchpost_kubernetes::Error;

const RESOURCE_MANAGER: Service =
    Service { name: "CLOUDRESOURCEMANAGER", url: "https://cloudresourcemanager.googleapis.com/" };

#[derive(Deserialize)]
struct Held {
    /// Google leaves out an empty list.
    #[serde(default)]
    permissions: Vec<String>,
}

pub(super) async fn permissions(needed: &[&str], cluster: &str, fleet: &Fleet, checkup: &mut Checkup) {
    let Some(project) = fleet.settings(cluster).and_then(Cluster::google_project) else { return };
    if needed.is_empty() {
        return;
    }
    let fix = "enable cloudresourcemanager.googleapis.com in the function's project, and correct the cluster's project";
    let Some(missing) = checkup.require(missing(needed, project, fleet).await, fix) else { return };
    checkup.expect(
        missing.is_empty(),
        &format!("it has its permissions in the project {project}"),
        &format!("it lacks {} in the project {project}", missing.join(", ")),
        "grant its service account a role with those permissions there",
    );
}

async fn missing(needed: &[&str], project: &str, fleet: &Fleet) -> Result<Vec<String>, Error> {
    let method = format!("{project}:testIamPermissions");
    let question = json!({"permissions": needed});
    let held: Held =
        fleet.google().await?.call(RESOURCE_MANAGER, &["v1", "projects", &method], Some(&question)).await?;
    Ok(needed.iter().map(ToString::to_string).filter(|name| !held.permissions.contains(name)).collect())
}
