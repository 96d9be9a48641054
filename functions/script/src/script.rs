//! One script: a route, and the program to run for its events.

use std::{collections::BTreeMap, env, ffi::OsString, path::Path};

use serde::Deserialize;
use watchpost_config::{Origin, Route, with_route_keys};
use watchpost_event::digest;
use watchpost_runtime::entries::{Permission, SecretSource};

use crate::{
    command::CommandLine,
    variables::{self, Setting},
};

with_route_keys! {
    /// A route, and the program to run for its events.
    #[schemars(rename = "Script")]
    pub(crate) struct WrittenScript {
        /// The program and its arguments. No shell reads them.
        #[schemars(with = "Vec<String>")]
        command: CommandLine,
        /// What it may do in the event's cluster. With any, `KUBECONFIG` leads there.
        #[serde(default)]
        permissions: Vec<Permission>,
        /// More variables, by name.
        #[serde(default)]
        env: BTreeMap<String, Setting>,
        /// Whether a dry run starts it too, with `WATCHPOST_DRY_RUN=true`.
        #[serde(default)]
        dry_run: bool,
    }
}

#[derive(Deserialize)]
#[serde(try_from = "WrittenScript")]
pub(crate) struct Script {
    /// The script's route. Its name is a placeholder, which `Settings::routes` replaces.
    pub route: Route,
    pub command: CommandLine,
    pub permissions: Vec<Permission>,
    pub env: BTreeMap<String, Setting>,
    pub takes_dry_runs: bool,
}

impl TryFrom<WrittenScript> for Script {
    type Error = String;

    fn try_from(written: WrittenScript) -> Result<Self, String> {
        Self::assemble(written).map_err(|problem| format!("in this script, {problem}"))
    }
}

impl Script {
    fn assemble(written: WrittenScript) -> Result<Self, String> {
        let mut route = written.complete(Route::new("script", "", "", &[]));
        route.check()?;
        written.permissions.iter().try_for_each(Permission::check)?;
        written.env.keys().try_for_each(|name| variables::check_name(name))?;

        // Checkpoints store this hash, so its recipe must not change. Secrets are left out, so that changing a token
        // does not resend every object.
        let plain_variables = written.env.iter().filter_map(|(name, value)| Some(format!("{name}={}", value.text()?)));
        route.origin = Origin::Entry { action: digest([digest(written.command.words()), digest(plain_variables)]) };

        Ok(Self {
            route,
            command: written.command,
            permissions: written.permissions,
            env: written.env,
            takes_dry_runs: written.dry_run,
        })
    }

    pub fn secret_sources(&self) -> impl Iterator<Item = &SecretSource> {
        self.env.values().filter_map(Setting::map)
    }

    /// The `PATH` to search for the script's program: the one in its `env`, or else ours.
    pub fn search_path(&self) -> OsString {
        let own = self.env.get("PATH").and_then(Setting::text);
        own.map_or_else(|| env::var_os("PATH").unwrap_or_default(), OsString::from)
    }

    /// Checks for problems that would keep the script's program from starting in `folder`.
    pub fn check_program(&self, folder: &Path) -> Result<(), String> {
        self.command.check(folder, &self.search_path())
    }
}
