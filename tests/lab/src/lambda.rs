//! One of our Lambda binaries, run by ministack behind an event source mapping.

use std::{
    fs,
    io::{Cursor, Write},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use zip::{ZipWriter, write::SimpleFileOptions};

use crate::{
    Lab, binary,
    process::{read, show_if_failing},
    repository,
    sqs::Sqs,
    tool,
    watchpost::json_lines,
};

/// The debug binary is too large to upload for every test, so the zip starts it where it was built.
const BOOTSTRAP: &str = "#!/bin/sh\necho $$ >\"$LAB_PID\"\nexec \"$LAB_BINARY\" 2>>\"$LAB_LOG\"\n";

pub(crate) fn zip_of_bootstrap(script: &str) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file("bootstrap", SimpleFileOptions::default().unix_permissions(0o755)).unwrap();
    zip.write_all(script.as_bytes()).unwrap();
    zip.finish().unwrap().into_inner()
}

pub struct Lambda {
    name: String,
    log: String,
    pid: String,
}

impl Lambda {
    /// Deploys a function and maps it to a queue.
    pub async fn behind(lab: &Lab, sqs: &Sqs, queue: &str, function: &str, config: &str) -> Self {
        let lambda = Self::deploy(lab, sqs, function, config, 60).await;
        lambda.map(sqs, queue, &["ReportBatchItemFailures"]).await;
        lambda
    }

    pub async fn map(&self, sqs: &Sqs, queue: &str, response_types: &[&str]) {
        let mapping = json!({
            "FunctionName": self.name,
            "EventSourceArn": Sqs::arn(queue),
            "BatchSize": 10,
            "FunctionResponseTypes": response_types,
        });
        sqs.post("lambda", "/2015-03-31/event-source-mappings", "", &mapping).await;
    }

    fn named(lab: &Lab, function: &str) -> Self {
        Self {
            name: format!("{function}-{}", fastrand::u32(..)),
            log: lab.path("lambda.log"),
            pid: lab.path("lambda.pid"),
        }
    }

    async fn create(&self, sqs: &Sqs, zip: &[u8], mut definition: Value) {
        definition["FunctionName"] = self.name.as_str().into();
        definition["Role"] = "arn:aws:iam::000000000000:role/lab".into();
        definition["Code"] = json!({"ZipFile": BASE64_STANDARD.encode(zip)});
        sqs.post("lambda", "/2015-03-31/functions", "", &definition).await;
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Deploys the manual's Lambda in Python.
    pub async fn python_example(lab: &Lab, sqs: &Sqs) -> Self {
        let bundle = r#"cd "$("$0" -c 'import site; print(site.getsitepackages()[0])')" &&
            "$0" -m zipfile --create "$1" "$2" aws_lambda_powertools jmespath typing_extensions.py"#;
        let zip = lab.path("handler.zip");
        let handler = repository().join("docs/examples/image-changes/handler.py");
        lab.run(lab.command("bash").args(["-c", bundle]).arg(tool("example-python")).arg(&zip).arg(handler)).await;

        let lambda = Self::named(lab, "python");
        let definition = json!({"Runtime": "python3.12", "Handler": "handler.handler", "Timeout": 60});
        lambda.create(sqs, &fs::read(zip).unwrap(), definition).await;
        lambda
    }

    /// Deploys a shell script as a custom runtime.
    pub(crate) async fn of_bootstrap(lab: &Lab, sqs: &Sqs, script: &str, environment: &Value) -> Self {
        let lambda = Self::named(lab, "bootstrap");
        let definition =
            json!({"Runtime": "provided.al2023", "Handler": "bootstrap", "Timeout": 60, "Environment": environment});
        lambda.create(sqs, &zip_of_bootstrap(script), definition).await;
        lambda
    }

    /// The JSON lines in the function's log group.
    pub async fn printed(&self, sqs: &Sqs) -> Vec<Value> {
        let group = json!({"logGroupName": format!("/aws/lambda/{}", self.name)});
        let found = sqs.post("logs", "/", "Logs_20140328.FilterLogEvents", &group).await;
        found["events"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|event| json_lines(event["message"].as_str().unwrap()))
            .collect()
    }

    pub async fn deploy(lab: &Lab, sqs: &Sqs, function: &str, config: &str, timeout_seconds: u32) -> Self {
        let lambda = Self::named(lab, function);
        let mut env = json!(lab.env());
        env["WATCHPOST_CONFIG"] = lab.write("watchpost.yaml", config).into();
        (env["LAB_BINARY"], env["LAB_LOG"], env["LAB_PID"]) =
            (json!(binary(function)), json!(lambda.log), json!(lambda.pid));
        let definition = json!({
            "Runtime": "provided.al2023",
            "Handler": "bootstrap",
            "Timeout": timeout_seconds,
            "Environment": {"Variables": env},
        });
        lambda.create(sqs, &zip_of_bootstrap(BOOTSTRAP), definition).await;
        lambda
    }

    /// Invokes the function with messages given as (group, body), and returns the positions of those that it fails.
    pub async fn invoke(&self, sqs: &Sqs, messages: &[(&str, String)]) -> Vec<usize> {
        let record = |(position, (group, body)): (usize, &(&str, String))| json!({"messageId": position.to_string(), "body": body, "attributes": {"MessageGroupId": group, "ApproximateReceiveCount": "1"}});
        let event = json!({"Records": messages.iter().enumerate().map(record).collect::<Value>()});
        let reply = sqs.post("lambda", &format!("/2015-03-31/functions/{}/invocations", self.name), "", &event).await;
        let failures = reply["batchItemFailures"].as_array().unwrap_or_else(|| panic!("the reply was {reply}"));
        failures.iter().map(|failure| failure["itemIdentifier"].as_str().unwrap().parse().unwrap()).collect()
    }

    pub fn log(&self) -> String {
        read(&self.log)
    }

    /// The log lines that carry an outcome.
    pub fn outcomes(&self) -> Vec<Value> {
        json_lines(&self.log()).into_iter().filter(|line| line["outcome"].is_string()).collect()
    }

    /// Kills the function's running process.
    pub fn kill(&self) {
        kill_process(Pid::from_raw(read(&self.pid).trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    }
}

impl Drop for Lambda {
    fn drop(&mut self) {
        show_if_failing(&self.name, &self.log(), 25);
    }
}
