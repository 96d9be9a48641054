use std::fs;

use serde_json::{Value, json};
use watchpost_lab::{
    Edit, Lab, Lambda, Process,
    chart::Release,
    ec2::Ec2,
    eventually,
    kube::Kube,
    repository,
    sqs::{self, Sqs},
    stack::Stack,
};

use super::{
    BOUNDARY, KEY, SCRIPTS, assert_path_and_key, assert_watches, grants, greeting, the_pipeline_works, write_code,
};
use crate::{
    deploy::{config_in, each, iam, texts},
    support::{as_change, event_for, text},
};

/// A copy of `infra/`, with a root module at its top.
struct Root<'a> {
    lab: &'a Lab,
    stack: &'a Stack<'a>,
    folder: String,
}

impl<'a> Root<'a> {
    async fn new(lab: &'a Lab, stack: &'a Stack<'a>) -> Self {
        Self { lab, stack, folder: lab.copy_of_infra().await }
    }

    /// Has it use the module with these inputs.
    async fn configure(&self, inputs: &Value) {
        let services = ["cloudwatch", "eks", "iam", "logs", "s3", "sqs", "sts"];
        let mut endpoints = Value::from_iter(services.map(|name| (name, self.stack.endpoint())));
        endpoints["lambda"] = self.stack.lambda_endpoint().into();
        let root = json!({
            "provider": {"aws": {"skip_metadata_api_check": true, "s3_use_path_style": true, "endpoints": endpoints}},
            "module": {"watchpost": inputs},
            "output": {"all": {"value": "${module.watchpost}"}},
        });
        fs::write(format!("{}/main.tf.json", self.folder), root.to_string()).unwrap();
        self.run("init").await;
    }

    async fn run(&self, args: &str) -> String {
        self.lab.run(self.lab.terraform(&self.folder, args).env("AWS_ENDPOINT_URL", self.stack.endpoint())).await
    }

    /// Saves a plan as `plan`, and gives what it does to each queue, as in `no-op` or `delete create`.
    async fn plan_for_queues(&self, flags: &str) -> Vec<String> {
        self.run(format!("plan -out=plan {flags}").trim()).await;
        let plan: Value = serde_json::from_str(&self.run("show -json plan").await).unwrap();
        let queues = each(&plan["resource_changes"]).into_iter().filter(|change| change["type"] == "aws_sqs_queue");
        queues.map(|queue| texts(&queue["change"]["actions"]).join(" ")).collect()
    }
}

