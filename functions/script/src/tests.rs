//! Tests that run real programs, mostly in `sh`.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use futures::future::join_all;
use serde::de::MapAccess;
use serde_json::json;
use tempfile::TempDir;
use tokio::time::Instant;
use watchpost_config::{Config, Source};
use watchpost_event::Change;
use watchpost_queue::{Delivery, Message, Sink, Verdict};
use watchpost_runtime::{Catalog, Functions, Runner, Status, host::Local, testing};

use super::*;

/// A timeout far longer than any test needs.
const TIMEOUT: Duration = Duration::from_mins(1);

struct OnlyScript;

impl Catalog for OnlyScript {
    fn read<'de, A: MapAccess<'de>>(
        _: &str,
        section: &mut A,
    ) -> Result<Option<Box<dyn watchpost_runtime::Settings>>, A::Error> {
        Ok(Some(Box::new(section.next_value::<Settings>()?)))
    }
}

/// One script called `s`, on ConfigMaps, with a folder to run in.
struct Bench {
    folder: TempDir,
    functions: Functions<OnlyScript>,
}

impl Bench {
    fn parse(keys: &str) -> Result<Self, String> {
        let script = format!("{{watch: {{apiVersion: v1, kind: ConfigMap}}, {keys}}}");
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("watchpost.yaml");
        fs::write(&file, format!("functions: {{script: {{scripts: {{s: {script}}}}}}}")).unwrap();
        let source = Source::find(Some(&file)).unwrap();
        let config = Config::<Functions<OnlyScript>>::parse(&source).map_err(|error| error.to_string())?;
        let mut bench = Self { folder, functions: config.functions };
        bench.functions.take_folders_from(&source);
        Ok(bench)
    }

    fn shell(program: &str, more_keys: &str) -> Self {
        Self::parse(&format!("command: [sh, -c, {}], {more_keys}", json!(program))).unwrap()
    }

    fn settings(&self) -> &dyn watchpost_runtime::Settings {
        self.functions.get("script").unwrap()
    }

    async fn run_for(&self, time: Duration, event: &Event, dry_run: bool) -> Outcome {
        let mut context = Context::default();
        context.dry_run = dry_run;
        let runner = Runner::new("script", self.settings().start(), context);
        runner.run(&[Delivery::new("1", event.to_json())], Instant::now() + time).await.remove(0)
    }

    async fn run(&self) -> Outcome {
        self.run_for(TIMEOUT, &event("a", ""), false).await
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.path().join(file)).unwrap_or_default().trim_end().into()
    }

    fn write(&self, file: &str, text: &str, mode: u32) {
        let path = self.folder.path().join(file);
        fs::write(&path, text).unwrap();
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }

    /// Waits until the processes in the file `pids` are gone, and are not even zombies.
    async fn leaves_nothing(&self, expected: usize) {
        let pids = self.read("pids");
        assert_eq!(pids.lines().count(), expected);
        until(|| pids.lines().all(|pid| !Path::new("/proc").join(pid).exists())).await;
    }
}

async fn until(holds: impl Fn() -> bool) {
    let polling = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    timeout(TIMEOUT, polling).await.expect("gave up waiting");
}

fn event(name: &str, value: &str) -> Event {
    let metadata = json!({"name": name, "namespace": "shop"});
    testing::event(
        Change::Added,
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"key": value}}),
    )
}

/// Shell code that starts three children: a plain one, one with no environment, and one that ignores SIGTERM.
const FORKS: &str = "sleep 600 & echo $! >>pids
    env -i sleep 600 & echo $! >>pids
    sh -c 'trap \"\" TERM; echo $$ >>pids; exec sleep 600' &
    until [ $(wc -l <pids) = 3 ]; do sleep 0.01; done";

#[tokio::test]
async fn the_exit_code_decides_and_the_last_line_of_standard_error_is_the_reason() {
    for (program, status, reason) in [
        ("true", Status::Changed, ""),
        ("echo done >&2", Status::Changed, "done"),
        ("printf 'one\\ntoo big\\n\\n' >&2; echo other; exit 65", Status::Rejected, "script s: too big"),
        ("exit 65", Status::Rejected, "script s: exit status: 65"),
        ("printf 'down \\377' >&2; exit 1", Status::Failed, "script s: down \u{fffd} (exit status: 1)"),
        ("seq 1000 >&2; exit 2", Status::Failed, "script s: 1000 (exit status: 2)"),
        ("kill -KILL $$", Status::Failed, "script s: signal: 9 (SIGKILL)"),
        ("yes $(seq 100)", Status::Failed, "script s: it printed more than 4 MiB"),
        ("cat /dev/zero", Status::Failed, "script s: it printed more than 4 MiB"),
    ] {
        let outcome = Bench::shell(program, "").run().await;
        assert_eq!((outcome.status, outcome.reason.as_str()), (status, reason), "{program}");
    }
}

