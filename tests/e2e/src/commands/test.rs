//! `watchpost test`, which needs no server.

use std::{fs, path::Path};

use serde_json::json;
use watchpost_lab::{
    Edit, Lab, becomes, binary,
    kube::{Kube, SECRETS},
    repository,
};

use super::{snapshot, transcript};
use crate::manual::examples::is_a_named_file;

const RULES: &str = r#"cluster: prod
sinks: {out: {stdout: {}}}
routes:
  - {name: sizes, watch: {apiVersion: example.org/v1, kind: Widget, labelSelector: sold}, fields: [spec.size], sink: out}
functions:
  webhook:
    channels: {blue: {discord: {env: BLUE}}, rest: {teams: {env: REST}}}
    hooks:
      jobs:
        watch: {apiVersion: batch/v1, kind: Job}
        when: object.status.failed > 0
        if: object.metadata.name != "expected"
        for: 5m
        events: [added]
        to: '{{ namespaceObject.metadata.annotations.channel }}'
        fallback: rest
        text: "{{ object.metadata.name }} failed: {{ object.spec.reason }}"
  apply:
    pace: {removals: 1, per: 1h}
    rules:
      owners:
        watch: {apiVersion: v1, kind: Service}
        patch: {metadata: {labels: {owner: platform}}}
      expired:
        watch: {apiVersion: v1, kind: ConfigMap, labelSelector: expired}
        delete: true
  script:
    scripts: {nodes: {watch: {apiVersion: v1, kind: Node}, fields: [spec], command: [./absent.sh]}}
"#;
const JOB: &str = "{apiVersion: batch/v1, kind: Job, metadata: {name: a_b, namespace: shop}, spec: {reason: <none>}, status: {failed: 1}}";
const WIDGET: &str =
    "{apiVersion: example.org/v1, kind: Widget, metadata: {name: w, labels: {sold: 'yes'}}, spec: {size: 1}}";

async fn watchpost_in(lab: &Lab, folder: &str, args: &str) -> String {
    transcript(lab.start(lab.command(binary("watchpost")).args(args.split(' ')).current_dir(folder))).await
}

/// Runs a file of tests on [`RULES`].
async fn run(lab: &Lab, tests: &str) -> String {
    let folder = lab.folder("rules");
    fs::write(format!("{folder}/watchpost.yaml"), RULES).unwrap();
    fs::write(format!("{folder}/a.test.yaml"), tests.replace("JOB", JOB).replace("WIDGET", WIDGET)).unwrap();
    fs::write(format!("{folder}/jobs.yml"), format!("---\n{{kind: List, items: [{JOB}]}}\n---\n")).unwrap();
    watchpost_in(lab, &folder, "test").await
}

#[tokio::test]
async fn every_recipe_passes_its_own_tests_alone_and_with_all_the_others() {
    let lab = Lab::default();
    let recipes = super::recipe_names();
    for names in recipes.iter().chain([&recipes.join(" ")]) {
        let folder = lab.folder("recipe");
        watchpost_in(&lab, &folder, &format!("init {names}")).await;
        let said = watchpost_in(&lab, &folder, "test").await;
        assert!(said.ends_with(&format!("\n{} passed, 0 failed\nexit 0", names.split(' ').count())), "{said}");
    }
}

#[tokio::test]
async fn time_outages_restarts_and_related_objects_act_as_on_a_cluster_however_the_file_was_saved() {
    let tests = "tests:
- name: the channel comes from the Namespace, and `for` runs on through a restart
  given: [{apiVersion: v1, kind: Namespace, metadata: {name: shop, annotations: {channel: blue}}}]
  steps:
  - put: {file: jobs.yml}
  - wait: 3m
  - forwarder: restart
  - wait: 119s
  - expect: []
  - wait: 1s
  - expect: [{route: jobs, to: blue, object: shop/a_b, contains: 'a_b failed: <none>'}]
- name: a crash may repeat a report
  steps: [put: JOB, wait: 5m, forwarder: crash, expect: [{route: jobs, to: rest, times: 2}]]
- name: a mirror that was down gets the latest state, and hears why an object left
  steps:
  - down: sizes
  - put: WIDGET
  - patch: {kind: Widget, metadata: {name: w}, spec: {size: 2}}
  - wait: 300d
  - up: sizes
  - wait: 1m
  - patch: {kind: Widget, metadata: {name: w, labels: {sold: null}}}
  - expect: [{route: sizes}, {route: sizes, contains: 'spec.size: 2', lacks: cause}]
  - patch: {kind: Widget, metadata: {name: w, labels: {sold: again}}}
  - patch: {kind: Widget, metadata: {name: w, labels: {sold: null}}}
  - expect: [{route: sizes, change: added}, {route: sizes, change: deleted, contains: 'cause: unselected'}]
- name: a patch takes no field from another manager
  steps:
  - put: {apiVersion: v1, kind: Service, metadata: {name: free}}
  - put: {apiVersion: v1, kind: Service, metadata: {name: taken, labels: {owner: blue}}}
  - expect:
    - {route: owners, object: default/free, contains: 'metadata.labels.owner: platform'}
    - {route: owners, object: taken, fails: another manager has the field}
- name: removals keep their pace by the made-up clock
  given:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {expired: 'yes'}}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: b, labels: {expired: 'yes'}}}
  steps:
  - wait: 59m
  - expect: [{route: expired, change: deleted}, {route: expired, fails: pace}]
  - wait: 10m
  - expect: [{route: expired, change: deleted}]
