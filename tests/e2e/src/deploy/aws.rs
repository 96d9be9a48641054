use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use serde_json::{Value, json};
use watchpost_lab::{
    Lab, becomes,
    chart::Release,
    ec2::{self, Ec2},
    eventually,
    kube::Kube,
    sqs::{self, Sqs},
    stack::{Stack, functions},
    tool,
};

use super::{config_in, each, iam, texts};
use crate::support::text;

const SECRET: &str = "arn:aws:secretsmanager:us-east-1:000000000000:secret:jenkins-a1b2c3";

/// A policy as the set of things that it allows, however its statements group them.
fn grants(policy: &Value) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for mut statement in each(&policy["Statement"]).into_iter().cloned() {
        if let Some(Value::Array(keys)) = statement.pointer_mut("/Condition/ForAllValues:StringLike/aws:TagKeys") {
            keys.sort_by_key(Value::to_string);
        }
        for action in texts(&statement["Action"]) {
            let grant = |resource| format!("{} {action} {resource} {}", statement["Effect"], statement["Condition"]);
            all.extend(texts(&statement["Resource"]).into_iter().map(grant));
        }
    }
    assert!(!all.is_empty());
    all
}

/// Installs the chart with a deployment's output, and follows a label and a heartbeat through it.
async fn the_pipeline_works(lab: &Lab, stack: &Stack<'_>, ec2: &Ec2, account: &str, values: &str, alarm: &str) {
    let kube = Kube::start(lab).await;
    let mut values: Value = serde_saphyr::from_str(values).unwrap();
    // The others watch kinds that this cluster lacks.
    values["config"]["functions"].as_object_mut().unwrap().retain(|name, _| name == "node-tagger");
    let release = Release::install(lab, &kube, &values.to_string()).await;
    let _forwarder = release.run().await;

    let [vm] = ec2.launch_in(account).await;
    kube.create_node("worker", &vm.provider_id(), json!({"team": "a"})).await;
    becomes("Name=vm team=a", async || ec2.tags(&vm).await).await;

    let metric = |name: &str| stack.printed().into_iter().find(|line| line[name] == 1);
    let beat = eventually("the metrics", async || metric("Changed").and(metric("Heartbeats"))).await;
    let declared = &beat["_aws"]["CloudWatchMetrics"][0];
    let alarm = stack.alarm(alarm).await;
    assert_eq!([&alarm["Namespace"], &alarm["MetricName"]], [&declared["Namespace"], &declared["Metrics"][0]["Name"]]);
    let watched = each(&alarm["Dimensions"]).into_iter().map(|pair| (text(pair, "/Name"), &pair["Value"]));
    let emitted = texts(&declared["Dimensions"][0]).into_iter().map(|name| (name, &beat[name]));
    assert_eq!(watched.collect::<BTreeMap<_, _>>(), emitted.collect());
}

#[tokio::test]
async fn the_terraform_module_deploys_a_pipeline_with_the_permissions_that_iam_prints() {
    let lab = Lab::default();
    let (sqs, ec2, infra) = tokio::join!(Sqs::start(&lab), Ec2::start(&lab), lab.copy_of_infra());
    let stack = Stack::new(&lab, &sqs).await;
    let endpoints = ["cloudwatch", "eks", "iam", "lambda", "logs", "sqs", "sts"].map(|name| (name, stack.endpoint()));
    let root = json!({
        "provider": {"aws": {"skip_metadata_api_check": true, "endpoints": Value::from_iter(endpoints)}},
        "module": {"watchpost": {
            "source": "./terraform/aws", "packages": stack.packages, "clusters": [{"name": "lab"}],
            "functions": {
                "node-tagger": {"labels": "team, example.com/*", "annotations": ["cost"], "rename": {"example.com/*": "ex-*"}},
                "jenkins-libraries": {"mode": "direct", "url": "https://ci.example.org", "namespaces": ["ci"], "credentials": {"awsSecret": "jenkins"}},
            },
        }},
        "output": {"all": {"value": "${module.watchpost}"}},
    });
    fs::write(format!("{infra}/main.tf.json"), root.to_string()).unwrap();
    let terraform = async |args| lab.run(lab.terraform(&infra, args).env("AWS_ENDPOINT_URL", stack.endpoint())).await;
    for step in ["init", "apply -auto-approve", "plan -detailed-exitcode"] {
        terraform(step).await;
    }
    let outputs: Value = serde_json::from_str(&terraform("output -json all").await).unwrap();

    let values = text(&outputs, "/helm_values/lab");
    let mut roles = vec![("watchpost-lab-forwarder".to_owned(), iam(&lab, &config_in(values), "forwarder").await)];
    for (function, config) in outputs["function_config"].as_object().unwrap() {
        let mut needed = iam(&lab, config.as_str().unwrap(), "").await;
        roles.push((format!("watchpost-{function}"), needed[function].take()));
        roles.push((format!("watchpost-lab-{function}"), needed[format!("{function}@lab")].take()));
    }
    assert_eq!(roles.len(), 5);
    for (role, needed) in roles {
        assert_eq!(grants(&stack.policy_of(&role).await), grants(&needed), "{role}");
    }

    stack.mount_layer(&lab, "watchpost-node-tagger", "node-tagger").await;
    the_pipeline_works(&lab, &stack, &ec2, sqs::ACCOUNT, values, "watchpost-node-tagger-heartbeat-lab").await;
    let assumed = ec2.calls("AssumeRole")[0].param("RoleArn");
    assert_eq!(assumed, "arn:aws:iam::000000000000:role/watchpost-lab-node-tagger");
}

