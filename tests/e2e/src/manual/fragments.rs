//! The blocks that are parts of files. Each parses, and names only keys that exist.

use std::fs;

use serde_json::{Map, Value};
use watchpost_event::Event;
use watchpost_lab::{Lab, repository, tool};

use super::{
    matches,
    pages::{Block, blocks_in},
};

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

/// A block marked `yml` is a part of a configuration, of the chart's values or of a function's facts.
#[test]
fn every_part_of_a_yaml_file_has_known_keys() {
    let schemas = read("infra/helm/watchpost/values.schema.json") + &read("infra/helm/watchpost/catalog.json");
    for Block { place, text, .. } in blocks_in(&["yml"]) {
        let keys: Map<_, _> = serde_saphyr::from_str(&text).expect(&place);
        for key in keys.keys() {
            assert!(schemas.contains(&format!("\"{key}\":")), "{place}: {key}");
        }
    }
}

#[test]
fn all_json_parses_and_every_event_is_one() {
    for Block { place, text, .. } in blocks_in(&["json"]) {
        let json: Value = serde_json::from_str(&text).expect(&place);
        if json.get("specversion").is_some() {
            Event::parse(text.as_bytes()).expect(&place);
        }
    }
}

#[tokio::test]
async fn all_terraform_parses_and_gives_only_inputs_that_the_modules_have() {
    let lab = Lab::default();
    for Block { place, text, .. } in blocks_in(&["hcl"]) {
        lab.run(lab.command(tool("terraform")).args(["fmt", &lab.write("main.tf", &text)])).await;

        let clouds = Some(matches(r"infra/terraform/(\w+)", &text)).filter(|named| !named.is_empty());
        let variables = clouds.unwrap_or(vec!["aws", "gcp"]).into_iter();
        let variables: String = variables.map(|cloud| read(&format!("infra/terraform/{cloud}/variables.tf"))).collect();
        let module = text.split("\noutput ").next().unwrap();
        let inputs = if module.starts_with("module ") { r"(?m)^  (\w+) +=" } else { r"(?m)^(\w+) +=" };
        for input in matches(inputs, module).into_iter().filter(|input| *input != "source") {
            assert!(variables.contains(&format!("variable \"{input}\"")), "{place}: {input}");
        }
    }
}