- name: a script is not run
  steps: [put: {apiVersion: v1, kind: Node, metadata: {name: n}}, expect: [{route: nodes, change: added}]]
";
    let lab = Lab::default();
    for saved in [tests.to_owned(), format!("\u{feff}---\n{tests}").replace('\n', "\r\n")] {
        let said = run(&lab, &saved).await;
        assert!(said.ends_with("\n6 passed, 0 failed\nexit 0"), "{said}");
    }
}

#[tokio::test]
async fn a_failure_shows_what_was_sent_or_why_nothing_was() {
    let tests = "tests:
- name: other words
  steps: [put: JOB, wait: 5m, expect: [{route: jobs, contains: succeeded}]]
- name: too early
  steps: [put: JOB, wait: 4m, expect: [{route: jobs}]]
- name: after the end
  steps: [expect: [], put: WIDGET]
- name: skipped
  steps:
  - put: {apiVersion: batch/v1, kind: Job, metadata: {name: expected}, status: {failed: 1}}
  - wait: 5m
  - expect: [{route: jobs}]
- name: a template fails
  steps: [put: {apiVersion: batch/v1, kind: Job, metadata: {name: a}, status: {failed: 1}}, wait: 1h, expect: []]
- name: no answer
  steps: [put: {apiVersion: batch/v1, kind: Job, metadata: {name: a}, status: {failed: one}}, expect: []]
- name: another version
  steps: [put: {apiVersion: batch/v2, kind: Job, metadata: {name: a}}, expect: [{route: jobs}]]
- name: an outage
  steps: [down: sizes, put: WIDGET, expect: [{route: sizes}]]
- name: a number is matched whole
  steps: [put: WIDGET, expect: [{route: sizes, contains: 'resourceVersion: 10'}]]
- name: still down at the end
  steps: [down: sizes, put: WIDGET, expect: []]
- name: a typo in a name
  steps: [put: WIDGET, delete: {kind: Widget, name: v}, expect: []]
";
    snapshot("test_failures", &run(&Lab::default(), tests).await);
}

#[tokio::test]
async fn a_test_that_could_not_fail_or_that_yaml_misreads_is_refused() {
    let lab = Lab::default();
    let with_steps = |steps: &str| format!("tests:\n- name: a\n  steps:\n  - {steps}\n");
    for (tests, problem) in [
        ("# nothing yet\n".into(), "a.test.yaml has no `tests`"),
        (with_steps("put: JOB"), "a.test.yaml:2:9: this test has no `expect`"),
        (with_steps("expct: []"), "did you mean `expect`?"),
        (with_steps("expect: [{route: job}]"), "a.test.yaml:4:22: the configuration has no route or function `job`"),
        (with_steps("expect: [{route: jobs, contain: a}]"), "did you mean `contains`?"),
        (with_steps("expect: [{route: jobs, contains: ''}]"), "would match anything"),
        (with_steps("expect:\n    - route: jobs\n      contains: build #5"), "start of a comment"),
        (with_steps("expect:\n    - route: jobs\n      to:"), "`to` has no value"),
        (with_steps("put: {apiVersion: v1, kind: Pod, metadata: {name: a, labels: {b: true}}}"), "must be text"),
        (with_steps("put: {apiVersion: v1, kind: Job, metadata: {name: a}}"), "Kubernetes has no kind Job in v1"),
    ] {
        let said = run(&lab, &tests).await;
        assert!(said.contains(problem) && said.ends_with("exit 1"), "{problem}: {said}");
    }
    let said = transcript(lab.start(&mut lab.watchpost_command(RULES, "test"))).await;
    assert!(said.contains("there is no *.test.yaml") && said.ends_with("exit 1"), "{said}");
}

