//! A configuration that is a folder, with a file for each team.

use std::{fs, path::Path};

use watchpost_lab::{
    Lab, Signal, becomes,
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
    forwarder.signal(Signal::HUP);
    becomes("first\n", async || seen("green")).await;
    forwarder.stop().await;

    kube.create(CONFIG_MAPS, config_map("second", "")).await;
    lab.watchpost_on(&kube, &path, "run --once").succeeds().await;
    assert_eq!([seen("blue"), seen("green")], ["first\nsecond\n"; 2]);
    let status = lab.watchpost_on(&kube, &path, "status -o text").succeeds().await.stdout();
    assert!(status.contains(&format!("the file {path}.")), "{status}");
}
