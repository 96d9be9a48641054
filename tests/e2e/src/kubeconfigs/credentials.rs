//! Signing in, and signing in again.

use std::{
    fs,
    sync::{Arc, Mutex},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use watchpost_lab::{
    Call, Edit, Fault, Lab, Proxy, Reply, Watchpost, becomes,
    kube::{CONFIG_MAPS, Kube},
    pki::{Identity, Unsigned},
};

use super::{Case, admin, base64, cluster, kubeconfig, script, with};
use crate::support::{QUICK, config_map, summary};

const EXEC_API: &str = "client.authentication.k8s.io/v1";

/// A cluster that takes the client certificates of the authority that comes with it.
async fn with_client_authority(lab: &Lab) -> (Kube, Identity) {
    let authority = Unsigned::named("clients").authority().self_signed();
    (Kube::start_with(lab, &["--client-ca-file", &lab.write("ca.crt", &authority.certificate)]).await, authority)
}

fn plugin(command: &str) -> Value {
    json!({"apiVersion": EXEC_API, "command": command, "interactiveMode": "IfAvailable"})
}

fn answer(status: &Value) -> String {
    json!({"apiVersion": EXEC_API, "kind": "ExecCredential", "status": status}).to_string()
}

fn as_status(identity: &Identity) -> Value {
    json!({"clientCertificateData": identity.certificate, "clientKeyData": identity.key})
}

#[tokio::test]
async fn each_kind_of_user_signs_in_as_with_kubectl() {
    let lab = Lab::default();
    let (kube, authority) = with_client_authority(&lab).await;
    let jane = Unsigned::named("jane").signed_by(&authority);
    let inline = |identity: &Identity| json!({"client-certificate-data": base64(&identity.certificate), "client-key-data": base64(&identity.key)});
    let both = lab.write("both.pem", format!("{}{}", jane.key, jane.certificate));
    let printing = |status: &Value| script(&lab, &format!("cat {}", lab.write("answer", answer(status))));
    let token_file = lab.write("token", format!("{}\r\n", kube.admin_token));
    let fussy = script(
        &lab,
        &format!(
            r#"case "$KUBERNETES_EXEC_INFO" in *'"interactive":true'*) exit 1;; *127.0.0.1*) ;; *) exit 1;; esac
            [ "$1" = "" ] && [ "$2" = b ] && [ "${{EMPTY-unset}}" = "" ] && exec {}"#,
            printing(&admin(&kube))
        ),
    );
    let beside = format!("./{}", fussy.rsplit('/').next().unwrap());
    let given = json!({"args": ["", "b"], "env": [{"name": "EMPTY", "value": ""}], "provideClusterInfo": true});

    for (about, user, expected) in [
        ("a certificate", inline(&jane), "jane"),
        ("a version 1 certificate", inline(&jane.as_version_1(&authority)), "jane"),
        ("a certificate and its key in one file", json!({"client-certificate": both, "client-key": both}), "jane"),
        ("a key left behind", with(&admin(&kube), &json!({"client-key-data": base64(&jane.key)})), "admin"),
        ("a token file that outranks a stale token", json!({"token": "stale", "tokenFile": token_file}), "admin"),
        ("a token whose file is gone", with(&admin(&kube), &json!({"tokenFile": lab.path("gone")})), "admin"),
        ("impersonation", with(&admin(&kube), &json!({"as": "other", "as-groups": ["team"]})), "other"),
        ("a plugin's token", json!({"exec": with(&plugin(&beside), &given)}), "admin"),
        ("a plugin's certificate", json!({"exec": plugin(&printing(&as_status(&jane)))}), "jane"),
        ("a certificate that outranks a plugin", with(&inline(&jane), &json!({"exec": plugin("gone")})), "jane"),
    ] {
        Case::of(&lab, &cluster(&kube), &user).signs_in_as(expected, about).await;
    }

    let stranger = Unsigned::named("stranger").self_signed();
    for (user, cause) in [
        (with(&inline(&jane), &json!({"client-key-data": base64(&stranger.key)})), "does not belong"),
        (with(&inline(&jane), &json!({"client-key-data": null})), "no client-key"),
        (json!({"exec": with(&plugin("gone"), &json!({"installHint": "see the wiki"}))}), "see the wiki"),
        (json!({"exec": plugin(&script(&lab, "echo hunter2; exit 3"))}), "ended with exit status: 3"),
        (json!({"exec": plugin(&script(&lab, "echo hunter2"))}), "printed no ExecCredential"),
    ] {
        Case::of(&lab, &cluster(&kube), &user).is_refused(cause).await;
    }
}

fn forward(lab: &Lab, kubeconfig: &str) -> Watchpost {
    let route = "{name: maps, watch: {apiVersion: v1, kind: ConfigMap, labelSelector: test}, sink: out}";
    let config = format!("{{cluster: lab, sinks: {{out: {{stdout: {{}}}}}}, routes: [{route}], tuning: {{{QUICK}}}}}");
    lab.start(lab.watchpost_command(&config, "forward").env("KUBECONFIG", kubeconfig))
}

#[tokio::test]
async fn after_a_401_it_signs_in_afresh() {
    let lab = Lab::default();
    let (kube, authority) = with_client_authority(&lab).await;
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    let expired = Unsigned::named("jane").administrator().expired().signed_by(&authority);
    let renewed = Unsigned::named("jane").administrator().signed_by(&authority);

    // No answer has an expiry, so only the 401 can tell.
    for (refused, good) in [(json!({"token": "revoked"}), admin(&kube)), (as_status(&expired), as_status(&renewed))] {
        let stored = lab.write("answer", answer(&refused));
        let user = json!({"exec": plugin(&script(&lab, &format!("cat {stored}")))});
        let forwarder = forward(&lab, &lab.write("kubeconfig", kubeconfig(&cluster(&kube), &user).to_string()));
        forwarder.logs(&["HTTP 401"]).await;
        fs::write(stored, answer(&good)).unwrap();
        becomes(["added a"], async || summary(&forwarder.printed())).await;
    }
}

#[tokio::test]
async fn a_new_login_in_the_file_is_taken_up_but_never_another_cluster() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    let elsewhere = Proxy::start(|_: &Call| Reply::new(500, "")).await;
    let here = json!({"server": kube.proxy.url});
    let refusals =
        kube.proxy.inject(|call| call.header("authorization") == "Bearer old", Fault::Answer(Reply::new(401, "")));
    let path = lab.write("kubeconfig", kubeconfig(&here, &json!({"token": "old"})).to_string());
    let forwarder = forward(&lab, &path);

    refusals.fired(1).await;
    fs::write(&path, kubeconfig(&json!({"server": elsewhere.url}), &admin(&kube)).to_string()).unwrap();
    refusals.fired(refusals.count() + 2).await;
    fs::write(&path, with(&kubeconfig(&here, &admin(&kube)), &json!({"current-context": "other"})).to_string())
        .unwrap();
    becomes(["added a"], async || summary(&forwarder.printed())).await;
    assert!(elsewhere.calls(|_| true).is_empty());
}

