//! `watchpost init`

mod merge;

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use watchpost_config::Source;

use crate::output::say;

/// Declares the recipes, each with the name of its file.
macro_rules! recipes {
    ($($(#[$about:meta])* $recipe:ident => $file:literal,)+) => {
        /// A whole file that does one job.
        #[derive(Clone, Copy, clap::ValueEnum)]
        pub enum Recipe {
            $($(#[$about])* #[value(name = $file)] $recipe,)+
        }

        impl Recipe {
            fn text(self) -> &'static str {
                match self {
                    $(Self::$recipe => include_str!(concat!("../../../docs/examples/recipes/", $file, ".yaml")),)+
                }
            }

            fn tests(self) -> &'static str {
                match self {
                    $(Self::$recipe => include_str!(concat!("../../../docs/examples/recipes/", $file, ".test.yaml")),)+
                }
            }
        }
    };
}

recipes! {
    /// Report workloads whose containers keep failing, with the reason and logs
    Crashes => "crashes",
    /// Report workloads that have run out of memory
    OutOfMemory => "out-of-memory",
    /// Report rollouts that have finished or are stuck
    Rollouts => "rollouts",
    /// Report changes to a Deployment's images
    ImageChanges => "image-changes",
    /// Report failed Jobs
    FailedJobs => "failed-jobs",
    /// Report Nodes that have not been Ready for five minutes
    NotReady => "not-ready",
    /// Report Warning Events, once for each workload and reason
    WarningEvents => "warning-events",
    /// Report HelmReleases that fail and recover
    HelmReleases => "helm-releases",
    /// Report Certificates that expire within 14 days
    Certificates => "certificates",
    /// Raise an alert in Alertmanager for each failing workload
    Alertmanager => "alertmanager",
    /// Raise a PagerDuty alert for a Deployment with no Pod to serve
    Pagerduty => "pagerduty",
    /// Keep an inventory equal to the Ingresses, with PUT and DELETE
    Inventory => "inventory",
    /// Give each team's Namespace a quota and a default-deny policy
    TeamNamespaces => "team-namespaces",
    /// Keep a copy of a pull Secret in each team's Namespace
    PullSecret => "pull-secret",
    /// Delete preview Namespaces after three days
    Previews => "previews",
    /// Restart workloads when a ConfigMap or a Secret changes
    Restarts => "restarts",
}

pub fn run(paths: &[PathBuf], recipes: &[Recipe]) -> anyhow::Result<()> {
    let path: &Path = match paths {
        [] => Source::DEFAULT_PATH.as_ref(),
        [path] if !path.is_dir() => path,
        _ => anyhow::bail!("give --config the one file to write, as in rules/alerts.yaml"),
    };
    if recipes.is_empty() {
        create(path, include_str!("init.yaml"))?;
        return say(format_args!("wrote {}; edit it, and then try `watchpost plan`", path.display()));
    }
    let tests = path.with_extension("test.yaml");
    ensure!(path.exists() || !tests.exists(), "can't create {}: it exists", tests.display());
    create(path, &merge::merged(recipes.iter().map(|recipe| recipe.text())))?;
    create(&tests, &merge::merged(recipes.iter().map(|recipe| recipe.tests())))?;
    let next = "do what its first lines say, and then try `watchpost test`, `watchpost plan` and `watchpost run`";
    say(format_args!("wrote {}, with its tests in {}; {next}", path.display(), tests.display()))
}

fn create(path: &Path, text: &str) -> anyhow::Result<()> {
    let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("can't create {}", path.display()))
}
