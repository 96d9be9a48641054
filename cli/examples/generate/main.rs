//! Writes the files that are generated from the functions' facts and schemas. With `--check`, it writes nothing and
//! names the stale files.
//!
//! Run this program through `infra/generate`. It is a cargo example so that `cargo install` leaves it out.
#![expect(clippy::unwrap_used, reason = "its only input is this repository")]

mod catalog;
mod keys;
mod sam;
mod values_schema;

use std::{collections::BTreeMap, env, fs, path::Path, process::ExitCode};

use watchpost_config::Config;

use catalog::Catalog;
use watchpost::functions::BuiltIn;

/// Each file's path in the repository, and what it should hold.
fn files(repository: &Path) -> Vec<(&'static str, String)> {
    let read = |path: &str| fs::read_to_string(repository.join(path)).unwrap();
    let catalog = Catalog::gather(|name| read(&format!("functions/{name}/facts.yaml")));
    let as_json = serde_json::to_string_pretty(&catalog).unwrap() + "\n";
    vec![
        ("docs/watchpost.schema.json", format!("{:#}\n", schemars::schema_for!(Config<BuiltIn>).as_value())),
        ("infra/helm/watchpost/catalog.json", as_json.clone()),
        ("infra/helm/watchpost/recipes.json", recipes(&repository.join("cli/recipes"))),
        ("infra/helm/watchpost/values.schema.json", values_schema::complete(&read("infra/sources/values.schema.json"))),
        ("infra/sam/Makefile", sam::render(&read("infra/sources/Makefile.j2"), &catalog)),
        ("infra/sam/template.yaml", sam::render(&read("infra/sources/template.yaml.j2"), &catalog)),
        ("infra/terraform/settings/catalog.json", as_json),
    ]
}

/// Each recipe's text by its name, for the chart, which can read no file outside its own folder.
fn recipes(folder: &Path) -> String {
    let mut texts = BTreeMap::new();
    for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = file.file_stem().unwrap().to_string_lossy().into_owned();
        if !name.contains(".test") {
            texts.insert(name, fs::read_to_string(file).unwrap());
        }
    }
    serde_json::to_string_pretty(&texts).unwrap() + "\n"
}

/// The working directory must be the root of the repository.
fn main() -> ExitCode {
    let only_checks = env::args().any(|argument| argument == "--check");
    let mut code = ExitCode::SUCCESS;
    for (path, fresh) in files(Path::new(".")) {
        if !only_checks {
            fs::write(path, fresh).unwrap();
        } else if fs::read_to_string(path).unwrap() != fresh {
            eprintln!("{path} is stale; run infra/generate");
            code = ExitCode::FAILURE;
        }
    }
    code
}
