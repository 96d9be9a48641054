//! Finding, merging and reading the files.

use std::{fs, path::Path};

use serde_json::json;
use watchpost_lab::{Edit, Lab, kube::Kube};

use super::{Case, admin, base64, cluster, kubeconfig, with};
use crate::support::{event_for, invoke, statuses, text};

#[tokio::test]
async fn merged_half_finished_and_oddly_saved_files_connect() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let whole = kubeconfig(&cluster(&kube), &admin(&kube));
    let good = lab.write("good", whole.to_string());
    let (server, token, authority) = (&kube.url, &kube.admin_token, base64(&kube.certificate));

    let yaml = format!(
        "apiVersion: v1\nkind: Config\ncurrent-context: it
clusters:\n- name: it\n  cluster:\n    server: {server}\n    certificate-authority-data: {authority}
contexts:\n- name: it\n  context: {{cluster: it, user: it}}
users:\n- name: it\n  user:\n    token: {token}\n"
    );
    let wrapped: Vec<_> = authority.as_bytes().chunks(76).map(String::from_utf8_lossy).collect();
    let utf_16: Vec<u8> = format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let as_kubectl_leaves_it = "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\nclusters: null\nusers: null\npreferences: {}\n\
        contexts:\n- name: new\n  context: {cluster: \"\", user: \"\"}\n- name: bare\n- name: partial\n  context: {user: x}\n";
    let unused_and_broken = json!({"users": [
        {"name": "old", "user": {"client-certificate": "/gone", "auth-provider": {"name": "gcp", "config": null}}},
        {"name": "half", "user": {"exec": {"args": null, "env": null, "interactiveMode": ""}}},
    ]});
    let empty_strings = kubeconfig(
        &with(&cluster(&kube), &json!({"certificate-authority": "", "proxy-url": "", "tls-server-name": ""})),
        &with(&admin(&kube), &json!({"username": "", "password": "", "client-key": "", "tokenFile": "", "as": ""})),
    );
    let loser = kubeconfig(&cluster(&kube), &json!({"token": "wrong"}));
    let only = |key: &str| lab.write(key, json!({key: whole[key]}).to_string());
    let file = |content: &str| lab.write("kubeconfig", content);

    for (about, paths) in [
        ("an absent file, last", format!("{good}:{}", lab.path("absent"))),
        ("an absent file and empty entries", format!(":{}::{good}:", lab.path("absent"))),
        ("empty files", format!("{}:{}:{good}", file(""), file("# nothing yet\n"))),
        ("a file with no current context, first", format!("{}:{good}", file(as_kubectl_leaves_it))),
        ("broken entries that nothing uses", format!("{}:{good}", file(&unused_and_broken.to_string()))),
        ("the first of two definitions", format!("{good}:{}", file(&loser.to_string()))),
        ("one part in each file", ["users", "current-context", "contexts", "clusters"].map(only).join(":")),
        ("empty strings for absent keys", file(&empty_strings.to_string())),
        ("Windows line ends and a BOM", file(&format!("\u{feff}{}", yaml.replace('\n', "\r\n")))),
        ("UTF-16, as PowerShell redirects", lab.write("kubeconfig", utf_16)),
        ("a key given twice", file(&format!("current-context: gone\n{yaml}"))),
        ("a trailing document marker", file(&format!("{yaml}---\n"))),
        ("base64 in lines", file(&yaml.edited(&authority, &format!("|\n      {}", wrapped.join("\n      "))))),
        ("a server with a slash", file(&yaml.edited(server, &format!("{server}/")))),
        ("unknown keys and extensions", file(&format!("{yaml}    colour: 7\nextensions:\n- name: x\n"))),
    ] {
        Case::of_files(&lab, &paths).signs_in_as("admin", about).await;
    }

    let home = Path::new(&lab.env()["HOME"]).join(".kube");
    fs::create_dir_all(home.join("keys")).unwrap();
    fs::write(home.join("keys/ca.crt"), &kube.certificate).unwrap();
    fs::write(home.join("keys/token"), format!("{token}\n")).unwrap();
    let relative = kubeconfig(
        &json!({"server": server, "certificate-authority": "keys/ca.crt"}),
        &json!({"tokenFile": "keys/token"}),
    );
    fs::write(home.join("config"), relative.to_string()).unwrap();
    Case::of_files(&lab, "").signs_in_as("admin", "the default file, with relative paths").await;
}

#[tokio::test]
async fn a_stale_or_damaged_file_names_its_fault_and_quotes_no_credential() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let whole = kubeconfig(&cluster(&kube), &json!({"token": "hunter2"}));
    let gone = json!({"server": kube.url, "certificate-authority": "gone.crt"});
    for (content, cause) in [
        (with(&whole, &json!({"current-context": "its"})).to_string(), "no context \"its\"; did you mean `it`?"),
        (with(&whole, &json!({"clusters": []})).to_string(), "the cluster \"it\", which is not defined"),
        (kubeconfig(&gone, &admin(&kube)).to_string(), "gone.crt"),
        (kubeconfig(&cluster(&kube), &json!({"as-groups": "hunter2"})).to_string(), "`as-groups`"),
        ("users:\n- user: {token: hunter2\n".into(), "is not valid YAML"),
        (whole.to_string(), "HTTP 401"),
    ] {
        Case::of_files(&lab, &lab.write("kubeconfig", content)).is_refused(cause).await;
    }
}

#[tokio::test]
async fn without_a_current_context_only_what_needs_a_cluster_asks_for_one() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let whole = kubeconfig(&cluster(&kube), &admin(&kube));
    let [unset, stale] =
        ["", "gone"].map(|name| lab.write("kubeconfig", with(&whole, &json!({"current-context": name})).to_string()));
    let config = "{cluster: lab, functions: {node-tagger: {labels: team}, release-report: {}}}";
    let node = event_for("Node", None, "new");
    for path in [&unset, &stale] {
        assert_eq!(statuses(&invoke(&lab, config, "node-tagger", Some(path), &[&node]).await), ["waiting"]);
        let tail = |args| lab.start(lab.watchpost_command(config, args).env("KUBECONFIG", path));
        assert!(tail("tail ns --once").fails().await.contains("--context"));
        assert!(!tail("tail ns --once --context it").succeeds().await.printed().is_empty());
    }
    let outcomes = invoke(&lab, config, "release-report", Some(&unset), &[&node]).await;
    assert!(text(&outcomes[0], "/reason").contains("give --context"));
}
