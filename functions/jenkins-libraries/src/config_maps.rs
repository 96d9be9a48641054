//! Libraries declared in ConfigMaps, for a Jenkins with no operator.

use std::collections::BTreeMap;

use serde::Deserialize;
use watchpost_kubernetes::{Meta, Notice};
use watchpost_runtime::{Failure, Named, Outcome};

use crate::{
    MAX_ROUNDS, Settings, Task,
    library::{Library, Wanted},
    script::Report,
    still_changing,
};

pub(crate) const LABEL: &str = "watchpost/jenkins-library";
const KEYS: [&str; 5] = ["name", "url", "tag", "credentialsId", "implicit"];

#[derive(Deserialize)]
struct ConfigMap {
    metadata: Meta,
    #[serde(default)]
    data: BTreeMap<String, String>,
}

impl ConfigMap {
    fn library(&self) -> Result<Library, String> {
        if let Some(key) = self.data.keys().find(|key| !KEYS.contains(&key.as_str())) {
            return Err(format!("unknown key `{key}`; the keys are: {}", KEYS.join(", ")));
        }
        let required = |key| self.data.get(key).cloned().ok_or_else(|| format!("the key `{key}` is missing"));
        let implicit = self.data.get("implicit").map(|text| text.trim().to_lowercase().parse()).transpose();
        Ok(Library {
            name: required("name")?,
            url: required("url")?,
            tag: required("tag")?,
            credentials_id: self.data.get("credentialsId").cloned(),
            implicit: implicit.map_err(|_| r#"`implicit` is neither "true" nor "false""#)?,
            faulty: false,
        })
    }
}

pub(crate) async fn reconcile(task: &Task<'_>) -> Result<Outcome, Failure> {
    let mut edits = Vec::new();
    let mut applied = None::<(Vec<Library>, Report)>;
    for _ in 0..MAX_ROUNDS {
        let mut maps: Vec<ConfigMap> = task.api("v1", "configmaps").list(LABEL).await?;
        maps.retain(|map| map.metadata.deletion_timestamp.is_none());
        maps.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        let mut wanted = Wanted::default();
        let mut declare = |map: &ConfigMap| {
            let library =
                map.library().inspect_err(|_| wanted.keep(map.data.get("name").map_or("", String::as_str)))?;
            wanted.add(&library, format!("ConfigMap {}", map.metadata.name)).map(|()| library)
        };
        let declared: Vec<_> = maps.iter().map(&mut declare).collect();
        let libraries = wanted.into_list();

        // Another event may be writing at the same time, so finish only when a fresh read matches what we last sent.
        let Some((_, report)) = applied.as_ref().filter(|(sent, _)| *sent == libraries) else {
            let report = task.run_directly(None, libraries.clone(), &mut edits).await?;
            applied = Some((libraries, report));
            continue;
        };

        let mut failures = Vec::new();
        for (ConfigMap { metadata, .. }, library) in maps.iter().zip(declared) {
            let Some(problem) = library.map_or_else(Some, |library| report.rejection(&library)) else { continue };
            if task.is_about("ConfigMap", metadata) {
                failures.push(Failure::reject(problem));
            } else if !task.context.dry_run {
                // A ConfigMap has no status, so record an Event. The runtime does that only for the event's own object.
                let notice = Notice::rejection(&metadata.identity("v1", "ConfigMap"), &problem);
                notice.record(&task.connection, Settings::NAME).await?;
            }
        }
        return Ok(Outcome::partly(edits, &failures));
    }
    Ok(still_changing(edits))
}
