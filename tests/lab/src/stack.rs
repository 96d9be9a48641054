//! An AWS account on ministack, for Terraform and SAM to deploy to.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::{
    Lab, Lambda, Proxy, binary,
    ec2::elements,
    lambda::zip_of_bootstrap,
    process::{read, show_if_failing},
    repository,
    sqs::Sqs,
    tool,
    watchpost::json_lines,
};

/// The name of every function that ships.
pub fn functions() -> Vec<String> {
    let folders = fs::read_dir(crate::repository().join("functions")).unwrap();
    folders.map(|folder| folder.unwrap().file_name().into_string().unwrap()).collect()
}

impl Lab {
    /// A copy of `infra/`, so that no tool writes in the checkout.
    pub async fn copy_of_infra(&self) -> String {
        let copy = self.path("infra");
        self.run(self.command("cp").arg("-R").arg(repository().join("infra")).arg(&copy)).await;
        copy
    }

    /// `terraform ARGS` in a folder, with the pinned providers.
    pub fn terraform(&self, folder: &str, args: &str) -> Command {
        let mirror = json!(tool("terraform-providers"));
        let settings = format!("provider_installation {{\n filesystem_mirror {{ path = {mirror} }}\n}}\n");
        let mut command = self.command(tool("terraform"));
        command.arg(format!("-chdir={folder}")).args(args.split(' '));
        command.env("TF_CLI_CONFIG_FILE", self.write("terraformrc", settings)).env("TF_CLI_ARGS", "-no-color");
        command
    }
}

pub struct Stack<'a> {
    sqs: &'a Sqs,
    lambda_api: Proxy,
    /// A folder of zips, laid out as by `infra/package`. Each zip starts the debug binary, with the lab's endpoints.
    pub packages: String,
    /// A folder that stands in for the functions' root file systems, since ministack doesn't mount layers.
    root: String,
    log: String,
}

impl<'a> Stack<'a> {
    /// Sets up the account with an EKS cluster called `lab`. The cluster is only a record in ministack, with no server.
    pub async fn new(lab: &Lab, sqs: &'a Sqs) -> Self {
        lab.set_env("AWS_ENDPOINT_URL_LAMBDA", &sqs.proxy.url);
        let lambda_api = Proxy::start(sqs.ministack.clone()).await;
        let stack =
            Self { sqs, lambda_api, packages: lab.path("dist"), root: lab.path("root"), log: lab.path("lambda.log") };
        let Self { packages, root, log, .. } = &stack;
        fs::create_dir_all(format!("{packages}/x86_64")).unwrap();
        let env: Vec<_> = lab.env().iter().map(|(name, value)| format!("{name}='{value}'")).collect();
        for function in &functions() {
            let (env, binary) = (env.join(" "), binary(function).display().to_string());
            let config = format!("WATCHPOST_CONFIG=${{WATCHPOST_CONFIG:+{root}/{function}$WATCHPOST_CONFIG}}");
            let script = format!("#!/bin/sh\n{env} {config} exec '{binary}' \"$@\" >>'{log}' 2>&1\n");
            fs::write(format!("{packages}/x86_64/{function}.zip"), zip_of_bootstrap(&script)).unwrap();
        }
        let cluster = json!({"name": "lab", "roleArn": "arn:aws:iam::000000000000:role/lab", "resourcesVpcConfig": {}, "accessConfig": {"authenticationMode": "API"}});
        sqs.post("eks", "/clusters", "", &cluster).await;
        stack
    }

    /// Copies the packages to S3, and says where they are.
    pub async fn upload_packages(&self) -> String {
        let put = |path: &str| self.sqs.request(reqwest::Method::PUT, "s3", path);
        put("/zips").send().await.unwrap().error_for_status().unwrap();
        for function in functions() {
            let zip = fs::read(format!("{}/x86_64/{function}.zip", self.packages)).unwrap();
            put(&format!("/zips/v1/x86_64/{function}.zip")).body(zip).send().await.unwrap().error_for_status().unwrap();
        }
        "s3://zips/v1".into()
    }

    pub fn endpoint(&self) -> &str {
        &self.sqs.ministack.url
    }

    /// Like [`Stack::endpoint`], but it closes no idle connection. ministack does that after 75 s, and an answer that is
    /// lost in this way has Terraform create a function twice.
    pub fn lambda_endpoint(&self) -> &str {
        &self.lambda_api.url
    }

