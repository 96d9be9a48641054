//! The files that are made from the functions' facts and schemas. `infra/generate` writes them.

mod catalog;
mod keys;
mod sam;
mod values_schema;

use std::{env, fs, path::Path};

use watchpost_config::Config;

use crate::functions::BuiltIn;
use catalog::Catalog;

/// Each file's path in the repository, and what it should hold.
fn files(repository: &Path) -> Vec<(&'static str, String)> {
    let read = |path: &str| fs::read_to_string(repository.join(path)).unwrap();
    let catalog = Catalog::gather(|name| read(&format!("functions/{name}/facts.yaml")));
    let as_json = serde_json::to_string_pretty(&catalog).unwrap() + "\n";
    vec![
        ("docs/watchpost.schema.json", format!("{:#}\n", schemars::schema_for!(Config<BuiltIn>).as_value())),
        ("infra/helm/watchpost/catalog.json", as_json.clone()),
        ("infra/helm/watchpost/values.schema.json", values_schema::complete(&read("infra/sources/values.schema.json"))),
        ("infra/sam/Makefile", sam::render(&read("infra/sources/Makefile.j2"), &catalog)),
        ("infra/sam/template.yaml", sam::render(&read("infra/sources/template.yaml.j2"), &catalog)),
        ("infra/terraform/settings/catalog.json", as_json),
    ]
}

#[test]
fn every_generated_file_is_fresh() {
    let repository = Path::new(&env::var("CARGO_MANIFEST_DIR").unwrap()).join("..");
    for (path, fresh) in files(&repository) {
        if env::var_os("WATCHPOST_GENERATE").is_some() {
            fs::write(repository.join(path), &fresh).unwrap();
        }
        assert!(fs::read_to_string(repository.join(path)).unwrap() == fresh, "{path} is stale; run infra/generate");
    }
}
