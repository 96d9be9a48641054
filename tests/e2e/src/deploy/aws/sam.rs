use std::fs;

use serde_json::{Value, json};
use watchpost_lab::{
    Lab,
    ec2::{self, Ec2},
    sqs::Sqs,
    stack::{Stack, functions},
    tool,
};

use super::{BOUNDARY, KEY, SCRIPTS, assert_path_and_key, grants, greeting, the_pipeline_works, write_code};
use crate::{
    deploy::{config_in, iam},
    support::text,
};

const SECRET: &str = "arn:aws:secretsmanager:us-east-1:000000000000:secret:jenkins-a1b2c3";

/// Builds and deploys the template, and gives the chart's values.
async fn deploy(lab: &Lab, stack: &Stack<'_>, name: &str, mut parameters: Value) -> String {
    parameters["ClusterName"] = "lab".into();
    // ministack's CloudFormation has neither of the EKS resources.
    parameters["OidcProvider"] = "oidc.example.org/id/1".into();
    parameters["AccessEntries"] = "false".into();
    let overrides = parameters.as_object().unwrap().iter().map(|(name, value)| format!("{name}={value}"));

    // Or SAM would ask PyPI for its latest version.
    let home = format!("{}/.aws-sam", lab.env()["HOME"]);
    fs::create_dir(&home).unwrap();
    fs::write(format!("{home}/metadata.json"), r#"{"lastVersionCheck": 9e9}"#).unwrap();
    let infra = lab.copy_of_infra().await;
    let sam = |args: &str| {
        let mut command = lab.command(tool("sam"));
        command.args(args.split(' ')).current_dir(format!("{infra}/sam"));
        command.env("AWS_ENDPOINT_URL", stack.endpoint()).env("PACKAGES", &stack.packages);
        command
    };
    lab.run(&mut sam("build")).await;
    let deploy = format!("deploy --region=us-east-1 --stack-name={name} --no-confirm-changeset --parameter-overrides");
    lab.run(sam(&deploy).args(overrides)).await;

    let form = [("Action", "DescribeStacks"), ("StackName", name)];
    stack.query("cloudformation", &form, "OutputValue").await.concat().replace("&#x27;", "'")
}

async fn physical_id(stack: &Stack<'_>, parent: &str, logical: &str) -> String {
    let form = [("Action", "DescribeStackResource"), ("StackName", parent), ("LogicalResourceId", logical)];
    stack.query("cloudformation", &form, "PhysicalResourceId").await.concat()
}

#[tokio::test]
async fn the_template_deploys_a_pipeline_with_the_permissions_that_iam_prints() {
    let lab = Lab::default();
    let (sqs, ec2) = tokio::join!(Sqs::start(&lab), Ec2::start(&lab));
    let stack = Stack::new(&lab, &sqs).await;
    let jenkins =
        format!("mode: direct, url: https://ci.example.org, namespaces: [ci], credentials: {{awsSecret: {SECRET}}}");
    let hooks = format!("hooks: {{nodes: {{watch: {{apiVersion: v1, kind: Node}}, url: {{awsSecret: {SECRET}}}}}}}");
    let parameters = json!({
        "NodeTaggerLabels": "team,example.com/*", "NodeTaggerAnnotations": "cost", "NodeTaggerAlso": "networkInterfaces",
        "EnableVolumeTagger": "true", "VolumeTaggerLabels": "app", "VolumeTaggerNamespaceLabels": "centre",
        "EnableNamespaceValues": "true", "NamespaceValuesSettings": "allReleases: true",
        "EnableJenkinsLibraries": "true", "JenkinsLibrariesSettings": jenkins, "JenkinsSecretArn": SECRET,
        "EnableFluxInstall": "true", "FluxInstallSettings": "request: default/flux", "EnableReleaseReport": "true",
        "EnableWebhook": "true", "WebhookSettings": hooks, "WebhookSecretArn": SECRET,
        "EnableScript": "true", "ScriptSettings": SCRIPTS, "ScriptRuntime": "python3.12",
        "EnableRestart": "true", "RestartSettings": "namespaces: [shop]", "EnableApply": "true",
        "ApplySettings": "rules: {old: {watch: {apiVersion: v1, kind: Namespace, labelSelector: old}, delete: true}}",
    });
    let code = lab.path("code");
    write_code(&code, "hello");
    lab.set_env("SCRIPT_CODE", &code);
    let values = deploy(&lab, &stack, "watchpost", parameters).await;

    let needed = iam(&lab, &config_in(&values), "forwarder").await;
    let forwarder = physical_id(&stack, "watchpost", "ForwarderRole").await;
    assert_eq!(grants(&stack.policy_of(&forwarder).await), grants(&needed));
    for function in &functions() {
        let lambda = stack.lambda(&format!("watchpost-{function}")).await;
        let needed = iam(&lab, text(&lambda, "/Environment/Variables/WATCHPOST_CONFIG_YAML"), function).await;
        let role = text(&lambda, "/Role").rsplit('/').next().unwrap();
        assert_eq!(grants(&stack.policy_of(role).await), grants(&needed), "{function}");
    }
    assert_eq!(stack.lambda("watchpost-script").await["Runtime"], "python3.12");
    assert_eq!(greeting(&lab, &sqs, &stack).await, "hello worker");

    let parts = physical_id(&stack, "watchpost", "NodeTaggerParts").await;
    let heartbeat = physical_id(&stack, &parts, "HeartbeatAlarm").await;
    let self_check = physical_id(&stack, &parts, "SelfCheckAlarm").await;
    the_pipeline_works(&lab, &stack, &ec2, ec2::ACCOUNT, &values, [&heartbeat, &self_check]).await;
}

#[tokio::test]
async fn the_template_takes_a_long_name_a_path_a_key_and_a_role() {
    const NAME: &str = "platform-production-eu-west-1-watchpost";
    const ROLE: &str = "arn:aws:iam::000000000000:role/mine";
    let lab = Lab::default();
    let sqs = Sqs::start(&lab).await;
    let stack = Stack::new(&lab, &sqs).await;
    let parameters = json!({
        "NodeTaggerLabels": "team", "EnableReleaseReport": "true", "ReleaseReportRoleArn": ROLE,
        "QueuePrefix": "prod", "PermissionsBoundary": BOUNDARY, "IamPath": "/platform/", "KmsKeyArn": KEY,
    });
    let values = deploy(&lab, &stack, NAME, parameters).await;
    assert!(values.contains("/prod-node-tagger.fifo") && values.contains("/prod-release-report.fifo"), "{values}");
    assert_eq!(stack.lambda(&format!("{NAME}-release-report")).await["Role"], ROLE);

    let to_send = ["kms:Decrypt", "kms:GenerateDataKey"].repeat(2);
    assert_path_and_key(&stack, &physical_id(&stack, NAME, "ForwarderRole").await, &to_send).await;
    let parts = physical_id(&stack, NAME, "NodeTaggerParts").await;
    assert_path_and_key(&stack, &physical_id(&stack, &parts, "Role").await, &["kms:Decrypt"]).await;
}