#[tokio::test]
async fn the_module_deploys_a_pipeline_with_the_permissions_that_iam_prints() {
    let lab = Lab::default();
    let (sqs, ec2) = tokio::join!(Sqs::start(&lab), Ec2::start(&lab));
    let stack = Stack::new(&lab, &sqs).await;
    let root = Root::new(&lab, &stack).await;
    let inputs = json!({
        "source": "./terraform/aws", "packages": stack.packages, "clusters": [{"name": "lab"}],
        "functions": {
            "node-tagger": {"labels": "team, example.com/*", "annotations": ["cost"], "rename": {"example.com/*": "ex-*"}, "also": ["volumes"]},
            "volume-tagger": {"labels": ["app"], "namespaceLabels": ["centre"]},
            "jenkins-libraries": {"mode": "direct", "url": "https://ci.example.org", "namespaces": ["ci"], "credentials": {"awsSecret": "jenkins"}},
            "webhook": {"hooks": {"zones": {
                "watch": {"apiVersion": "v1", "kind": "Namespace", "labelSelector": "zone"}, "for": "5m",
                "url": {"awsSecret": "slack"}, "headers": {"X-Key": {"awsSecret": "key"}}, "slack": "{{ object.metadata.name }}",
            }, "crashes": {
                "watch": {"apiVersion": "v1", "kind": "Pod"}, "when": "failure.down", "to": "alerts", "text": "{{ logs }}",
            }}, "channels": {"alerts": {"teams": {"awsSecret": "teams"}}}},
            "restart": {"namespaces": ["shop"]},
            "apply": {"rules": {"accounts": {
                "watch": {"apiVersion": "v1", "kind": "Namespace", "labelSelector": "team"},
                "create": {
                    "apiVersion": "v1", "kind": "ServiceAccount", "automountServiceAccountToken": "{{ false }}",
                    "metadata": {"name": "team", "namespace": "{{ object.metadata.name }}"},
                },
            }}},
        },
    });
    root.configure(&inputs).await;
    root.run("plan -out=plan").await;
    // An apply may run on another machine, which has nothing that the plan wrote but the plan.
    assert!(!fs::exists(format!("{}/.terraform/watchpost", root.folder)).unwrap());
    root.run("apply plan").await;
    root.run("plan -detailed-exitcode").await;
    let outputs: Value = serde_json::from_str(&root.run("output -json all").await).unwrap();
    lab.run(&mut lab.watchpost_command(text(&outputs, "/config/lab"), "check")).await;

    let values = text(&outputs, "/helm_values/lab");
    let mut roles = vec![("watchpost-lab-forwarder".to_owned(), iam(&lab, &config_in(values), "forwarder").await)];
    for (function, config) in outputs["function_config"].as_object().unwrap() {
        let mut needed = iam(&lab, config.as_str().unwrap(), "").await;
        roles.push((format!("watchpost-{function}"), needed[function].take()));
        let in_the_cluster = needed.get(format!("{function}@lab")).cloned();
        roles.extend(in_the_cluster.map(|needed| (format!("watchpost-lab-{function}"), needed)));
    }
    assert_eq!(roles.len(), 13);
    let made = stack.query("iam", &[("Action", "ListRoles")], "RoleName").await;
    assert_eq!(
        made.iter().filter(|role| role.starts_with("watchpost-")).count(),
        13,
        "a role that nothing needs: {made:?}"
    );
    for (role, needed) in roles {
        assert_eq!(grants(&stack.policy_of(&role).await), grants(&needed), "{role}");
    }

    stack.mount_layers(&lab, "watchpost-node-tagger", "node-tagger").await;
    the_pipeline_works(
        &lab,
        &stack,
        &ec2,
        sqs::ACCOUNT,
        values,
        ["watchpost-node-tagger-heartbeat-lab", "watchpost-node-tagger-self-check"],
    )
    .await;
    let assumed = ec2.calls("AssumeRole")[0].param("RoleArn");
    assert_eq!(assumed, "arn:aws:iam::000000000000:role/watchpost-lab-node-tagger");
}

