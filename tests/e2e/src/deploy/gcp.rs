use std::collections::BTreeSet;

use serde_json::{Value, json};
use watchpost_lab::Lab;

use super::{config_in, each, iam, texts};
use crate::support::text;

/// With a mock provider, since Google has no emulator for these resources.
#[tokio::test]
async fn the_terraform_module_grants_the_permissions_that_iam_prints() {
    let lab = Lab::default();
    let module = format!("{}/terraform/gcp", lab.copy_of_infra().await);
    lab.run(&mut lab.terraform(&module, "init")).await;
    let report = lab.run(&mut lab.terraform(&module, "test -json -verbose")).await;
    let mut lines = report.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let state = lines.find(|line| line["type"] == "test_state").unwrap()["test_state"].take();
    let made = |kind: &str| -> Vec<_> {
        each(&state["root_module"]["resources"]).into_iter().filter(|resource| resource["type"] == kind).collect()
    };
    let flat = |by_resource: &Value| -> BTreeSet<_> {
        let all = by_resource.as_object().unwrap().iter();
        all.flat_map(|(resource, list)| texts(list).into_iter().map(move |name| format!("{resource} {name}"))).collect()
    };

    let topics = made("google_pubsub_topic_iam_member").into_iter().filter(|grant| grant["name"] == "forwarder");
    let granted = topics.map(|grant| {
        assert_eq!(grant["values"]["role"], "roles/pubsub.publisher");
        format!("projects/acme-hub/topics/{} pubsub.topics.publish", text(grant, "/values/topic"))
    });
    let config = config_in(text(&state, "/outputs/helm_values/value/prod"));
    assert_eq!(granted.collect::<BTreeSet<_>>(), flat(&iam(&lab, &config, "forwarder").await));

    let configs = state["outputs"]["function_config"]["value"].as_object().unwrap();
    assert_eq!(configs.len(), 2);
    for (function, config) in configs {
        let is_its = |resource: &&Value| text(resource, "/index").split('/').next() == Some(function);
        let mut granted = BTreeSet::new();
        for role in made("google_project_iam_custom_role").into_iter().filter(is_its) {
            let project = text(role, "/values/project");
            granted.extend(flat(&json!({format!("projects/{project}"): role["values"]["permissions"]})));
        }
        for grant in made("google_secret_manager_secret_iam_member").into_iter().filter(is_its) {
            let [project, secret] = ["/values/project", "/values/secret_id"].map(|part| text(grant, part));
            granted.insert(format!("projects/{project}/secrets/{secret} secretmanager.versions.access"));
        }
        assert_eq!(granted, flat(&iam(&lab, config.as_str().unwrap(), function).await), "{function}");
    }
}