#[tokio::test]
async fn the_sam_template_deploys_a_pipeline_with_the_permissions_that_iam_prints() {
    let lab = Lab::default();
    let (sqs, ec2, infra) = tokio::join!(Sqs::start(&lab), Ec2::start(&lab), lab.copy_of_infra());
    let stack = Stack::new(&lab, &sqs).await;
    let jenkins =
        format!("mode: direct, url: https://ci.example.org, namespaces: [ci], credentials: {{awsSecret: {SECRET}}}");
    let parameters = json!({
        "ClusterName": "lab", "NodeTaggerLabels": "team,example.com/*", "NodeTaggerAnnotations": "cost",
        "EnableNamespaceValues": "true", "NamespaceValuesSettings": "allReleases: true",
        "EnableJenkinsLibraries": "true", "JenkinsLibrariesSettings": jenkins, "JenkinsSecretArn": SECRET,
        "EnableFluxInstall": "true", "FluxInstallSettings": "request: default/flux", "EnableReleaseReport": "true",
        // ministack's CloudFormation has neither of the EKS resources.
        "OidcProvider": "oidc.example.org/id/1", "AccessEntries": "false",
    });
    let overrides = parameters.as_object().unwrap().iter().map(|(name, value)| format!("{name}={value}"));
    // Or SAM would ask PyPI for its latest version.
    let home = format!("{}/.aws-sam", lab.env()["HOME"]);
    fs::create_dir(&home).unwrap();
    fs::write(format!("{home}/metadata.json"), r#"{"lastVersionCheck": 9e9}"#).unwrap();
    let sam = |args: &str| {
        let mut command = lab.command(tool("sam"));
        command.args(args.split(' ')).current_dir(format!("{infra}/sam"));
        command.env("AWS_ENDPOINT_URL", stack.endpoint()).env("PACKAGES", &stack.packages);
        command
    };
    lab.run(&mut sam("build")).await;

    lab.run(
        sam("deploy --region=us-east-1 --stack-name=watchpost --no-confirm-changeset --parameter-overrides")
            .args(overrides),
    )
    .await;

    let physical = async |parent: &str, logical: &str| {
        let form = [("Action", "DescribeStackResource"), ("StackName", parent), ("LogicalResourceId", logical)];
        stack.query("cloudformation", &form, "PhysicalResourceId").await.concat()
    };
    let form = [("Action", "DescribeStacks"), ("StackName", "watchpost")];
    let values = stack.query("cloudformation", &form, "OutputValue").await.concat().replace("&#x27;", "'");
    let needed = iam(&lab, &config_in(&values), "forwarder").await;
    assert_eq!(grants(&stack.policy_of(&physical("watchpost", "ForwarderRole").await).await), grants(&needed));
    for function in &functions() {
        let lambda = stack.lambda(&format!("watchpost-{function}")).await;
        let needed = iam(&lab, text(&lambda, "/Environment/Variables/WATCHPOST_CONFIG_YAML"), function).await;
        let role = text(&lambda, "/Role").rsplit('/').next().unwrap();
        assert_eq!(grants(&stack.policy_of(role).await), grants(&needed), "{function}");
    }

    let alarm = physical(&physical("watchpost", "NodeTaggerParts").await, "HeartbeatAlarm").await;
    the_pipeline_works(&lab, &stack, &ec2, ec2::ACCOUNT, &values, &alarm).await;
}
