//! Relay mode: leaves the script for the operator's JenkinsScript controller to run.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use sha2::{Digest, Sha256};
use watchpost_kubernetes::Meta;
use watchpost_runtime::{Edit, Failure};

use super::{
    API,
    objects::{Jenkins, owning_jenkins},
};
use crate::{
    Task,
    library::{Difference, Library},
    script::Document,
};

/// The name of both the ConfigMap and the JenkinsScript, as in the operator's own controller. `facts.yaml` grants
/// permissions on this name.
const NAME: &str = "jenkins-shared-libraries-controller";
const SCRIPT_KEY: &str = "context";
const SCRIPT_HASH: &str = "watchpost/script-sha256";

#[derive(Deserialize)]
struct Object {
    metadata: Meta,
    #[serde(default)]
    data: BTreeMap<String, String>,
}

/// The Jenkins that the ConfigMap belongs to.
pub(super) async fn relay_owner(task: &Task<'_>) -> Result<Option<String>, Failure> {
    let map: Option<Object> = task.api("v1", "configmaps").get(NAME).await?;
    Ok(map.and_then(|map| owning_jenkins(&map.metadata).map(Into::into)))
}

pub(super) async fn hand_over(
    task: &Task<'_>,
    jenkins: &Jenkins,
    libraries: Vec<Library>,
    edits: &mut Vec<Edit>,
) -> Result<(), Failure> {
    let document = Document::new(&task.event.cluster, task.namespace, libraries, false);
    let script = document.script();
    write_config_map(task, jenkins, &document, &script, edits).await?;
    renew_script(task, jenkins, &hex::encode(Sha256::digest(&script)), edits).await
}

async fn write_config_map(
    task: &Task<'_>,
    jenkins: &Jenkins,
    document: &Document,
    script: &str,
    edits: &mut Vec<Edit>,
) -> Result<(), Failure> {
    let api = task.api("v1", "configmaps");
    let found: Option<Object> = api.get(NAME).await?;
    let old_script = found.as_ref().and_then(|map| map.data.get(SCRIPT_KEY));
    let mut owners = found.as_ref().map(|map| map.metadata.owner_references.clone()).unwrap_or_default();
    if old_script.is_some_and(|old| old == script) && owners.iter().any(|owner| owner["uid"] == jenkins.metadata.uid) {
        return Ok(());
    }
    owners.retain(|owner| owner["kind"] != "Jenkins");
    owners.push(jenkins.as_owner());
    let mut map = json!({
        "metadata": {"name": NAME, "labels": {"app": jenkins.metadata.name}, "ownerReferences": owners},
        "data": {SCRIPT_KEY: script},
    });
    match &found {
        _ if task.context.dry_run => {}
        None => drop(api.create::<IgnoredAny>(&map).await?),
        Some(found) => {
            map["metadata"]["resourceVersion"] = found.metadata.resource_version.as_str().into();
            api.patch::<IgnoredAny>(NAME, &map).await?;
        }
    }

    let before = old_script.and_then(|old| Document::from_script(old)).map(|old| old.libraries).unwrap_or_default();
    let target = format!("Jenkins/{}/{}", task.namespace, jenkins.metadata.name);
    edits.extend(differences(&before, &document.libraries).map(|difference| difference.edit(&target)));
    Ok(())
}

fn differences(before: &[Library], after: &[Library]) -> impl Iterator<Item = Difference> {
    let named = |list: &[Library], like: &Library| {
        list.iter().find(|library| !library.faulty && library.name == like.name).cloned()
    };
    let difference = |from, to| Difference { from, to, adds_tag_discovery: false };
    let declared = after.iter().filter(|library| !library.faulty);
    let kept = declared.map(move |library| difference(named(before, library), Some(library.clone())));

    let is_spared =
        |library: &Library| after.iter().any(|other| other.name == library.name || other.name.trim().is_empty());
    let removed = before.iter().filter(move |library| !library.faulty && !is_spared(library));
    kept.filter(|difference| difference.from != difference.to)
        .chain(removed.map(move |library| difference(Some(library.clone()), None)))
}

/// Recreates the JenkinsScript if the script or its Jenkins has changed, because a JenkinsScript runs only once. The
/// script is compared by the hash on the object, so a crash just after the ConfigMap is written loses nothing.
async fn renew_script(task: &Task<'_>, jenkins: &Jenkins, hash: &str, edits: &mut Vec<Edit>) -> Result<(), Failure> {
    let api = task.api(API, "jenkinsscripts");
    let found = api.get::<Object>(NAME).await?.map(|script| script.metadata);
    let old_hash = found.as_ref().and_then(|script| script.annotations.get(SCRIPT_HASH)).cloned();
    let was_for_another = found
        .iter()
        .flat_map(|script| &script.owner_references)
        .any(|owner| owner["kind"] == "Jenkins" && owner["uid"] != jenkins.metadata.uid);
    if old_hash.as_deref() == Some(hash) && !was_for_another {
        return Ok(());
    }
    if !task.context.dry_run {
        if let Some(old) = &found {
            api.delete(old).await?;
        }
        let script = json!({
            "apiVersion": API,
            "kind": "JenkinsScript",
            "metadata": {"name": NAME, "annotations": {SCRIPT_HASH: hash}, "ownerReferences": [jenkins.as_owner()]},
            "spec": {"sourceConfigMapName": NAME, "ownerName": jenkins.metadata.name},
        });
        api.create::<IgnoredAny>(&script).await?;
    }
    edits.push(Edit::new(format!("JenkinsScript/{}/{NAME}", task.namespace), SCRIPT_HASH, old_hash, hash));
    Ok(())
}
