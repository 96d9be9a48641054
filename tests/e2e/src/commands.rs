//! The commands that people run by hand. `INSTA_UPDATE=always tests/run commands::` renews the snapshots.

mod check;
mod dlq;
mod doctor;
mod explain;
mod folders;
mod getting_started;
mod offline;
mod plan;
mod resend;
mod status;
mod tail;
mod test;

use std::process::Command;

use watchpost_lab::{Lab, Watchpost};

/// Waits for a command to end, and gives what it showed.
pub async fn transcript(mut command: Watchpost) -> String {
    let code = command.exit().await.code().unwrap();
    format!("{}{}exit {code}", command.stdout(), command.stderr())
}

/// Masks all that varies between runs.
fn snapshot(name: &str, text: &str) {
    insta::with_settings!({filters => MASKS.to_vec(), omit_expression => true, prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!(name, text);
    });
}

const MASKS: &[(&str, &str)] = &[
    (r"i-[0-9a-f]{17}", "INSTANCE"),
    (r"node-tagger-\d+", "LAMBDA"),
    (r"127\.0\.0\.1:\d+", "LOOPBACK"),
    (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "UUID"),
    (r"(\d{4}-\d\d-\d\dT)?\d\d:\d\d:\d\d(\.\d+)?Z", "TIME"),
    (r"/\S*/watchpost-\w+/(\d+-)?", ""),
    (r"\.[0-9a-f]{8}\.checkpoint", ".CLUSTER.checkpoint"),
    (r"\b\d+[sm] ago", "AGE ago"),
    (r"has waited \d+[sm]", "has waited AGE"),
    (r"   \d+[sm]  +", "   AGE   "),
    (r"version \d+", "version VERSION"),
];

/// The same command, inside another.
fn wrapped(lab: &Lab, wrapper: &[&str], inner: &Command) -> Command {
    let mut outer = lab.command(wrapper[0]);
    outer.args(&wrapper[1..]).arg(inner.get_program()).args(inner.get_args()).stdin(std::process::Stdio::null());
    outer.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer
}

fn on_a_terminal(lab: &Lab, inner: &Command) -> Command {
    let mut outer = wrapped(lab, &["python3", "-c", "import pty, sys; pty.spawn(sys.argv[1:])"], inner);
    outer.env("TERM", "xterm");
    outer
}

/// Runs a command whose standard output has no reader.
async fn into_a_closed_pipe(lab: &Lab, inner: &Command) -> String {
    let script = "import os, sys; r, w = os.pipe(); os.close(r); os.dup2(w, 1); os.execv(sys.argv[1], sys.argv[1:])";
    transcript(lab.start(&mut wrapped(lab, &["python3", "-c", script], inner))).await
}

/// The name of every recipe, by its file.
pub fn recipe_names() -> Vec<String> {
    let files = watchpost_lab::repository().join("cli/recipes").read_dir().unwrap();
    let files = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    files.filter_map(|file| file.strip_suffix(".test.yaml").map(Into::into)).collect()
}
