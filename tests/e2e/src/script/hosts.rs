//! Scripts on each host: retries, dead letters, limits and signals.

use std::{fs, path::Path};

use serde_json::{Value, json};
use watchpost_lab::{
    Edit, Lab, Signal, becomes, eventually,
    kube::{CONFIG_MAPS, Kube},
    sqs::{MAX_RECEIVES, Sqs},
};

use crate::support::{QUICK, config_map, event_for, sorted, statuses};

/// A script in `sh`, on the ConfigMaps that tests make. It runs in the lab's folder.
fn shell(program: &str) -> Value {
    let watch = json!({"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": "test"});
    json!({"watch": watch, "fields": ["data"], "command": ["sh", "-c", program]})
}

fn config(sink: &str, scripts: &Value) -> String {
    let function = format!("script: {{sink: out, scripts: {scripts}}}");
    let rest = format!("checkpoint: {{secret: default/state}}, tuning: {{{QUICK}}}");
    format!("{{cluster: lab, sinks: {{out: {sink}}}, functions: {{{function}}}, {rest}}}")
}

fn without_a_queue(scripts: &Value) -> String {
    config("{stdout: {}}", scripts)
}

/// The lines of a file that a script has written.
fn lines(lab: &Lab, file: &str) -> Vec<String> {
    let text = fs::read_to_string(Path::new(&lab.env()["HOME"]).join(file));
    text.unwrap_or_default().lines().map(Into::into).collect()
}

fn touch(lab: &Lab, file: &str) {
    fs::write(Path::new(&lab.env()["HOME"]).join(file), "").unwrap();
}

#[tokio::test]
async fn a_script_that_fails_twice_loses_nothing_across_a_crash_of_the_forwarder() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    // The second try hangs until the forwarder is dead, so the third is for its successor.
    let program = r#"echo "$WATCHPOST_TYPE" >>"tries-$WATCHPOST_NAME"
        case "$WATCHPOST_NAME $(wc -l <"tries-$WATCHPOST_NAME")" in
          "lives 1" | "dies 2") exit 1 ;;
          "lives 2" | "dies 3") while kill -0 "$PPID"; do sleep 0.05; done; exit 1 ;;
        esac
        echo "$WATCHPOST_TYPE $WATCHPOST_NAME" >>done"#;
    let config = without_a_queue(&json!({"flaky": shell(program)}));
    lab.set_env("TMPDIR", &lab.env()["HOME"]);
    kube.create(CONFIG_MAPS, config_map("dies", "1")).await;
    let mut first = lab.watchpost(&kube, &config, "run");
    becomes(["added dies"], async || lines(&lab, "done")).await;
    kube.delete(&format!("{CONFIG_MAPS}/dies")).await;
    kube.create(CONFIG_MAPS, config_map("lives", "1")).await;
    becomes([2, 3], async || ["tries-lives", "tries-dies"].map(|file| lines(&lab, file).len())).await;
    first.kill().await;

    lab.watchpost(&kube, &config, "run --once").succeeds().await;
    assert_eq!(sorted(lines(&lab, "done")), ["added dies", "added lives", "deleted dies"]);
    assert_eq!(lines(&lab, "tries-lives"), ["added"; 3]);
}

#[tokio::test]
async fn concurrency_is_bounded_and_a_hanging_script_holds_up_no_other() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let hanging = shell("echo x >>began; until [ -e go ]; do sleep 0.05; done; echo x >>ended");
    let config = without_a_queue(&json!({"hanging": hanging, "quick": shell("echo x >>quick")}));
    for number in 0..8 {
        kube.create(CONFIG_MAPS, config_map(&format!("map-{number}"), "1")).await;
    }
    let _run = lab.watchpost(&kube, &config.edited("sink: out", "sink: out, concurrency: 3"), "run");
    becomes([2, 8], async || ["began", "quick"].map(|file| lines(&lab, file).len())).await;
    kube.create(CONFIG_MAPS, config_map("later", "1")).await;
    becomes(9, async || lines(&lab, "quick").len()).await;
    assert_eq!(lines(&lab, "began").len(), 2);

    touch(&lab, "go");
    becomes(9, async || lines(&lab, "ended").len()).await;
}

#[tokio::test]
async fn under_work_a_failing_event_becomes_a_dead_letter_and_the_others_pass() {
    let lab = Lab::default();
    let (kube, sqs) = tokio::join!(Kube::start(&lab), Sqs::start(&lab));
    let program = r#"echo "$WATCHPOST_NAME" >>tries; [ "$WATCHPOST_NAME" = good ] || kill -SEGV $$"#;
    let config = config(&sqs.create("out").await, &json!({"picky": shell(program)}));
    for name in ["bad", "good"] {
        kube.create(CONFIG_MAPS, config_map(name, "1")).await;
    }
    lab.watchpost(&kube, &config, "forward --once").succeeds().await;
    let mut work = lab.watchpost(&kube, &config, "work script");
    becomes([0, 1], async || [sqs.depth("out").await, sqs.depth("out-dead").await]).await;
    work.stop().await;
    assert_eq!(sorted(lines(&lab, "tries")), [["bad"; MAX_RECEIVES].as_slice(), &["good"]].concat());
}

