//! `functions.script`

use std::{collections::BTreeMap, env, num::NonZeroU16, path::PathBuf, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use watchpost_config::{LOCAL_SINK, Located, Name, Route, Source};
use watchpost_runtime::{
    Function, Named, Needs,
    entries::{EntrySecrets, Permission, SecretSource},
    facts,
};

use crate::{
    NAMING, Scripts,
    scratch::Scratch,
    script::{Script, WrittenScript},
    slots::Slots,
};

/// The variable that overrides the folder where programs run. The chart and the AWS module set it, since they keep the
/// configuration apart from the code.
const FOLDER_VARIABLE: &str = "WATCHPOST_SCRIPT_FOLDER";

/// Runs a program for each event.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Where its events go.
    sink: Option<Located<String>>,
    /// How many programs may run at once. The default is three more than there are scripts.
    concurrency: Option<NonZeroU16>,
    /// By name. Each is a route, and the program to run for its events.
    #[serde(deserialize_with = "scripts")]
    #[schemars(with = "BTreeMap<String, WrittenScript>")]
    scripts: BTreeMap<Name, Arc<Script>>,
    /// The folder of the file that defines each script.
    #[serde(skip)]
    folders: BTreeMap<Name, PathBuf>,
}

fn scripts<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<Name, Arc<Script>>, D::Error> {
    let scripts = BTreeMap::<Name, Arc<Script>>::deserialize(from)?;
    if scripts.is_empty() {
        return Err(de::Error::custom("there is no script; each needs a name, a `watch` and a `command`"));
    }
    NAMING.check(&scripts).map_err(de::Error::custom)?;
    Ok(scripts)
}

impl Settings {
    /// The folder where a script runs. It is absolute, because a program's relative path is joined to it.
    fn folder(&self, script: &Name) -> PathBuf {
        let chosen = env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty());
        let folder = chosen.map(PathBuf::from).or_else(|| self.folders.get(script).cloned()).unwrap_or_default();
        env::current_dir().unwrap_or_default().join(folder).components().collect()
    }

    fn permissions(&self) -> impl Iterator<Item = &Permission> {
        self.scripts.values().flat_map(|script| &script.permissions)
    }
}

impl Named for Settings {
    const NAME: &str = "script";
}

impl watchpost_runtime::Settings for Settings {
    fn sink(&self) -> Option<&Located<String>> {
        self.sink.as_ref()
    }

    fn routes(&self) -> Vec<Route> {
        self.scripts.iter().map(|(name, script)| NAMING.route(name, &script.route)).collect()
    }

    fn needs(&self, _cluster: &str) -> Needs {
        let mut needs = facts::needs(include_str!("../facts.yaml"), &serde_json::Value::Null);
        needs.kubernetes = self.permissions().flat_map(Permission::rules).collect();
        needs.connection = !needs.kubernetes.is_empty();
        needs.secrets = SecretSource::stored(self.scripts.values().flat_map(|script| script.secret_sources()));
        needs
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> = self.permissions().flat_map(Permission::warnings).collect();
        if self.sink.as_ref().is_none_or(|sink| **sink == LOCAL_SINK) {
            warnings.push(
                "a `local` script can reach all that the forwarder can; its `permissions` do not limit it".into(),
            );
        }
        if self.concurrency.is_some_and(|limit| usize::from(limit.get()) < self.scripts.len()) {
            warnings.push("`concurrency` is below the number of scripts, so they will wait for each other".into());
        }
        warnings
    }

    fn take_folders_from(&mut self, source: &Source) {
        for name in self.scripts.keys() {
            self.folders.insert(name.clone(), source.folder_of(&["functions", Self::NAME, "scripts", name]).into());
        }
    }

    fn check_machine(&self) -> Result<(), String> {
        Scratch::new()?;
        for (name, script) in &self.scripts {
            script.check_program(&self.folder(name)).map_err(|lack| format!("script {name}: {lack}"))?;
        }
        Ok(())
    }

    fn secrets(&self) -> Vec<EntrySecrets> {
        self.scripts.iter().map(|(name, script)| NAMING.secrets(name, script.secret_sources())).collect()
    }

    fn start(&self) -> Box<dyn Function> {
        let by_name: BTreeMap<_, _> =
            self.scripts.iter().map(|(name, script)| (name.to_string(), script.clone())).collect();
        let slots = Slots::new(by_name.keys().cloned().collect(), self.concurrency);
        let folders = self.scripts.keys().map(|name| (name.to_string(), self.folder(name))).collect();
        Box::new(Scripts { by_name, folders, slots })
    }
}
