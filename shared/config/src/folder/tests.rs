use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Config, Source};

const BASE: (&str, &str) = ("base.yaml", "cluster: prod\nsinks: {out: {stdout: {}}}\n");
const ROUTE: &str = "routes:\n  - {name: pods, watch: {apiVersion: v1, kind: Pod}, sink: out}\n";

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

/// An error's paths are made relative to the folder.
fn read(folder: &TempDir) -> Result<Config<Value>, String> {
    let config = Source::find(Some(folder.path())).and_then(|source| Config::parse(&source));
    config.map_err(|error| error.to_string().replace(&format!("{}/", folder.path().display()), ""))
}

#[test]
fn each_file_adds_its_own_things_and_may_repeat_a_plain_value() {
    let hook = |name| format!("cluster: prod\nfunctions: {{webhook: {{sink: local, hooks: {{{name}: {{a: 1}}}}}}}}");
    let files = folder(&[
        BASE,
        ("blue.yaml", &hook("blue")),
        ("teams/green/hooks.YML", &hook("green")),
        ("routes.yaml", ROUTE),
        ("more.yaml", &ROUTE.replace("pods", "more")),
        ("empty.yaml", "# nothing yet\n---\n"),
        ("commented.yaml", "routes:\n#  - name: old\n"),
    ]);
    let config = read(&files).unwrap();
    assert_eq!(config.functions, json!({"webhook": {"sink": "local", "hooks": {"blue": {"a": 1}, "green": {"a": 1}}}}));
    assert_eq!(config.routes.iter().map(|route| route.name.to_string()).collect::<Vec<_>>(), ["more", "pods"]);

    let source = Source::find(Some(files.path())).unwrap();
    assert_eq!(source.folder_of(&["functions", "webhook", "hooks", "green"]), files.path().join("teams/green"));
    assert_eq!(source.folder(), files.path());
}

#[test]
fn a_file_means_in_a_folder_what_it_means_alone_however_it_was_saved() {
    let text = r#"functions:
  f:
    first: &shared {number: 7, text: "7", truth: true, tagged: !!str 8, list: [a, [b], {c: d}, [], {}]}
    second: {<<: *shared, number: 9}
    comma: a, b [c]
    block: |
      "one" \ #two
        é: three
    folded: one
      two

      three
"#;
    let alone = Config::<Value>::parse(&Source::new("alone", text)).unwrap().functions;
    for saved in [text.to_owned(), text.replace('\n', "\r\n"), format!("\u{feff}{text}"), format!("---\n{text}---\n")] {
        assert_eq!(read(&folder(&[BASE, ("f.yaml", &saved)])).unwrap().functions, alone, "{saved:?}");
    }
}

#[test]
fn an_error_names_its_own_file_and_line_and_a_second_definition_names_both() {
    let hook = "functions:\n  webhook:\n    hooks:\n      h: {}\n";
    for (first, second, expected) in [
        ("", "tuning:\n  maxBackof: 1s", "b.yaml:2:3: unknown key `maxBackof`"),
        ("", &ROUTE.replace("sink: out", "sink: uot"), "b.yaml:2:60: there is no sink `uot`"),
        ("", "routes: [\n", "b.yaml:"),
        ("", "- a list", "b.yaml:1:1: expected keys and values"),
        ("", "tuning: {}\n---\nroutes: []", "a second YAML document"),
        (hook, hook, "b.yaml:4:7: `functions.webhook.hooks.h` is also defined at a.yaml:4"),
        (ROUTE, ROUTE, "b.yaml:2:12: the route `pods` is also defined at a.yaml:2"),
        ("cluster: prod", "\ncluster: test", "b.yaml:2:1: `cluster` is also defined at a.yaml:1"),
    ] {
        let error = read(&folder(&[BASE, ("a.yaml", first), ("b.yaml", second)])).unwrap_err();
        assert!(error.contains(expected), "{expected}: {error}");
    }
    assert!(read(&folder(&[("notes.txt", "")])).unwrap_err().starts_with("there is no .yaml or .yml file"));
}

#[test]
fn backups_hidden_files_and_the_links_of_a_mounted_config_map_count_for_nothing() {
    let copies = ["..2026_01_01/r.yaml", "r.yaml~", "r.yaml.bak", "#r.yaml#", ".r.yaml", ".git/r.yaml"];
    let files = folder(&[&[BASE], &copies.map(|name| (name, ROUTE))[..]].concat());
    for (link, target) in [("..data", "..2026_01_01"), ("r.yaml", "..data/r.yaml"), (".#r.yaml", "nowhere")] {
        symlink(target, files.path().join(link)).unwrap();
    }
    assert_eq!(read(&files).unwrap().routes.len(), 1);

    // A file that can't be read may hold routes, so it is not passed over.
    symlink("nowhere", files.path().join("lost.yaml")).unwrap();
    assert!(read(&files).unwrap_err().contains("lost.yaml"));
}

#[test]
fn tests_and_their_objects_are_no_configuration_and_each_file_has_its_own_tests() {
    let others = ["base.test.yaml", "more.test.yml", "other.test.yaml", "team/a.test.yaml", "testdata/pod.yaml"];
    let files = folder(&[&[BASE, ("other.yaml", ROUTE)], &others.map(|name| (name, "kind: Pod"))[..]].concat());
    assert_eq!(read(&files).unwrap().routes.len(), 1);

    let tests_of = |names: &[&str]| {
        let paths: Vec<_> = names.iter().map(|name| files.path().join(name)).collect();
        let tests = Source::find_all(&paths).unwrap().test_files().unwrap();
        tests.iter().map(|test| test.strip_prefix(files.path()).unwrap().display().to_string()).collect::<Vec<_>>()
    };
    assert_eq!(tests_of(&[""]), others[..4]);
    assert_eq!(tests_of(&["base.yaml"]), others[..2]);
    assert_eq!(tests_of(&["base.yaml", "other.yaml"]), others[..3]);
}

#[test]
fn several_paths_merge_as_a_folder_does() {
    let files = folder(&[BASE, ("teams/blue.yaml", ROUTE)]);
    let source = Source::find_all(&["base.yaml", "teams"].map(|name| files.path().join(name))).unwrap();
    assert_eq!(Config::<Value>::parse(&source).unwrap().routes.len(), 1);
    assert_eq!(source.folder(), files.path());
    assert_eq!(source.read_again().unwrap().unwrap(), source);
}