#[tokio::test]
async fn an_objects_text_stays_text() {
    let name = "a; touch taken $(touch taken)";
    let record = r#"read -r line; printf %s "$line" >input; echo "$#" >count; env >variables"#;
    let bench = Bench::shell(record, "env: {TEAM: shop}");
    let event = event(name, "`touch taken`\n");
    assert_eq!(bench.run_for(TIMEOUT, &event, false).await.status, Status::Changed);

    assert_eq!(bench.read("input"), event.to_json());
    assert_eq!(bench.read("count"), "0");
    assert!(!bench.folder.path().join("taken").exists());
    let variables = bench.read("variables");
    let mut ours: Vec<_> = variables.lines().filter(|line| line.starts_with("WATCHPOST_")).collect();
    ours.sort_unstable();
    let expected =
        ["CAUSE=", "CLUSTER=test", "KIND=ConfigMap", &format!("NAME={name}"), "NAMESPACE=shop", "TYPE=added", "UID="];
    assert_eq!(ours, expected.map(|rest| format!("WATCHPOST_{rest}")));
    assert!(variables.lines().any(|line| line == "TEAM=shop"));
}

#[tokio::test]
async fn a_program_may_ignore_an_input_that_overfills_the_pipe() {
    let large = event("a", &"x".repeat(1 << 20));
    assert_eq!(Bench::shell("true", "").run_for(TIMEOUT, &large, false).await.status, Status::Changed);
    let stuck = Bench::shell("sleep 600", "").run_for(Duration::from_secs(1), &large, false).await;
    assert!(stuck.status == Status::Failed && stuck.reason.ends_with("stopped at the deadline"), "{stuck:?}");
}

#[tokio::test]
async fn dropping_its_future_as_the_deadline_does_ends_a_program_and_its_children() {
    let bench = Bench::shell(&format!("trap '' TERM; {FORKS}; echo $$ >>pids; wait"), "");
    tokio::select! {
        outcome = bench.run() => panic!("it should hang: {outcome:?}"),
        () = until(|| bench.read("pids").lines().count() == 4) => {}
    }
    bench.leaves_nothing(4).await;
}

#[tokio::test]
async fn a_cancelled_program_cleans_up_aloud_before_the_next_one_starts() {
    let first_run =
        "trap 'echo stopping; sleep 0.1; rmdir lock; exit 1' TERM; echo $$ >pids; while :; do sleep 0.01; done";
    let bench = Bench::shell(&format!("mkdir lock || exit 1; [ -e pids ] && exit 0; {first_run}"), "");
    tokio::select! {
        outcome = bench.run() => panic!("it should hang: {outcome:?}"),
        () = until(|| !bench.read("pids").is_empty()) => {}
    }
    let outcome = bench.run().await;
    assert_eq!(outcome.status, Status::Changed, "{outcome:?}");
}

#[tokio::test]
async fn children_that_are_left_behind_are_killed_and_fail_the_event() {
    let bench = Bench::shell(FORKS, "");
    let outcome = bench.run().await;
    assert!(outcome.status == Status::Failed && outcome.reason.contains("left processes running"), "{outcome:?}");
    bench.leaves_nothing(3).await;

    let soon_over = Bench::shell("(while kill -0 $$ 2>/dev/null; do :; done) & echo $! >pids", "");
    assert_eq!(soon_over.run().await.status, Status::Changed);
    soon_over.leaves_nothing(1).await;
}

#[tokio::test]
async fn a_daemon_leaves_no_zombie_and_fails_the_event_if_it_holds_the_output() {
    for (redirection, status) in [(">/dev/null 2>&1", Status::Changed), ("", Status::Failed)] {
        let daemon = "echo $$ >pids; until [ -e go ]; do sleep 0.01; done";
        let program = format!("setsid -f sh -c '{daemon}' {redirection}; until [ -s pids ]; do sleep 0.01; done");
        let bench = Bench::shell(&program, "");
        assert_eq!(bench.run().await.status, status, "{program}");
        bench.write("go", "", 0o644);
        bench.leaves_nothing(1).await;
    }
}

