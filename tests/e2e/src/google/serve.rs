use std::time::SystemTime;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use watchpost_lab::{
    Fault, Lab, Signal, Watchpost, becomes,
    google::{self, ACCOUNT, Google, Signer, sets_labels},
    http_client,
    kube::Kube,
};

use super::{config, local, node_event};

fn serve(lab: &Lab, args: &str) -> Watchpost {
    lab.start(&mut lab.watchpost_command(&local(), &format!("serve node-tagger --listen 127.0.0.1:0 {args}")))
}

fn push(event: &Value) -> String {
    json!({"message": {"data": BASE64_STANDARD.encode(event.to_string()), "messageId": "1"}, "subscription": "s"})
        .to_string()
}

async fn post(server: &Watchpost, token: Option<&str>, body: String) -> u16 {
    let mut request = http_client().build().unwrap().post(format!("http://{}/", server.address().await)).body(body);
    if let Some(token) = token {
        request = request.bearer_auth(token);
    }
    request.header("content-type", "application/json").send().await.unwrap().status().into()
}

#[tokio::test]
async fn it_will_not_start_until_told_how_callers_are_checked() {
    let lab = Lab::default();
    let mut untold = serve(&lab, "");
    assert!(untold.exit().await.code() == Some(2) && untold.stderr().contains("--auth <HOW>"));
    assert!(serve(&lab, "--auth token").fails().await.contains("needs the token in WATCHPOST_TOKEN"));
    assert!(serve(&lab, "--auth google --audience a").fails().await.contains("needs --audience and --email"));
}

#[tokio::test]
async fn it_leaves_the_check_of_callers_to_the_platform_only_on_cloud_run() {
    let lab = Lab::default();
    let serve_with = |variables: &[(&str, &str)]| {
        let mut command = lab.watchpost_command(&local(), "serve node-tagger --listen 127.0.0.1:0 --auth platform");
        lab.start(command.envs(variables.iter().copied()))
    };
    let on_knative = [("K_SERVICE", "tagger"), ("KUBERNETES_SERVICE_HOST", "127.0.0.1")];
    for variables in [&[][..], &on_knative] {
        let refusal = serve_with(variables).fails().await;
        assert!(refusal.contains("this is not Cloud Run") && refusal.contains("--auth none"), "{refusal}");
    }
    let on_cloud_run = serve_with(&[("K_SERVICE", "tagger")]);
    assert_eq!(post(&on_cloud_run, None, push(&node_event("kind://x", "a"))).await, 204);
}

#[tokio::test]
async fn cloud_run_can_tell_errors_and_warnings_from_the_rest() {
    let lab = Lab::default();
    let server = serve(&lab, "--auth none");
    post(&server, None, "junk".into()).await;
    post(&server, None, push(&node_event("gce://lab/europe-west1-b/vm", "a"))).await;
    for (message, severity) in [("listening", "INFO"), ("refused a request", "WARNING"), ("failed", "ERROR")] {
        let line: Value = serde_json::from_str(&server.logs(&[message]).await).unwrap();
        assert_eq!(line["severity"], severity, "{line}");
    }
}

