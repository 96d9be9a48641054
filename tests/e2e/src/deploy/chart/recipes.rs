//! Recipes that are turned on by name.

use serde_json::{Value, json};
use watchpost_lab::Lab;

use super::{assert_refused, objects, values::rendered};
use crate::{commands::recipe_names, support::recipe_as_written};

fn functions(file: &str) -> Value {
    serde_saphyr::from_str::<Value>(file).unwrap()["functions"].take()
}

#[tokio::test]
async fn the_recipes_by_name_give_what_init_writes() {
    let lab = Lab::default();
    let names = recipe_names();
    let url = "https://cmdb.acme.test/{{ object.metadata.uid }}";
    let config = json!({"cluster": "prod", "functions": {"webhook": {"hooks": {"inventory": {"url": url}}}}});
    let mut expected = functions(&recipe_as_written(&lab, &names.join(" ")).await);
    expected["webhook"]["hooks"]["inventory"]["url"] = url.into();

    let values = json!({"recipes": names, "envSecret": "alerts", "config": config}).to_string();
    let file = rendered(&lab, &mut lab.helm("template", &values)).await;
    assert_eq!(functions(&file), expected);
    lab.run(&mut lab.watchpost_command(&file, "check")).await;
}

#[tokio::test]
async fn the_secret_becomes_variables_and_the_users_settings_replace_a_recipes() {
    let lab = Lab::default();
    let values = "recipes: [crashes, restarts, pagerduty, failed-jobs]
envSecret: alerts
envFrom: [{configMapRef: {name: proxy}}]
config:
  cluster: prod
  functions:
    webhook:
      channels: {alerts: {teams: {env: TEAMS_URL}}}
      hooks:
        crashes: {watch: {apiVersion: v1, kind: Node}, to: alerts, text: mine}
        failed-jobs: {watch: {namespaces: [shop]}}
        unavailable: {secrets: {key: {file: /key}}}
    restart: {namespaces: [shop]}";
    let file = rendered(&lab, &mut lab.helm("template", values)).await;
    assert_eq!(functions(&file)["webhook"]["channels"], json!({"alerts": {"teams": {"env": "TEAMS_URL"}}}));
    let hooks = functions(&file)["webhook"]["hooks"].take();
    assert_eq!(
        hooks["crashes"],
        json!({"watch": {"apiVersion": "v1", "kind": "Node"}, "to": "alerts", "text": "mine"})
    );
    assert_eq!(hooks["failed-jobs"]["watch"], json!({"apiVersion": "batch/v1", "kind": "Job", "namespaces": ["shop"]}));
    assert_eq!(hooks["unavailable"]["secrets"], json!({"key": {"file": "/key"}}));
    assert_eq!(functions(&file)["restart"], json!({"sink": "local", "namespaces": ["shop"]}));
    lab.run(&mut lab.watchpost_command(&file, "check")).await;

    let objects = objects(&lab.run(&mut lab.helm("template", values)).await);
    let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
    let sources = json!([{"configMapRef": {"name": "proxy"}}, {"secretRef": {"name": "alerts"}}]);
    assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["envFrom"], sources);
}

#[tokio::test]
async fn a_recipe_that_could_not_work_is_refused() {
    let lab = Lab::default();
    let with_webhook = |keys: &str| {
        format!("{{recipes: [crashes], envSecret: s, config: {{cluster: a, functions: {{webhook: {{{keys}}}}}}}}}")
    };
    for (values, reason) in [
        ("{recipes: [crashs], config: {cluster: a}}", r#"no recipe called "crashs"; the recipes are alertmanager, "#),
        ("{recipes: [previews]}", "config.cluster is missing"),
        (
            "{recipes: [crashes], env: [{name: RUST_LOG, value: info}], config: {cluster: a}}",
            "needs the variable SLACK_URL",
        ),
        ("{recipes: [inventory], envSecret: s, config: {cluster: a}}", "hooks.inventory.url"),
        ("{recipes: [previews], config: 'cluster: a'}", "can't be added to a config that is text"),
        (&with_webhook("channels: {teams: {teams: {env: URL}}}"), "nothing posts to the channel teams"),
        (&with_webhook("hooks: {crashs: {for: 1m}}"), "the recipes' hooks are: crashes"),
    ] {
        assert_refused(&lab, &mut lab.helm("template", values), reason).await;
    }
}
