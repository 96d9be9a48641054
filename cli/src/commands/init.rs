//! `watchpost init`

mod cluster_name;
mod merge;
mod recipes;

use std::{
    collections::BTreeMap,
    env,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use clap::ValueEnum;
use serde::Deserialize;
use serde_json::Value;
use watchpost_config::{Name, Source};
use watchpost_runtime::Catalog;

use crate::{
    functions::BuiltIn,
    output::{self, say},
};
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
    let path = file_to_write(paths)?;
    let cluster = match args.cluster {
        Some(given) => Some(given),
        None => cluster_name::in_kubeconfig(kube_context).context("can't tell the cluster's name; give --cluster")?,
    };
    let cluster = cluster.as_deref().unwrap_or(PLACEHOLDER);

    let tests = path.with_extension("test.yaml");
    for file in [path, &tests] {
        let advice = "to add recipes, write them to another file with --config, and keep both in one folder";
        ensure!(!file.exists(), "{} exists already; {advice}", file.display());
    }
    let text = merge::merged(args.recipes.iter().map(|recipe| recipe.text()));
    ensure_functions_are_built_in(&text)?;
    // As YAML, since a name such as `null` needs quotes.
    let name_line = format!("cluster: {}", serde_saphyr::to_string(&cluster)?.trim_end());
    create(path, &text.replacen(&format!("cluster: {PLACEHOLDER}"), &name_line, 1))?;
    create(&tests, &merge::merged(args.recipes.iter().map(|recipe| recipe.tests())))?;

    say(format_args!("Wrote {} for the cluster {cluster}, and its tests in {}.", path.display(), tests.display()))?;
    let is_found_by_default = paths.is_empty() && env::var_os("WATCHPOST_CONFIG").is_none();
    let flag = if is_found_by_default { String::new() } else { format!(", each with `-c {}`", path.display()) };
    say("Read the comments at the top of the file.")?;
    say(format_args!("Then try `watchpost test`, `watchpost plan` and `watchpost run`{flag}."))
}

/// A build that lacks one of the file's functions would refuse the whole file.
fn ensure_functions_are_built_in(text: &str) -> anyhow::Result<()> {
    #[derive(Deserialize)]
    struct Outline {
        functions: BTreeMap<String, Value>,
    }
    let Outline { functions } = serde_saphyr::from_str(text)?;
    functions.keys().try_for_each(|name| BuiltIn::admit(name)).map_err(anyhow::Error::msg)
}

/// `paths` are those of `--config`.
fn file_to_write(paths: &[PathBuf]) -> anyhow::Result<&Path> {
    let is_configuration = |path: &Path| {
        let is_yaml = path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml");
        let is_of_tests = path.with_extension("").extension().is_some_and(|extension| extension == "test");
        is_yaml && !is_of_tests
    };
    match paths {
        [] => Ok(Source::DEFAULT_PATH.as_ref()),
        [path] if is_configuration(path) => Ok(path),
        _ => anyhow::bail!("give --config the one configuration file to write, as in rules/alerts.yaml"),
    }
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
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        File::create_new(path)?.write_all(text.as_bytes())
    };
    write().with_context(|| format!("can't create {}", path.display()))
}