#[tokio::test]
async fn a_bad_request_gets_its_status_and_one_log_line_and_touches_nothing() {
    let lab = Lab::default();
    let (google, signer, impostor) = tokio::join!(Google::start(&lab), Signer::start(), Signer::start());
    let server = serve(
        &lab,
        &format!("--auth google --audience https://tagger --email {ACCOUNT} --keys-url {}", signer.keys.url),
    );
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let claims = json!({"iss": "https://accounts.google.com", "aud": "https://tagger", "email": ACCOUNT, "email_verified": true, "exp": now + 3600});
    let with = |claim: &str, value: Option<Value>| {
        let mut claims = claims.as_object().unwrap().clone();
        claims.remove(claim);
        claims.extend(value.map(|value| (claim.into(), value)));
        Some(signer.sign(&claims.into()))
    };
    let (good, event) = (signer.sign(&claims), push(&node_event(&google.launch("vm"), "a")));
    let unsigned = format!("{}.SIGNATURE_REMOVED_BY_GOOGLE", good.rsplit_once('.').unwrap().0);

    let bad_tokens = [
        (None, 401),
        (Some("nonsense".into()), 401),
        (Some(unsigned), 401),
        (Some(impostor.sign(&claims)), 401),
        (with("exp", Some(json!(now - 3600))), 401),
        (with("iss", Some(json!("https://example.org"))), 401),
        (with("aud", Some(json!("https://other"))), 401),
        (with("aud", None), 401),
        (with("email", Some(json!("other@example.org"))), 403),
        (with("email_verified", None), 403),
    ];
    let bad_bodies = [
        ("{".into(), 400),
        (r#"{"message": {"data": "%%%"}}"#.into(), 400),
        (push(&json!({"not": "an event"})), 400),
        (" ".repeat((16 << 20) + 1), 413),
    ];
    let bad_tokens = bad_tokens.map(|(token, status)| (token, event.clone(), status));
    let requests = bad_tokens.into_iter().chain(bad_bodies.map(|(body, status)| (Some(good.clone()), body, status)));
    for (count, (token, body, status)) in requests.enumerate() {
        assert_eq!(post(&server, token.as_deref(), body).await, status, "request {count}");
        assert_eq!(server.stderr().lines().count(), count + 2, "one line each, after the first");
    }
    assert!(google.proxy.calls(|_| true).is_empty() && !server.stderr().contains(&good));

    assert_eq!((post(&server, Some(&good), event).await, google.labels("vm").as_str()), (204, "team=a"));
}

#[tokio::test]
async fn only_a_failure_or_a_dry_run_asks_for_the_message_again() {
    let lab = Lab::default();
    let google = Google::start(&lab).await;
    let (server, dry, event) = (
        serve(&lab, "--auth none"),
        serve(&lab, "--auth none --dry-run"),
        push(&node_event(&google.launch("vm"), "a")),
    );
    assert_eq!(post(&dry, None, event.clone()).await, 503);
    for (from_google, expected) in [(500, 503), (400, 204)] {
        google.proxy.inject(sets_labels, Fault::Answer(google::error(from_google, "lab", "no"))).times(1);
        assert_eq!(post(&server, None, event.clone()).await, expected);
    }
    assert_eq!(
        (post(&server, None, push(&node_event("kind://x", "a"))).await, google.labels("vm").as_str()),
        (204, "")
    );
}

#[tokio::test]
async fn sigterm_finishes_the_request_in_hand() {
    let lab = Lab::default();
    let google = Google::start(&lab).await;
    let (server, held) = (serve(&lab, "--auth none"), google.proxy.inject(sets_labels, Fault::Delay));
    let stop = async {
        held.fired(1).await;
        server.signal(Signal::TERM);
        server.logs(&["stopping"]).await;
        held.clear();
    };
    let (status, ()) = tokio::join!(post(&server, None, push(&node_event(&google.launch("vm"), "a"))), stop);
    assert_eq!((status, google.labels("vm").as_str()), (204, "team=a"));
    server.succeeds().await;
}

#[tokio::test]
async fn our_own_http_sink_drives_it_with_a_bearer_token() {
    let lab = Lab::default();
    let (kube, google) = tokio::join!(Kube::start(&lab), Google::start(&lab));
    lab.set_env("WATCHPOST_TOKEN", "hunter2\n");
    let server = serve(&lab, "--auth token");
    assert_eq!(post(&server, Some("hunter3"), String::new()).await, 401);

    let sink = format!(
        "{{http: {{url: 'http://{}', headers: {{Authorization: {{value: Bearer hunter2}}}}}}}}",
        server.address().await
    );
    let _forwarder = lab.watchpost(&kube, &config(&sink), "forward");
    kube.create_node("worker", &google.launch("vm"), json!({"team": "a"})).await;
    becomes("team=a", async || google.labels("vm")).await;
}