#[tokio::test]
async fn the_module_deploys_a_folder_of_scripts_and_lets_a_consumer_in_and_listens_for_it() {
    let lab = Lab::default();
    let (sqs, kube) = tokio::join!(Sqs::start(&lab), Kube::start(&lab));
    let stack = Stack::new(&lab, &sqs).await;
    let consumer = Lambda::python_example(&lab, &sqs).await;
    let trust = r#"{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "lambda.amazonaws.com"}}]}"#;
    stack
        .query("iam", &[("Action", "CreateRole"), ("RoleName", "mine"), ("AssumeRolePolicyDocument", trust)], "Arn")
        .await;
    let code = lab.path("code");
    write_code(&code, "hello");
    let to_store = json!({"Effect": "Allow", "Action": ["s3:PutObject"], "Resource": ["arn:aws:s3:::audit/*"]});
    let root = Root::new(&lab, &stack).await;
    let inputs = json!({
        "source": "./terraform/aws", "packages": stack.packages,
        "clusters": [{"name": "lab", "identity": "irsa", "oidc_provider_arn": "arn:aws:iam::000000000000:oidc-provider/example.org"}],
        "functions": {"script": serde_saphyr::from_str::<Value>(SCRIPTS).unwrap()},
        "script": {"code": code, "cloud_permissions": [to_store]},
        "consumers": {"images": {
            "function_name": consumer.name(), "role_name": "mine", "timeout": 10, "heartbeat": true,
            "route": {"watch": {"apiVersion": "v1", "kind": "Pod"}, "fields": ["spec.containers[*].image"]},
            "permissions": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}],
        }},
    });
    root.configure(&inputs).await;
    root.run("apply -auto-approve").await;
    assert_eq!(greeting(&lab, &sqs, &stack).await, "hello worker");

    write_code(&code, "welcome");
    root.run("plan -out=plan").await;
    fs::remove_dir_all(format!("{}/.terraform/watchpost", root.folder)).unwrap();
    root.run("apply plan").await;
    assert_eq!(greeting(&lab, &sqs, &stack).await, "welcome worker");

    let outputs: Value = serde_json::from_str(&root.run("output -json all").await).unwrap();
    let mut needed = iam(&lab, text(&outputs, "/function_config/script"), "").await;
    needed["script"]["Statement"].as_array_mut().unwrap().push(to_store);
    assert_eq!(grants(&stack.policy_of("watchpost-script").await), grants(&needed["script"]));
    assert_eq!(grants(&stack.policy_of("watchpost-lab-script").await), grants(&needed["script@lab"]));
    assert_eq!(grants(&stack.policy_of("watchpost-lab-images").await), grants(&needed["script@lab"]));
    let its_role = "arn:aws:iam::000000000000:role/watchpost-lab-images";
    assert!(grants(&stack.policy_of("mine").await).contains(&format!(r#""Allow" sts:AssumeRole {its_role} null"#)));
    assert!(text(&outputs, "/consumer_config/images").contains(its_role));

    let release = Release::install(&lab, &kube, text(&outputs, "/helm_values/lab")).await;
    for (name, resource, expected) in [
        ("images", "pods", true),
        ("images", "deployments", false),
        ("script", "deployments", true),
        ("script", "pods", false),
    ] {
        let role = format!("arn:aws:iam::000000000000:role%2Fwatchpost-lab-{name}");
        let entry = stack.get("eks", &format!("/clusters/lab/access-entries/{role}")).await;
        let group = if resource == "pods" { "" } else { "apps" };
        let wish = json!({"verb": "get", "group": group, "resource": resource});
        let review = json!({"spec": {"groups": entry["accessEntry"]["kubernetesGroups"], "resourceAttributes": wish}});
        let review = kube.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", review).await;
        assert_eq!(review["status"]["allowed"], expected, "{name} {resource}");
    }

    // A function's log group is made at its first invocation.
    consumer.invoke(&sqs, &[("a", as_change(&event_for("Pod", None, "web"), "deleted").to_string())]).await;
    let _forwarder = release.run().await;
    let is_a_beat = |line: &Value| line.get("Heartbeats").is_some();
    let line = eventually("a heartbeat", async || consumer.printed(&sqs).await.into_iter().find(is_a_beat)).await;
    assert_watches(&stack.alarm("watchpost-images-heartbeat-lab").await, &line);
}

#[tokio::test]
async fn a_deployment_of_the_first_release_keeps_its_queues_and_takes_a_key_and_a_boundary() {
    let lab = Lab::default();
    let sqs = Sqs::start(&lab).await;
    let stack = Stack::new(&lab, &sqs).await;
    let root = Root::new(&lab, &stack).await;
    let archive = repository().join("tests/e2e/fixtures/first-release-terraform.tar.gz");
    lab.run(lab.command("tar").arg("-xzf").arg(archive).current_dir(&root.folder)).await;
    let mut inputs = json!({
        "source": "./first-release/aws", "packages": stack.packages, "clusters": [{"name": "lab"}],
        "functions": {"node-tagger": {"labels": ["team"]}},
    });
    root.configure(&inputs).await;
    root.run("apply -auto-approve").await;

    inputs["source"] = "./terraform/aws".into();
    root.configure(&inputs).await;
    assert_eq!(root.plan_for_queues("").await, ["no-op", "no-op"]);
    assert!(!root.run("show plan").await.contains("aws_iam_role.forwarder will be destroyed"));
    root.run("apply plan").await;

    // Were it made first, SQS would answer with the old queue of that name, which would then be deleted.
    let replace = r#"-replace=module.watchpost.aws_sqs_queue.events["node-tagger"]"#;
    assert_eq!(root.plan_for_queues(replace).await, ["no-op", "delete create"]);

    inputs["kms_key_arn"] = KEY.into();
    inputs["permissions_boundary"] = BOUNDARY.into();
    root.configure(&inputs).await;
    assert_eq!(root.plan_for_queues("").await, ["update", "update"]);
}

#[tokio::test]
async fn the_module_takes_a_boundary_a_path_a_key_and_zips_in_s3() {
    let lab = Lab::default();
    let sqs = Sqs::start(&lab).await;
    let stack = Stack::new(&lab, &sqs).await;
    let root = Root::new(&lab, &stack).await;
    let inputs = json!({
        "source": "./terraform/aws", "packages": stack.upload_packages().await, "clusters": [{"name": "lab"}],
        "functions": {"node-tagger": {"labels": ["team"]}},
        "permissions_boundary": BOUNDARY, "iam_path": "/platform/", "kms_key_arn": KEY,
    });
    root.configure(&inputs).await;
    root.run("apply -auto-approve").await;

    assert_path_and_key(&stack, "watchpost-lab-forwarder", &["kms:Decrypt", "kms:GenerateDataKey"]).await;
    assert_path_and_key(&stack, "watchpost-node-tagger", &["kms:Decrypt"]).await;
    assert_path_and_key(&stack, "watchpost-lab-node-tagger", &[]).await;
    for role in ["watchpost-lab-forwarder", "watchpost-node-tagger", "watchpost-lab-node-tagger"] {
        let form = [("Action", "GetRole"), ("RoleName", role)];
        assert_eq!(stack.query("iam", &form, "PermissionsBoundaryArn").await, [BOUNDARY], "{role}");
    }
    for queue in ["watchpost-node-tagger", "watchpost-node-tagger-dead"] {
        let found =
            sqs.call("GetQueueAttributes", json!({"QueueUrl": sqs.url(queue), "AttributeNames": ["All"]})).await;
        assert_eq!(found["Attributes"]["KmsMasterKeyId"], KEY);
    }
    let outputs: Value = serde_json::from_str(&root.run("output -json all").await).unwrap();
    assert!(text(&outputs, "/function_config/node-tagger").contains(":role/platform/watchpost-lab-node-tagger"));
}

#[tokio::test]
async fn each_example_plans_from_an_empty_state_and_a_typo_does_not() {
    let lab = Lab::default();
    let sqs = Sqs::start(&lab).await;
    let stack = Stack::new(&lab, &sqs).await;
    let infra = lab.copy_of_infra().await;
    lab.run(lab.command("cp").args(["-R", &stack.packages, &format!("{infra}/../dist")])).await;
    let terraform = |example: &str, args: &str| {
        let mut command = lab.terraform(&format!("{infra}/terraform/aws/examples/{example}"), args);
        command.env("AWS_ENDPOINT_URL", stack.endpoint()).env_remove("AWS_ENDPOINT_URL_SQS");
        command.env("TF_VAR_cluster", "lab").env("TF_VAR_image", "registry.example.org/watchpost");
        command
    };
    for example in fs::read_dir(format!("{infra}/terraform/aws/examples")).unwrap() {
        let example = example.unwrap().file_name().into_string().unwrap();
        lab.run(&mut terraform(&example, "init")).await;
        assert!(lab.run(&mut terraform(&example, "plan")).await.contains("to add, 0 to change"));
    }

    let fleet = format!("{infra}/terraform/aws/examples/fleet/main.tf");
    fs::write(&fleet, fs::read_to_string(&fleet).unwrap().edited("fields", "feilds")).unwrap();
    let mut plan = Process::start(&lab, &mut terraform("fleet", "plan"));
    assert!(!plan.exit().await.success());
    assert!(plan.stderr().contains("consumers.images.route has no key `feilds`"), "{}", plan.stderr());
}
