use std::time::Duration;

use serde::de::IgnoredAny;

use super::*;

const CLEAN: &str = "\
cluster: prod
sinks:
  console: {stdout: {}}
routes:
  - name: images
    watch: {apiVersion: v1, kind: Pod, namespaces: [shop, web], labelSelector: app=web}
    fields: ['spec.containers[*].image']
    resync: 90m
    sink: console
";

fn parse(text: &str) -> Result<Config<IgnoredAny>, Error> {
    Config::parse(&Source::new("watchpost.yaml", text))
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let meaning = |text: &str| {
        let route = parse(text).unwrap().routes.remove(0);
        format!("{:?}", (&*route.name, route.watch, route.fields, route.resync))
    };
    for variant in [
        format!("\u{feff}{CLEAN}"),
        format!("---\n{CLEAN}"),
        format!("{CLEAN}---"),
        format!("---\n# Source: a template\n---\n{CLEAN}...\n--- # the end\r\n\n# of it\n---\n"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace("[shop, web]", "'shop, web,'"),
        CLEAN.replace("90m", "1h30m"),
        CLEAN.replace("[shop, web]", "&mine [shop, web]"),
        format!("{CLEAN}clusters:\ntuning:\ncheckpoint:\n"),
    ] {
        assert_eq!(meaning(&variant), meaning(CLEAN), "{variant}");
    }
    assert_eq!(*parse(CLEAN).unwrap().routes[0].resync.unwrap(), Duration::from_mins(90));
}

#[test]
fn names_that_look_like_numbers_or_booleans_stay_as_typed() {
    let config = parse(&CLEAN.replace("prod", "2024").replace("shop, web", "no, 007")).unwrap();
    assert_eq!(config.cluster.as_deref(), Some("2024"));
    assert_eq!(config.routes[0].watch.namespaces.iter().map(|name| &**name).collect::<Vec<_>>(), ["no", "007"]);
}

#[test]
fn a_mistake_names_its_line_and_the_likely_fix() {
    for (right, wrong, line, fix) in [
        ("fields:", "feilds:", 7, "unknown key `feilds`; did you mean `fields`?"),
        ("sink: console", "sink: consol", 9, "there is no sink `consol`; did you mean `console`?"),
        ("sink: console", "sink: local", 9, "this route has none"),
        ("[*].image", "[x].image", 7, "needs quotes"),
        ("app=web", "'app: web'", 6, "write key=value"),
        ("90m", "90", 8, "write it like 90s"),
        ("90m", "0s", 8, "not between 1ms and a year"),
        ("v1,", "apps/v1/x,", 6, "write it like v1 or apps/v1"),
        ("prod", "prod/eu", 1, "is not a valid name"),
        ("{stdout: {}}", "stdout", 3, "write `{}` where there are none"),
        ("{stdout: {}}", "{stdout: {}, http: {}}", 3, "only one of these"),
        ("{stdout: {}}", "{http: {url: 'https://me:pw@example.org'}}", 3, "may not hold a user name"),
        ("    resync: 90m", "    sink: console", 9, "duplicate"),
        ("    resync", "\tresync", 8, "tab"),
        ("    sink: console\n", "    sink: console\n---\ncluster: other\n", 11, "a second YAML document"),
        ("cluster: ", "cluster:\u{a0}", 1, "no-break space"),
    ] {
        let error = parse(&CLEAN.replace(right, wrong)).unwrap_err().to_string();
        assert!(error.starts_with(&format!("watchpost.yaml:{line}:")) && error.contains(fix), "{wrong}: {error}");
    }
}

#[test]
fn every_mistake_is_reported_at_once_and_none_twice() {
    let more = "  - {name: ü, watch: {apiVersion: v1, kinf: Node}, resync: 4, sink: console}
  - {name: third, watch: {apiVersion: v1, kind: Node}, sink: consol, orderBy: objects}
tunning: {}";
    let text = CLEAN.replace("stdout: {}", "stdot: {}").replace("fields", "feilds").replace("90m", "90") + more;
    for text in [text.replace('\n', "\r\n"), format!("\u{feff}{text}"), text] {
        let error = parse(&text).unwrap_err().to_string();
        let places: Vec<_> =
            error.lines().filter_map(|line| line.strip_prefix("watchpost.yaml:")?.split(": ").next()).collect();
        assert_eq!(places, ["3:13", "7:5", "8:13", "10:12", "10:39", "10:60", "11:62", "11:79", "12:1"], "{error}");
    }
}

#[test]
fn two_routes_may_not_share_a_name() {
    let twin = "  - {name: images, watch: {apiVersion: v1, kind: Node}, sink: console}";
    let error = parse(&format!("{CLEAN}{twin}")).unwrap_err().to_string();
    assert_eq!(
        error,
        format!("watchpost.yaml:10:12: two routes are named `images`; rename one\n  {twin}\n  {:>12}", "^")
    );
}

#[test]
fn a_file_past_the_limits_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1 << 40).unwrap();
    assert!(Source::find(Some(file.path())).unwrap_err().to_string().contains("limit of 1 MiB"));
    for nesting in ["[".repeat(100_000), "\n".to_owned() + &"- ".repeat(100_000)] {
        let error = parse(&format!("functions: {nesting}")).unwrap_err().to_string();
        assert!(error.contains("limit") || error.contains("depth"), "{error}");
    }
}

