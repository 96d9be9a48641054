//! Where AWS credentials come from, and what is said when there are none.

use std::{fs, process::Command};

use serde_json::json;
use watchpost_lab::{
    Fault, Lab, eventually,
    kube::Kube,
    sqs::{self, Sqs},
};

/// A forwarder whose environment holds no key.
async fn keyless_forwarder(lab: &Lab, kube: &Kube, sqs: &Sqs) -> Command {
    let route = "{name: namespaces, watch: {apiVersion: v1, kind: Namespace}, sink: out}";
    let config = format!("{{cluster: lab, sinks: {{out: {}}}, routes: [{route}]}}", sqs.create("out").await);
    let mut command = lab.watchpost_command(&config, "forward");
    command.env("KUBECONFIG", &kube.kubeconfig).env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
    command
}

#[tokio::test]
async fn a_forwarder_with_no_identity_says_so_with_the_fix() {
    let lab = Lab::default();
    let (kube, sqs) = tokio::join!(Kube::start(&lab), Sqs::start(&lab));
    let mut command = keyless_forwarder(&lab, &kube, &sqs).await;
    lab.start(&mut command).logs(&["there are no AWS credentials", "sign in"]).await;

    command.env("KUBERNETES_SERVICE_HOST", "127.0.0.1");
    lab.start(&mut command).logs(&["this Pod has no AWS identity", "kubectl rollout restart"]).await;

    // The default profile stands in for the node's role, which such a Pod may get instead.
    let keys = lab.write("credentials", "[default]\naws_access_key_id = node\naws_secret_access_key = node\n");
    let _denial = sqs.proxy.inject(sqs::is_publish, Fault::Answer(sqs::error(403, "AccessDenied")));
    command.env("AWS_SHARED_CREDENTIALS_FILE", keys);
    lab.start(&mut command).logs(&["this Pod has no AWS identity", "AccessDenied"]).await;
}

#[tokio::test]
async fn a_profile_from_aws_login_signs_the_calls() {
    const SESSION: &str = "arn:aws:iam::000000000000:user/lab";
    /// The AWS CLI names the file for the session's SHA-256.
    const CACHE_FILE: &str = "108506fe8fab62e93d75bbfb99c557511d1b49c8a4bbd1819de7da94465b0e39.json";
    let lab = Lab::default();
    let (kube, sqs) = tokio::join!(Kube::start(&lab), Sqs::start(&lab));
    let keys = json!({
        "accessKeyId": "from-login", "secretAccessKey": "test", "sessionToken": "test",
        "accountId": sqs::ACCOUNT, "expiresAt": "2100-01-01T00:00:00Z",
    });
    let cached = json!({
        "accessToken": keys, "tokenType": "aws_sigv4", "refreshToken": "test", "idToken": "test",
        "clientId": "test", "dpopKey": "test",
    });
    let folder = format!("{}/.aws", lab.env()["HOME"]);
    fs::create_dir_all(format!("{folder}/login/cache")).unwrap();
    fs::write(format!("{folder}/login/cache/{CACHE_FILE}"), cached.to_string()).unwrap();
    fs::write(format!("{folder}/config"), format!("[default]\nlogin_session = {SESSION}\n")).unwrap();

    let _forwarder = lab.start(&mut keyless_forwarder(&lab, &kube, &sqs).await);
    let call = eventually("a message", async || sqs.proxy.calls(sqs::is_publish).pop()).await;
    assert!(call.header("authorization").contains("Credential=from-login/"));
}