#[tokio::test]
async fn a_plugin_runs_once_and_again_only_when_its_answer_expires() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    for (expiry, runs_again) in [("2999-01-01T00:00:00Z", false), ("2001-01-01T00:00:00Z", true)] {
        let stored = lab.write("answer", answer(&with(&admin(&kube), &json!({"expirationTimestamp": expiry}))));
        let runs = lab.path("runs");
        let user = json!({"exec": plugin(&script(&lab, &format!("echo >>{runs}; cat {stored}")))});
        let mut tail = lab.watchpost_command("{}", "tail namespaces --once");
        Case::of(&lab, &cluster(&kube), &user).run(&mut tail).await.unwrap();
        assert_eq!(fs::read_to_string(runs).unwrap().len() > 1, runs_again);
    }
}

fn id_token(expires: u64) -> String {
    let part = |json: Value| BASE64_URL_SAFE_NO_PAD.encode(json.to_string());
    format!("{}.{}.c2lnbmF0dXJl", part(json!({"alg": "RS256"})), part(json!({"exp": expires})))
}

#[tokio::test]
async fn an_expired_oidc_login_is_refreshed_and_still_works_for_kubectl() {
    const FAR_OFF: u64 = 4_000_000_000;
    let lab = Lab::default();
    let (kube, _webhook) =
        Kube::start_with_webhook(&lab, |token| (token == id_token(FAR_OFF)).then(|| "jane".into())).await;
    // Like Dex, it takes each refresh token once. Like many, it wants the client's name in the form.
    let generation = Arc::new(Mutex::new(0));
    let provider = Proxy::start(move |call: &Call| {
        let mut generation = generation.lock().unwrap();
        if call.path() == "/.well-known/openid-configuration" {
            return Reply::json(200, &json!({"token_endpoint": format!("http://{}/token", call.header("host"))}));
        }
        if call.param("client_id") != "cli" || call.param("refresh_token") != format!("refresh-{generation}") {
            return Reply::json(400, &json!({"error": "invalid_grant"}));
        }
        *generation += 1;
        let next = format!("refresh-{generation}");
        Reply::json(200, &json!({"access_token": "a", "id_token": id_token(FAR_OFF), "refresh_token": next}))
    })
    .await;
    let settings = json!({"idp-issuer-url": provider.url, "client-id": "cli", "id-token": id_token(1), "refresh-token": "refresh-0"});
    let user = json!({"auth-provider": {"name": "oidc", "config": settings}});
    let before = format!("# mine\n{}", kubeconfig(&cluster(&kube), &user));
    let path = lab.write("kubeconfig", &before);
    let case = Case::of_files(&lab, &path);

    assert_eq!(case.watchpost().await.as_deref(), Ok("jane"));
    let saved = fs::read_to_string(&path).unwrap();
    assert_eq!(saved, before.edited(&id_token(1), &id_token(FAR_OFF)).edited("refresh-0", "refresh-1"));
    fs::write(&path, saved.edited(&id_token(FAR_OFF), &id_token(1))).unwrap();
    case.signs_in_as("jane", "with the refresh token that watchpost saved").await;

    fs::write(&path, before).unwrap();
    case.is_refused("can't refresh the OIDC login").await;
}
