//! A configuration that is a folder, with a file for each team.

use std::{fs, path::Path};

use watchpost_lab::{
    Edit, Lab, Signal, becomes,
    kube::{CONFIG_MAPS, Kube},
};

use crate::support::{QUICK, config_map};

/// Gives a team a folder, with a script that writes each object's name to a file beside it.
fn add_team(rules: &Path, team: &str) {
    let script = "{watch: {apiVersion: v1, kind: ConfigMap, labelSelector: test}, command: [sh, note.sh]}";
    let folder = rules.join(team);
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("note.sh"), "echo $WATCHPOST_NAME >>seen").unwrap();
    fs::write(folder.join("rules.yaml"), format!("functions: {{script: {{scripts: {{{team}: {script}}}}}}}")).unwrap();
}

#[tokio::test]
async fn a_new_teams_file_is_taken_up_at_sighup_and_each_script_runs_in_its_own_folder() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let path = lab.folder("rules");
    let rules = Path::new(&path);
    fs::write(rules.join("base.yaml"), format!("{{cluster: lab, tuning: {{{QUICK}}}}}")).unwrap();
    add_team(rules, "blue");
    let seen = |team: &str| fs::read_to_string(rules.join(team).join("seen")).unwrap_or_default();
    kube.create(CONFIG_MAPS, config_map("first", "")).await;

    let mut forwarder = lab.watchpost_on(&kube, &format!("{path}/"), "run");
    becomes("first\n", async || seen("blue")).await;
    add_team(rules, "green");
    // A third team's route lacks both its secret and its Namespace, and the reload goes ahead.
    let lacking = "{watch: {apiVersion: v1, kind: Pod, namespaces: [gone]}, url: {env: UNSET}}";
    fs::write(rules.join("red.yaml"), format!("functions: {{webhook: {{hooks: {{red: {lacking}}}}}}}")).unwrap();
    forwarder.signal(Signal::HUP);
    becomes("first\n", async || seen("green")).await;
    forwarder.stop().await;
    fs::remove_file(rules.join("red.yaml")).unwrap();

    kube.create(CONFIG_MAPS, config_map("second", "")).await;
    let _forwarder = lab.watchpost_on(&kube, &path, "run");
    becomes(["first\nsecond\n"; 2], async || [seen("blue"), seen("green")]).await;
    let status = lab.watchpost_on(&kube, &path, "status -o text").succeeds().await.stdout();
    assert!(status.contains(&format!("the file {path}.")), "{status}");
}

#[tokio::test]
async fn a_teams_typo_names_its_file_and_merge_loses_no_scripts_folder() {
    let lab = Lab::default();
    let path = lab.folder("rules");
    let rules = Path::new(&path);
    let refusal =
        async |verb: &str| lab.start(&mut lab.watchpost_command("", &format!("{verb} -c {path}"))).fails().await;
    fs::write(rules.join("base.yaml"), "functions: {webhook: {channels: {red: {slack: {env: RED}}}}}").unwrap();
    let hook = "functions:\n  webhook:\n    hooks:\n      h: {watch: {apiVersion: v1, kind: Pod}, text: a,\n          to: rde}";
    fs::write(rules.join("red.yaml"), hook).unwrap();
    let said = refusal("check").await;
    assert!(said.contains("red.yaml:5:15: there is no channel `rde`"), "{said}");

    fs::write(rules.join("red.yaml"), hook.edited("rde", "red")).unwrap();
    fs::write(rules.join("quiet.yaml"), "functions:\n  webhook:\n    hooks:\n#     old: {}\n").unwrap();
    add_team(rules, "blue");
    let said = refusal("merge").await;
    assert!(said.contains("the script blue runs in"), "{said}");
}