#[tokio::test]
async fn under_serve_a_script_gets_its_own_secrets_and_not_ours_and_none_is_logged() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    lab.set_env("WATCHPOST_TOKEN", "ours-hunter2");
    lab.set_env("LOGIN", "Bearer ours-hunter2");
    lab.set_env("ITS_KEY", "its-hunter2");
    lab.set_env("AWS_SESSION_TOKEN", "session-hunter2");
    let mut script = shell(r#"env >variables; env; cat "$KUBECONFIG"; echo; echo "$KUBECONFIG" >path; seq 300 >&2"#);
    script["env"] = json!({"KEY": {"env": "ITS_KEY"}});
    script["permissions"] = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    let scripts = json!({"chatty": script});
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;

    let mut serve = lab.watchpost(&kube, &without_a_queue(&scripts), "serve script --auth=token --listen=127.0.0.1:0");
    let sink = json!({"http": {"url": format!("http://{}", serve.address().await), "headers": {"Authorization": {"env": "LOGIN"}}}});
    lab.watchpost(&kube, &config(&sink.to_string(), &scripts), "forward --once").succeeds().await;
    serve.stop().await;

    assert_eq!(statuses(&serve.outcomes()), ["changed"]);
    let mut secrets = lines(&lab, "variables");
    secrets.retain(|line| line.contains("hunter2"));
    assert_eq!(sorted(secrets), ["AWS_SESSION_TOKEN=session-hunter2", "KEY=its-hunter2"]);
    let log = serve.stderr();
    assert!(log.contains("KEY=HIDDEN") && log.contains("current-context"), "{log}");
    assert!(!log.contains("hunter2") && !log.contains(&kube.admin_token), "{log}");
    assert_eq!(
        serve.logged().iter().filter(|line| line["stream"] == "stderr" && line["line"].is_string()).count(),
        200
    );
    assert!(!fs::exists(&lines(&lab, "path")[0]).unwrap());
}

#[tokio::test]
async fn a_missing_program_is_an_error_at_start_and_in_doctor() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let mut script = shell("");
    script["command"] = json!([lab.write("job.sh", "#!/bin/sh\n")]);
    let config = without_a_queue(&json!({"job": script}));
    let event = lab.write("event.json", event_for("ConfigMap", Some("default"), "a").to_string());
    for command in ["run", "serve script --auth=none --listen=127.0.0.1:0", &format!("invoke script {event}")] {
        let refusal = lab.watchpost(&kube, &config, command).fails().await;
        assert!(refusal.contains("script job: /") && refusal.contains("job.sh is not executable"), "{refusal}");
    }
    let mut doctor = lab.watchpost(&kube, &config, "doctor");
    assert!(!doctor.exit().await.success());
    assert!(doctor.stdout().contains("job.sh is not executable"), "{}", doctor.stdout());

    // The forwarder of a script behind a queue needs no program.
    lab.watchpost(&kube, &config, "forward --once").succeeds().await;
}

#[tokio::test]
async fn a_signal_to_its_host_ends_a_script_and_removes_its_kubeconfig() {
    let lab = Lab::default();
    let (kube, sqs) = tokio::join!(Kube::start(&lab), Sqs::start(&lab));
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    let event = event_for("ConfigMap", Some("default"), "a").to_string();
    let queue = sqs.create("out").await;
    sqs.put("out-dead", "a", &event).await;
    let invoke = format!("invoke script {}", lab.write("event.json", event));
    for (file, command) in [("run", "run"), ("invoke", &invoke), ("plan", "plan"), ("dlq", "dlq list script")] {
        let mut script = shell(&format!(r#"printf '/proc/%s/cwd\n%s\n' $$ "$KUBECONFIG" >{file}; exec sleep 600"#));
        script["dryRun"] = true.into();
        let mut host = lab.watchpost(&kube, &config(&queue, &json!({"slow": script})), command);
        let traces = eventually("the script", async || Some(lines(&lab, file)).filter(|lines| lines.len() == 2)).await;
        let left = || traces.iter().filter(|path| Path::new(path).exists()).count();
        assert_eq!(left(), 2);
        host.signal(Signal::INT);
        host.exit().await;
        becomes(0, async || left()).await;
    }
}
