//! Kubernetes' own fixtures, which have each kind with every field filled, in both encodings.

use std::{fs, sync::LazyLock};

use proptest::{prelude::*, sample::Index};
use serde::de::IgnoredAny;
use serde_json::Value;
use watchpost_event::{FieldPath, Projection, View};
use watchpost_lab::{Lab, repository, tool};
use watchpost_protobuf::{Error, Reader, releases};

use crate::support::text;

/// Each stable kind of a release, as JSON and as protobuf.
fn fixtures(minor: u32) -> Vec<(Value, Vec<u8>)> {
    let files = tool("kubernetes-api").join(format!("{minor}/api/testdata/HEAD")).read_dir().unwrap();
    let mut fixtures = Vec::new();
    for path in files.map(|file| file.unwrap().path()).filter(|path| path.extension().unwrap() == "json") {
        let object: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        let is_stable = !["alpha", "beta"].iter().any(|stage| text(&object, "/apiVersion").contains(stage));
        // An Eviction holds another object's type, which protobuf lacks. It can't be watched anyway.
        if is_stable && object["metadata"]["uid"].is_string() && object["kind"] != "Eviction" {
            fixtures.push((object, fs::read(path.with_extension("pb")).unwrap()));
        }
    }
    fixtures
}

fn read(minor: u32, object: &Value, protobuf: &[u8], paths: &[FieldPath]) -> Result<Vec<u8>, Error> {
    let mut json = Vec::new();
    Reader::new(text(object, "/apiVersion"), text(object, "/kind"), minor, paths)?.object(protobuf, &mut json)?;
    Ok(json)
}

/// Paths that together select all of an object that protobuf has.
fn every_path(object: &Value) -> Vec<FieldPath> {
    let keys = object.as_object().unwrap().keys().filter(|key| *key != "apiVersion" && *key != "kind");
    let mut paths: Vec<_> = keys.map(|key| FieldPath::of([key.as_str()])).collect();
    if object["kind"] == "StatefulSet" {
        // Its claim templates have a type in JSON alone, so a route on the whole of its `spec` reads JSON.
        let spec = object["spec"].as_object().unwrap().keys().filter(|key| *key != "volumeClaimTemplates");
        paths.retain(|path| !path.starts_with(&["spec"]));
        paths.extend(spec.map(|key| FieldPath::of(["spec", key])));
        paths.extend(
            ["metadata", "spec", "status"].map(|key| format!("spec.volumeClaimTemplates[*].{key}").parse().unwrap()),
        );
    }
    paths
}

#[test]
fn every_stable_kind_of_every_release_reads_as_its_json() {
    for minor in releases() {
        let fixtures = fixtures(minor);
        assert!(fixtures.len() >= 55, "1.{minor} has {}", fixtures.len());
        for (object, protobuf) in fixtures {
            let mut expected = object.clone();
            expected.as_object_mut().unwrap().retain(|key, _| key != "apiVersion" && key != "kind");
            let paths = every_path(&object);
            let about = format!("{} in 1.{minor}", object["kind"]);
            let json = read(minor, &object, &protobuf, &paths).expect(&about);
            assert_eq!(serde_json::from_slice::<Value>(&json).unwrap(), expected, "{about}");
        }
    }
}

/// A reader of every field, and the protobuf to damage, for each kind of the latest release.
static SAMPLES: LazyLock<Vec<(Reader, Vec<u8>)>> = LazyLock::new(|| {
    let minor = *releases().end();
    let reader =
        |object: &Value| Reader::new(text(object, "/apiVersion"), text(object, "/kind"), minor, &every_path(object));
    fixtures(minor).into_iter().map(|(object, protobuf)| (reader(&object).unwrap(), protobuf)).collect()
});

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn fuzz_protobuf_of_every_kind_gives_json_or_an_error(
        kind: Index,
        damages in prop::collection::vec(any::<(Index, u8)>(), 1..4),
    ) {
        let (reader, sample) = kind.get(&SAMPLES);
        let mut damaged = sample.clone();
        for (place, byte) in damages {
            *place.get_mut(&mut damaged) = byte;
        }
        let mut json = Vec::new();
        if reader.object(&damaged, &mut json).is_ok() {
            prop_assert!(serde_json::from_slice::<IgnoredAny>(&json).is_ok());
        }
    }
}

/// Every path into a value, with each way to step into a list or a map.
fn paths_into(value: &Value, above: &str, paths: &mut Vec<String>) {
    paths.push(above.into());
    match value {
        Value::Object(entries) => {
            paths.extend([format!("{above}.absent"), format!(r#"{above}["l*"]"#)]);
            for (key, value) in entries {
                paths_into(value, &format!("{above}[{key:?}]"), paths);
            }
        }
        Value::Array(items) => {
            paths.extend([format!("{above}[0]"), format!("{above}[name=nameValue].image")]);
            paths_into(&items[0], &format!("{above}[*]"), paths);
        }
        _ => {}
    }
}

#[test]
fn each_path_alone_selects_what_it_does_in_json() {
    let minor = *releases().end();
    let kinds = ["Pod", "Node", "Secret", "Service"];
    for (object, protobuf) in fixtures(minor).iter().filter(|(object, _)| kinds.contains(&text(object, "/kind"))) {
        let whole = object.to_string().into_bytes();
        let mut paths = Vec::new();
        for (key, value) in object.as_object().unwrap() {
            paths_into(value, key, &mut paths);
        }
        // One in seven, for speed. That is still some hundreds.
        for path in paths.iter().step_by(7).map(|path| path.parse::<FieldPath>().unwrap()) {
            let projection = Projection::new("v1", "Kind", std::slice::from_ref(&path));
            let view = View::new("v1", "Kind", vec![path.clone()], false);
            let ours = read(minor, object, protobuf, &projection.paths().cloned().collect::<Vec<_>>()).unwrap();
            assert_eq!(projection.skim(&ours).unwrap().object(), projection.skim(&whole).unwrap().object(), "{path}");
            assert_eq!(view.apply(&ours).unwrap(), view.apply(&whole).unwrap(), "{path}");
        }
    }
}

#[tokio::test]
async fn the_table_is_what_its_generator_writes() {
    let lab = Lab::default();
    let folder = repository().join("shared/protobuf");
    let mut go = lab.command(tool("go"));
    go.args(["run", "."]).arg(tool("kubernetes-api")).current_dir(folder.join("generate"));
    go.envs([("CGO_ENABLED", "0"), ("GOTOOLCHAIN", "local"), ("GOPROXY", "off")]);
    go.env("GOCACHE", tool("kubernetes-api").join("build-cache"));
    assert!(lab.run(&mut go).await == fs::read_to_string(folder.join("src/table.txt")).unwrap());
}