/// A file with this many routes, whose fields are all one anchor.
fn aliasing(routes: usize, fields: &str) -> String {
    let route = |number, fields: &str| {
        format!("  - {{name: r{number}, watch: {{apiVersion: v1, kind: Pod}}, fields: {fields}, sink: console}}\n")
    };
    let aliases: String = (1..routes).map(|number| route(number, "*shared")).collect();
    format!("{CLEAN}{}{aliases}", route(0, &format!("&shared {fields}")))
}

#[test]
fn one_anchor_may_be_used_often_but_not_to_pass_the_limits() {
    assert_eq!(parse(&aliasing(200, "[spec]")).unwrap().routes.len(), 201);

    let many = (0..20_000).map(|number| format!("data.k{number}")).collect::<Vec<_>>().join(",");
    for (text, limit) in [
        (aliasing(91, &format!("[{many}]")), "a file may have 250000 values"),
        (aliasing(91, &format!("'{many}'")), "4 MiB of text"),
        (aliasing(1, &format!("[{many}]")), "limit of 1000 fields"),
    ] {
        let error = parse(&text).unwrap_err().to_string();
        assert!(error.contains(limit) && error.lines().count() == 1, "{error}");
    }
}

#[test]
fn an_error_shows_no_password_and_speaks_no_escape_to_the_terminal() {
    for sink in [
        "{http: {url: 'https://me:hunter2@example.org'}}",
        "{http: {url: 'https://me:p@ss/hunter2@example.org', tls: on}}",
        "{http: {uri: 'https://example.org/hook?token=hunter2'}}",
        "{pubsub: {topic: 'https://me:hunter2@example.org'}}",
    ] {
        let error = parse(&CLEAN.replace("{stdout: {}}", sink)).unwrap_err().to_string();
        assert!(error.contains("example.org") && !error.contains("hunter2"), "{error}");
    }
    for key in ["\"\\e[2Jfields\"", "\u{1b}[2Jfields", "\"a\\nb\"", "fields\u{202e}"] {
        let error = parse(&CLEAN.replace("fields", key)).unwrap_err().to_string();
        assert!(!error.contains(['\u{1b}', '\u{202e}']) && error.lines().count() == 3, "{error:?}");
    }
}

#[test]
fn a_charts_values_are_read_for_their_configuration() {
    let values = format!("replicas: 1\nconfig:\n  {}\nenv:\n", CLEAN.replace('\n', "\n  "));
    assert_eq!(*parse(&values).unwrap().routes[0].name.to_string(), *"images");

    let error = parse(&values.replace("resync", "resynk")).unwrap_err().to_string();
    assert!(error.starts_with("watchpost.yaml:10:") && error.contains("did you mean `resync`"), "{error}");
    let error = parse(&format!("{CLEAN}config: {{}}")).unwrap_err().to_string();
    assert!(error.contains("unknown key `config`"), "{error}");
}

#[test]
fn a_gke_cluster_is_reached_by_one_endpoint() {
    let gke = "{project: a, location: b, name: c, dnsEndpoint: true, privateEndpoint: true}";
    let error = parse(&format!("clusters: {{prod: {{api: {{gke: {gke}}}}}}}")).unwrap_err().to_string();
    assert!(error.contains("clusters.prod: give `dnsEndpoint` or `privateEndpoint`"), "{error}");
}