    pub async fn get(&self, service: &str, path: &str) -> Value {
        self.sqs.request(reqwest::Method::GET, service, path).send().await.unwrap().json().await.unwrap()
    }

    /// The text of each `element` in the answer to a call of the query protocol.
    pub async fn query(&self, service: &str, form: &[(&str, &str)], element: &str) -> Vec<String> {
        let reply = self.sqs.request(reqwest::Method::POST, service, "/").form(form).send().await.unwrap();
        let (status, xml) = (reply.status(), reply.text().await.unwrap());
        assert!(status.is_success(), "{xml}");
        elements(&xml, element).map(Into::into).collect()
    }

    pub async fn alarm(&self, name: &str) -> Value {
        let (target, wanted) = ("GraniteServiceVersion20100801.DescribeAlarms", json!({"AlarmNames": [name]}));
        self.sqs.post("monitoring", "/", target, &wanted).await["MetricAlarms"][0].take()
    }

    pub async fn lambda(&self, name: &str) -> Value {
        self.get("lambda", &format!("/2015-03-31/functions/{name}/configuration")).await
    }

    /// Unpacks the layers of the Lambda `name` where `function` finds them as `/opt`.
    pub async fn mount_layers(&self, lab: &Lab, name: &str, function: &str) {
        for layer in self.lambda(name).await["Layers"].as_array().unwrap() {
            let layer = layer["Arn"].as_str().unwrap().split_once(":layer:").unwrap().1.replace(':', "/versions/");
            let found = self.get("lambda", &format!("/2018-10-31/layers/{layer}")).await;
            self.unpack(lab, &found["Content"], &format!("{}/{function}/opt", self.root)).await;
        }
    }

    async fn unpack(&self, lab: &Lab, content: &Value, folder: &str) {
        let location = url::Url::parse(content["Location"].as_str().unwrap()).unwrap();
        let path = &location[url::Position::BeforePath..];
        let zip = self.sqs.request(reqwest::Method::GET, "lambda", path).send().await.unwrap().bytes().await.unwrap();
        fs::create_dir_all(folder).unwrap();
        lab.run(lab.command("unzip").args(["-q", "-o", &lab.write("content.zip", zip), "-d", folder])).await;
    }

    /// Deploys a copy of the Lambda `name` that starts through `AWS_LAMBDA_EXEC_WRAPPER`, which ministack ignores. As
    /// in a managed runtime, the wrapper runs in the code's folder, with the runtime's own command as its arguments.
    pub async fn with_its_wrapper(&self, lab: &Lab, name: &str) -> Lambda {
        let found = self.get("lambda", &format!("/2015-03-31/functions/{name}")).await;
        let settings = &found["Configuration"];
        assert!(settings["Runtime"].as_str().unwrap().starts_with("python3."), "only a managed runtime has a wrapper");
        let root = format!("{}/script", self.root);
        self.mount_layers(lab, name, "script").await;
        self.unpack(lab, &found["Code"], &format!("{root}/var/task")).await;
        let start = format!(r#"exec "{root}$AWS_LAMBDA_EXEC_WRAPPER" /var/lang/bin/python3 /var/runtime/bootstrap.py"#);
        let bootstrap = format!("#!/bin/sh\ncd '{root}/var/task' && {start}\n");
        Lambda::of_bootstrap(lab, self.sqs, &bootstrap, &settings["Environment"]).await
    }

    /// The statements of a role's inline policies, except the policy that lets it write its log.
    pub async fn policy_of(&self, role: &str) -> Value {
        let mut statements = Vec::new();
        let names = self.query("iam", &[("Action", "ListRolePolicies"), ("RoleName", role)], "member").await;
        for name in names.iter().filter(|name| *name != "logs") {
            let form = [("Action", "GetRolePolicy"), ("RoleName", role), ("PolicyName", name)];
            let encoded = self.query("iam", &form, "PolicyDocument").await.concat();
            let text = url::form_urlencoded::parse(encoded.as_bytes()).next().unwrap().0;
            statements.extend(serde_json::from_str::<Value>(&text).unwrap()["Statement"].as_array().unwrap().clone());
        }
        json!({"Statement": statements})
    }

    /// What the functions have printed, logs and metrics alike.
    pub fn printed(&self) -> Vec<Value> {
        json_lines(&read(&self.log))
    }
}

impl Drop for Stack<'_> {
    fn drop(&mut self) {
        show_if_failing("the functions", &read(&self.log), 25);
    }
}
