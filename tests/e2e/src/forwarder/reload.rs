//! SIGHUP.

use std::fs;

use watchpost_lab::{
    Edit, Lab, Signal, becomes, binary, eventually,
    kube::{CONFIG_MAPS, Kube, SECRETS},
};

use super::{
    CONFIG_MAP_ROUTE, IN_A_SECRET, config,
    http_sink::{hook, posting_to, received},
};
use crate::{
    saved::Saved,
    support::{config_map, printed, summary},
};

const SECRET_ROUTE: &str = "{name: secrets, watch: {apiVersion: v1, kind: Secret, labelSelector: test}, sink: out}";

#[tokio::test]
async fn only_sighup_takes_up_a_file_and_only_a_right_one() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let first = config(CONFIG_MAP_ROUTE, "", IN_A_SECRET);
    let second = config(&format!("{CONFIG_MAP_ROUTE}, {SECRET_ROUTE}"), "", IN_A_SECRET);
    let file = lab.write("watchpost.yaml", &first);
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    kube.create(SECRETS, config_map("s", "")).await;
    let listen = format!("127.0.0.1:{}", watchpost_lab::free_port());
    let mut forwarder = lab.watchpost(&kube, "", &format!("forward -c {file} --leader-elect --listen {listen}"));
    printed(&forwarder, 1).await;
    let reload = |text: &str| {
        fs::write(&file, text).unwrap();
        forwarder.signal(Signal::HUP);
    };

    reload(&first);
    forwarder.logs(&["SIGHUP changes nothing"]).await;
    for (wrong, cause) in [
        (second.edited("fields", "feilds"), "unknown key `feilds`"),
        (String::new(), "`cluster` is missing"),
        (second.edited("{stdout: {}}", "{http: {url: {env: UNSET}}}"), "$UNSET is not set"),
    ] {
        reload(&wrong);
        forwarder.logs(&["ERROR", "keeping the old configuration", cause]).await;
    }
    reload(&second.edited("secret: default/state", "file: no/such/folder"));
    forwarder.logs(&["ERROR", "going back to the old one", "no/such/folder"]).await;

    let notes = || forwarder.stderr().matches("the configuration has changed").count();
    let before = notes();
    fs::write(&file, &second).unwrap();
    eventually("the change to be noted", async || (notes() > before).then_some(())).await;
    kube.create(CONFIG_MAPS, config_map("b", "1")).await;
    assert_eq!(summary(&printed(&forwarder, 2).await), ["added a", "added b"]);

    forwarder.signal(Signal::HUP);
    printed(&forwarder, 3).await;
    forwarder.ready().await;
    forwarder.stop().await;
    assert_eq!(summary(&forwarder.printed()), ["added a", "added b", "added s"], "as after a clean restart");
}

#[tokio::test]
async fn sighup_stops_a_forwarder_only_once_its_terminal_has_closed() {
    const ON_A_TERMINAL: &str = "
import os, signal, subprocess, sys
ours, its = os.openpty()
child = subprocess.Popen(sys.argv[1:], stderr=its)
signal.signal(signal.SIGUSR1, lambda *_: child.send_signal(signal.SIGHUP))
shown = b''
while b'be read again' not in shown:
    shown += os.read(ours, 4096)
os.close(ours)
child.send_signal(signal.SIGHUP)
sys.exit(child.wait())";
    let lab = Lab::default();
    let (kube, hook) = (Kube::start(&lab).await, hook().await);
    let config = posting_to(&format!("url: '{}'", hook.url))
        .edited("checkpointInterval: 100ms", "checkpointInterval: 1h")
        + IN_A_SECRET;
    let mut command = lab.command("python3");
    command.args(["-c", ON_A_TERMINAL]).arg(binary("watchpost")).arg("forward");
    let by_hand = lab.start(command.env("WATCHPOST_CONFIG_YAML", &config).env("KUBECONFIG", &kube.kubeconfig));
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    becomes(["added a"], async || received(&hook)).await;

    // The first SIGHUP is taken for a reload, whose refusal has the script close the terminal and send another.
    by_hand.signal(Signal::USR1);
    by_hand.succeeds().await;
    let saved = Saved::in_secrets(&kube).await;
    assert!(saved.is_clean && saved.names_with("seen") == ["a"]);
}
