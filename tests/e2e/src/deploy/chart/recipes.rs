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

    for config in [config.clone(), config.to_string().into()] {
        let values = json!({"recipes": names, "envSecret": "alerts", "config": config}).to_string();
        let file = rendered(&lab, &mut lab.helm("template", &values)).await;
        assert_eq!(functions(&file), expected);
        lab.run(&mut lab.watchpost_command(&file, "check")).await;
    }
}

#[tokio::test]
async fn the_secret_becomes_variables_and_the_users_settings_replace_a_recipes() {
    let lab = Lab::default();
    let values = "recipes: [crashes, restarts]
envSecret: alerts
envFrom: [{configMapRef: {name: proxy}}]
config:
  cluster: prod
  functions:
    webhook: {channels: {alerts: {teams: {env: TEAMS_URL}}}}
    restart: {namespaces: [shop]}";
    let file = rendered(&lab, &mut lab.helm("template", values)).await;
    assert_eq!(functions(&file)["webhook"]["channels"], json!({"alerts": {"teams": {"env": "TEAMS_URL"}}}));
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
    for (values, reason) in [
        ("{recipes: [crashs], config: {cluster: a}}", "no recipe called crashs; the recipes are alertmanager, "),
        ("{recipes: [previews]}", "config.cluster is missing"),
        ("{recipes: [crashes], config: {cluster: a}}", "needs the variable SLACK_URL"),
        ("{recipes: [inventory], envSecret: s, config: {cluster: a}}", "hooks.inventory.url"),
        ("{recipes: [previews], config: 'cluster: 1.10'}", "config.cluster as 1.1"),
    ] {
        assert_refused(&lab, &mut lab.helm("template", values), reason).await;
    }
}