#[tokio::test]
async fn a_name_with_two_meanings_or_a_watch_that_a_real_server_refuses_is_an_error() {
    let lab = Lab::default();
    let test =
        |name: &str| lab.write("a.test.yaml", format!("tests: [{{name: a, only: [{name}], steps: [expect: []]}}]"));
    let two_meanings = RULES.edited("name: sizes", "name: jobs");
    for (rules, name, said) in [
        (two_meanings.clone(), "jobs", "`jobs` may mean `routes.jobs` or `webhook.jobs`"),
        (two_meanings, "routes.jobs", "1 passed"),
        (
            RULES.edited("kind: Job}", "kind: Job, fieldSelector: status.failed=1}"),
            "jobs",
            "can't select a Job by `status.failed`",
        ),
        (RULES.edited("kind: Node}", "kind: Node, namespaces: [shop]}"), "nodes", "a Node has no namespace"),
    ] {
        let output = transcript(lab.start(&mut lab.watchpost_command(&rules, &format!("test {}", test(name))))).await;
        assert!(output.contains(said), "{said}: {output}");
    }
}

#[tokio::test]
async fn a_recording_has_a_secrets_rotation_and_its_leaving_a_selector_but_not_its_values() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let secret =
        |password: &str| json!({"metadata": {"name": "db", "labels": {"test": "yes"}}, "stringData": {"a": password}});
    let first = kube.create(SECRETS, secret("hunter2")).await;
    let config = "{sinks: {out: {stdout: {}}}, routes: [{name: r, watch: {apiVersion: v1, kind: Secret, labelSelector: test}, sink: out}]}";
    let mut tail = lab.watchpost(&kube, config, "tail --route r --steps");
    becomes(true, async || tail.stdout().contains("steps:")).await;
    for (puts, change) in (1..).zip([secret("hunter3"), json!({"metadata": {"labels": null}})]) {
        kube.patch(&format!("{SECRETS}/db"), change).await;
        becomes(puts, async || tail.stdout().matches("put:").count()).await;
    }
    tail.stop().await;
    assert!(!tail.stdout().contains(first["data"]["a"].as_str().unwrap()));

    let expected =
        "[{route: r, change: added}, {route: r, change: changed}, {route: r, contains: 'cause: unselected'}]";
    let test = lab.write("a.test.yaml", format!("{}      - expect: {expected}\n", tail.stdout()));
    let said = transcript(lab.start(&mut lab.watchpost_command(config, &format!("test {test}")))).await;
    assert!(said.ends_with("exit 0"), "{said}");
}

/// Writes each file on the page, and holds each command to the output that the page gives for it.
#[tokio::test]
async fn the_page_on_rules_in_git_is_true() {
    let lab = Lab::default();
    let folder = lab.folder("repository");
    lab.set_env("PATH", &format!("{}:{}", binary("watchpost").parent().unwrap().display(), lab.env()["PATH"]));
    let page = fs::read_to_string(repository().join("docs/rules-in-git.md")).unwrap();
    let mut commands = 0;
    for block in page.split("```").skip(1).step_by(2) {
        if let Some(file) = block.strip_prefix("yaml\n").filter(|file| is_a_named_file(file)) {
            let path = Path::new(&folder).join(&file.lines().next().unwrap()[2..]);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, file).unwrap();
        }
        for step in block.strip_prefix("console").unwrap_or_default().split("\n$ ").skip(1) {
            let (command, expected) = step.split_once('\n').unwrap_or((step, ""));
            let said = transcript(lab.start(lab.command("bash").args(["-c", command]).current_dir(&folder))).await;
            let code = i32::from(expected.contains('✗'));
            assert_eq!(said.trim_start(), format!("{}\nexit {code}", expected.trim_end()).trim_start());
            commands += 1;
        }
    }
    assert!(commands >= 4);

    let merged = watchpost_in(&lab, &folder, "merge -c rules").await.edited("exit 0", "");
    lab.run(lab.helm("template", "{}").arg(format!("--set-file=config={}", lab.write("merged.yaml", merged)))).await;
}
