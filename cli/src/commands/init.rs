//! `watchpost init`

mod cluster_name;
mod merge;
mod recipes;

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use clap::ValueEnum;
use watchpost_config::{Name, Source};

use crate::output::{self, say};
use recipes::Recipe;

/// The cluster's name in every recipe. It stays if there is no kubeconfig to give another.
const PLACEHOLDER: &str = "my-cluster";

#[derive(clap::Args)]
pub struct Args {
    /// One or more recipes. Give none to list them
    #[arg(value_name = "RECIPE", hide_possible_values = true)]
    recipes: Vec<Recipe>,

    /// What messages and events call this cluster [default: its name in the kubeconfig]
    #[arg(long, value_name = "NAME")]
    cluster: Option<Name>,
}

pub fn run(paths: &[PathBuf], kube_context: Option<&str>, args: Args) -> anyhow::Result<()> {
    if args.recipes.is_empty() {
        return list_recipes();
    }
    let path: &Path = match paths {
        [] => Source::DEFAULT_PATH.as_ref(),
        [path] if !path.is_dir() => path,
        _ => anyhow::bail!("give --config the one file to write, as in rules/alerts.yaml"),
    };
    let cluster = match args.cluster {
        Some(given) => Some(given),
        None => cluster_name::in_kubeconfig(kube_context).context("can't tell the cluster's name; give --cluster")?,
    };
    let cluster = cluster.as_deref().unwrap_or(PLACEHOLDER);

    let tests = path.with_extension("test.yaml");
    ensure!(path.exists() || !tests.exists(), "can't create {}: it exists", tests.display());
    let text = merge::merged(args.recipes.iter().map(|recipe| recipe.text()));
    // As YAML, since a name such as `null` needs quotes.
    let name_line = format!("cluster: {}", serde_saphyr::to_string(&cluster)?.trim_end());
    create(path, &text.replacen(&format!("cluster: {PLACEHOLDER}"), &name_line, 1))?;
    create(&tests, &merge::merged(args.recipes.iter().map(|recipe| recipe.tests())))?;

    say(format_args!("Wrote {} for the cluster {cluster}, and its tests in {}.", path.display(), tests.display()))?;
    say("Read the comments at the top of the file. Then try `watchpost test`, `watchpost plan` and `watchpost run`.")
}

fn list_recipes() -> anyhow::Result<()> {
    let recipes = Recipe::value_variants().iter().filter_map(Recipe::to_possible_value);
    let rows =
        recipes.map(|recipe| [recipe.get_name().into(), recipe.get_help().cloned().unwrap_or_default().to_string()]);
    let heading = ["RECIPE", "WHAT IT DOES"].map(String::from);
    say(output::table([heading].into_iter().chain(rows))?)?;
    say("\nName one or more to write watchpost.yaml, as in: watchpost init crashes rollouts")
}

fn create(path: &Path, text: &str) -> anyhow::Result<()> {
    let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("can't create {}", path.display()))
}