#[tokio::test]
async fn a_program_can_clean_up_at_its_deadline_and_when_it_is_abandoned() {
    let program = "trap 'rm lock; echo released >&2' EXIT; echo held >lock; sleep 600";
    let bench = Bench::parse(&format!("command: [bash, -c, {}]", json!(program))).unwrap();
    let outcome = bench.run_for(Duration::from_secs(4), &event("a", ""), false).await;
    assert_eq!(outcome.reason, "script s: released (stopped at the deadline)");

    tokio::select! {
        outcome = bench.run() => panic!("it should hang: {outcome:?}"),
        () = until(|| bench.read("lock") == "held") => {}
    }
    until(|| bench.read("lock").is_empty()).await;
}

#[tokio::test]
async fn in_the_forwarder_a_programs_time_begins_when_it_gets_a_slot() {
    // Four healthy runs in a row take longer than the time limit for a single run.
    let [healthy, hangs] =
        [1.1, 600.0].map(|time| format!("{{watch: {{apiVersion: v1, kind: ConfigMap}}, command: [sleep, {time}]}}"));
    let source = Source::new("test", format!("functions: {{script: {{scripts: {{s: {healthy}, hangs: {hangs}}}}}}}"));
    let functions = Config::<Functions<OnlyScript>>::parse(&source).unwrap().functions;
    let runner = Runner::new("script", functions.get("script").unwrap().start(), Context::default());
    let local = Local::new(runner, Duration::from_secs(4));

    let send = async |route: &str, name: usize| {
        let mut event = event(&name.to_string(), "");
        event.route = format!("script.{route}");
        local.send(&[Message::new(event, String::new(), usize::MAX)]).await.remove(0)
    };
    let others = join_all((0..4).map(|name| send("hangs", name)));
    let (_, verdicts) = tokio::join!(biased; others, join_all((4..8).map(|name| send("s", name))));
    assert_eq!(verdicts, vec![Verdict::Delivered; 4]);
}

#[tokio::test]
async fn the_end_of_one_program_spares_another() {
    let patient = Bench::shell("touch began; until [ -e go ]; do sleep 0.01; done", "");
    let began = patient.folder.path().join("began");
    let first = Bench::shell(&format!("until [ -e {} ]; do sleep 0.01; done", began.display()), "");
    let then_go = async {
        let outcome = first.run().await;
        patient.write("go", "", 0o644);
        outcome
    };
    let (first, second) = tokio::join!(biased; then_go, patient.run());
    assert_eq!([first.status, second.status], [Status::Changed; 2]);
}

