//! The script that installs the lab's tools.

use std::{fs, os::unix::fs::PermissionsExt};

use watchpost_lab::{Lab, Process, repository};

#[tokio::test]
async fn a_tool_that_does_not_start_gets_one_line_that_says_why() {
    let lab = Lab::default();
    let cache = lab.path("cache");
    let folder = format!("{cache}/tools/helm-4.2.0");
    fs::create_dir_all(format!("{folder}/bin")).unwrap();
    fs::write(format!("{folder}/.installed"), "").unwrap();
    let helm = format!("{folder}/bin/helm");
    fs::write(&helm, "#!/bin/sh\necho noise\necho 'libc is too old' >&2\nexit 1\n").unwrap();
    fs::set_permissions(&helm, fs::Permissions::from_mode(0o700)).unwrap();

    let mut command = lab.command(repository().join("tests/lab/tool"));
    let mut tried = Process::start(&lab, command.args(["--try", "helm"]).env("WATCHPOST_CACHE", cache));
    assert_eq!(tried.exit().await.code(), Some(1));
    assert_eq!(tried.stderr(), format!("error: helm does not start: libc is too old (it is {helm})\n"));
}

#[test]
fn every_generated_file_is_fresh() {
    let mut generate = std::process::Command::new(watchpost_lab::binary("examples/generate"));
    assert!(generate.arg("--check").current_dir(watchpost_lab::repository()).status().unwrap().success());
}

#[tokio::test]
async fn a_release_is_refused_unless_its_tag_is_every_version() {
    let lab = Lab::default();
    let check = |tag: &str| Process::start(&lab, lab.command(repository().join("infra/check-version")).arg(tag));
    assert!(check(concat!("v", env!("CARGO_PKG_VERSION"))).exit().await.success());
    let mut ahead = check("v99.0.0");
    assert_eq!(ahead.exit().await.code(), Some(1));
    assert!(ahead.stderr().contains("Chart.yaml must have the line: version: 99.0.0"), "{}", ahead.stderr());
}