#[tokio::test]
async fn without_permissions_the_kubeconfig_is_empty_private_and_gone_afterwards() {
    let bench =
        Bench::shell(r#"echo "$TMPDIR" >folder; stat -c '%a %s' "$KUBECONFIG" >&2; stat -c %a "$TMPDIR" >mode"#, "");
    assert_eq!(bench.run().await.reason, "600 0");
    assert_eq!(bench.read("mode"), "700");
    assert!(bench.read("folder").contains("watchpost-script-") && !Path::new(&bench.read("folder")).exists());
}

#[tokio::test]
async fn with_permissions_and_no_connection_it_is_not_started() {
    let bench = Bench::shell("echo yes >ran", "permissions: [{apiGroups: [''], resources: [pods], verbs: [get]}]");
    let outcome = bench.run().await;
    assert!(outcome.status == Status::Failed && outcome.reason.contains("no connection to cluster test"));
    assert_eq!(bench.read("ran"), "");
}

#[tokio::test]
async fn a_secret_reaches_the_program_but_not_the_reason_even_where_that_is_cut() {
    let secret = tempfile::NamedTempFile::new().unwrap();
    fs::write(&secret, "hunter2-hunter2\n").unwrap();
    let env = format!("env: {{KEY: {{file: {}}}}}", secret.path().display());
    let bench = Bench::shell(r#"echo "$KEY" >got; printf '%1990s%s%100s' x "$KEY" x >&2"#, &env);
    let reason = bench.run().await.reason;
    assert_eq!(bench.read("got"), "hunter2-hunter2");
    assert_eq!(reason.trim_start(), "xHIDDEN    …");
}

#[tokio::test]
async fn a_dry_run_starts_only_a_script_that_asks_for_it() {
    let record = r#"echo "ran ${WATCHPOST_DRY_RUN-for real}" >ran"#;
    for (keys, dry_run, ran) in
        [("", true, ""), ("dryRun: true", true, "ran true"), ("dryRun: true", false, "ran for real")]
    {
        let bench = Bench::shell(record, keys);
        assert_eq!(bench.run_for(TIMEOUT, &event("a", ""), dry_run).await.status, Status::Changed);
        assert_eq!(bench.read("ran"), ran);
    }
}

#[test]
fn a_command_that_could_never_start_is_found_beforehand() {
    for (command, text, mode, problem) in [
        ("[./it]", "#!/bin/sh\n", 0o755, ""),
        ("[sh, -c, missing.sh]", "", 0o644, ""),
        ("[./missing]", "", 0o755, "there is no file /"),
        ("[./it]", "#!/bin/sh\n", 0o644, "it is not executable"),
        ("[it]", "#!/bin/sh\n", 0o755, "on the PATH; for the file of that name, write ./it"),
        ("[sh it]", "", 0o755, "set the arguments apart with commas"),
        ("[sh, missing.sh]", "", 0o755, "missing.sh"),
        ("[sh], env: {PATH: /nowhere}", "", 0o755, "there is no program `sh` on the PATH"),
        ("[./it]", "#!/bin/sh\r\n", 0o755, "Windows line endings"),
        ("[./it]", "\u{feff}#!/bin/sh\n", 0o755, "byte order mark"),
        ("[./it]", "echo hello\n", 0o755, "has no #! line"),
        ("[./it]", "#!/bin/nosh -e\n", 0o755, "needs /bin/nosh"),
    ] {
        let bench = Bench::parse(&format!("command: {command}")).unwrap();
        bench.write("it", text, mode);
        let found = bench.settings().check_machine().err().unwrap_or_default();
        assert!(found.contains(problem) && found.is_empty() == problem.is_empty(), "{command}: {found}");
    }
}

#[test]
fn a_missing_secret_is_the_lack_of_one_script_and_not_of_the_machine() {
    for (source, lack) in [
        ("{env: NOT_SET}", "$NOT_SET is not set; set it, and start again"),
        ("{file: /no/such/file}", "there is no file /no/such/file; put the secret there"),
    ] {
        let bench = Bench::parse(&format!("command: [sh], env: {{KEY: {source}}}")).unwrap();
        assert_eq!(bench.settings().check_machine(), Ok(()));
        assert_eq!(bench.settings().secrets()[0].missing().as_deref(), Some(lack));
    }
}

#[test]
fn mistakes_in_the_file_are_named() {
    let permission = |rule| format!("command: [sh], permissions: [{{{rule}}}]");
    for (keys, problem) in [
        ("command: python3 quota.py".to_owned(), "a list such as [python3, quota.py]"),
        ("command: []".into(), "names no program"),
        ("command: [sh], env: {KUBECONFIG: mine}".into(), "can't set KUBECONFIG"),
        ("command: [sh], env: {A=B: c}".into(), "can't be a variable's name"),
        ("command: [sh], dryrun: true".into(), "did you mean `dryRun`?"),
        (permission("apiGroups: [apps/v1], resources: [deployments], verbs: [get]"), "is no API group"),
        (permission("apiGroups: [], resources: [pods], verbs: [get]"), "the core group is"),
        (permission("apiGroups: [''], resources: [Pod], verbs: [get]"), "`Pod` is no resource"),
        (permission("apiGroups: [''], resources: [pods], verbs: [get list]"), "`get list` is no resource or verb"),
    ] {
        let error = Bench::parse(&keys).err().unwrap_or_default();
        assert!(error.contains(problem), "{keys}: {error}");
    }
    let typo = Bench::parse(&permission("apiGroups: [''], resources: [pods], verbs: [pach]")).unwrap();
    assert_eq!(typo.settings().warnings()[0], "Kubernetes has no verb `pach`; did you mean `patch`?");
}

#[test]
fn a_new_command_or_text_counts_as_an_edit_and_a_new_secret_does_not() {
    let target =
        |keys: &str| Bench::parse(keys).unwrap().settings().routes()[0].origin.action_hash().unwrap().to_owned();
    let first = target("command: [sleep, 5], env: {A: b, KEY: {env: ONE}}");
    assert_eq!(first, "7d760d4eab30bb7516ed416c877f203a", "checkpoints hold it");
    assert_eq!(first, target("command: [sleep, '5'], env: {A: b, KEY: {awsSecret: two}}"));
    assert_ne!(first, target("command: [sleep, 6], env: {A: b}"));
    assert_ne!(first, target("command: [sleep, 5], env: {A: c}"));
}
