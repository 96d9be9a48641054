//! There is always a checkpoint, and no forwarder takes or destroys one that is someone else's.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use serde_json::json;
use watchpost_lab::{
    Lab, Watchpost, binary,
    kube::{CONFIG_MAPS, Kube, SECRETS},
};

use super::{CONFIG_MAP_ROUTE, IN_A_SECRET, config};
use crate::{
    saved::{checkpoint_is_settled, gunzip, gzip},
    support::{config_map, printed, sorted, summary},
};

const NODE_ROUTE: &str = "{name: nodes, watch: {apiVersion: v1, kind: Node}, fields: [spec], sink: out}";

fn write(folder: &str, name: &str, text: &str) -> String {
    let path = format!("{folder}/{name}");
    fs::write(&path, text).unwrap();
    path
}

fn checkpoints_in(folder: &str) -> Vec<String> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let checkpoints = paths.filter(|path| path.extension().is_some_and(|extension| extension == "checkpoint"));
    checkpoints.map(|path| path.display().to_string()).collect()
}

async fn sent(once: Watchpost) -> Vec<String> {
    sorted(summary(&once.succeeds().await.printed()))
}

/// Gives the cluster's user the right to watch ConfigMaps, and none to read `kube-system`.
async fn as_a_mere_watcher(kube: &Kube) {
    kube.grant(
        "user",
        "watcher",
        json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}]),
    )
    .await;
}

#[tokio::test]
async fn with_no_key_each_file_has_a_private_checkpoint_for_each_cluster() {
    let lab = Lab::default();
    let (east, west) = tokio::join!(Kube::start(&lab), Kube::start(&lab));
    east.create(CONFIG_MAPS, config_map("east", "1")).await;
    west.create(CONFIG_MAPS, config_map("west", "1")).await;
    as_a_mere_watcher(&east).await;
    let folder = lab.folder("files");
    let maps = write(&folder, "maps.yaml", &config(CONFIG_MAP_ROUTE, "", ""));
    let nodes = write(&folder, "nodes.yaml", &config(NODE_ROUTE, "", ""));
    let once = async |kube, file| sent(lab.watchpost_on(kube, file, "forward --once")).await;

    assert_eq!(once(&east, &maps).await, ["added east"]);
    assert_eq!(once(&west, &maps).await, ["added west"]);
    assert!(once(&east, &nodes).await.is_empty());
    assert_eq!(once(&west, &maps).await, ["resynced west"], "with no key, `--once` means `--once --all`");

    east.delete(&format!("{CONFIG_MAPS}/east")).await;
    let mut as_user = lab.watchpost_command("", &format!("forward --once --config {maps}"));
    assert_eq!(sent(lab.start(as_user.env("KUBECONFIG", &east.user_kubeconfig))).await, ["deleted east"]);

    let modes =
        checkpoints_in(&folder).into_iter().map(|path| fs::metadata(path).unwrap().permissions().mode() & 0o777);
    assert_eq!(modes.collect::<Vec<_>>(), [0o600; 3]);
}

#[tokio::test]
async fn where_the_default_has_no_place_only_once_goes_without_and_none_opts_out() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    kube.create(CONFIG_MAPS, config_map("m", "1")).await;
    let from_a_variable = |rest: &str, args: &str| {
        let mut command = lab.command(binary("watchpost"));
        command.env("WATCHPOST_CONFIG_YAML", config(CONFIG_MAP_ROUTE, "", rest)).env("KUBECONFIG", &kube.kubeconfig);
        lab.start(command.args(args.split(' ')))
    };
    assert!(from_a_variable("", "forward").fails().await.contains("add `checkpoint: {secret: NAMESPACE/NAME}`"));
    assert_eq!(sent(from_a_variable("", "forward --once")).await, ["added m"]);
    printed(&from_a_variable("checkpoint: none", "forward"), 1).await;

    let folder = lab.folder("files");
    let file = write(&folder, "watchpost.yaml", &config(CONFIG_MAP_ROUTE, "", "checkpoint: none"));
    assert_eq!(sent(lab.watchpost_on(&kube, &file, "forward --once")).await, ["added m"]);
    assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
}

#[tokio::test]
async fn two_files_that_name_one_checkpoint_take_turns_and_lose_nothing() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    for name in ["gone", "stays"] {
        kube.create(CONFIG_MAPS, config_map(name, "1")).await;
    }
    let folder = lab.folder("files");
    let file = |name, route| write(&folder, name, &config(route, "", "checkpoint: {file: state}"));
    let (maps, nodes) = (file("maps.yaml", CONFIG_MAP_ROUTE), file("nodes.yaml", NODE_ROUTE));

    let mut first = lab.watchpost_on(&kube, &maps, "forward");
    printed(&first, 2).await;
    assert!(lab.watchpost_on(&kube, &nodes, "forward").fails().await.contains("is in use by another forwarder"));
    first.stop().await;

    kube.delete(&format!("{CONFIG_MAPS}/gone")).await;
    for _ in 0..2 {
        assert!(sent(lab.watchpost_on(&kube, &nodes, "forward --once")).await.is_empty());
    }
    assert_eq!(sent(lab.watchpost_on(&kube, &maps, "forward --once")).await, ["deleted gone"]);
}

#[tokio::test]
async fn a_relative_path_starts_at_the_file_and_a_checkpoint_at_the_old_place_is_moved() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    kube.create(CONFIG_MAPS, config_map("m", "1")).await;
    let (current, beside) = (lab.folder("current"), lab.folder("beside"));
    let once = async |file: &str| {
        let mut command = lab.watchpost_command("", &format!("forward --once --config {file}"));
        sent(lab.start(command.current_dir(&current).env("KUBECONFIG", &kube.kubeconfig))).await
    };
    let text = |route| config(route, "", "checkpoint: {file: state}");
    assert_eq!(once(&write(&current, "watchpost.yaml", &text(CONFIG_MAP_ROUTE))).await, ["added m"]);
    let is_in = |folder: &str| Path::new(folder).join("state").exists();

    assert_eq!(once(&write(&lab.folder("twin"), "watchpost.yaml", &text(CONFIG_MAP_ROUTE))).await, ["added m"]);
    assert!(is_in(&current), "this release wrote it, so it is the other file's");

    // An earlier release recorded no server.
    let state = format!("{current}/state");
    let server = regex::Regex::new(r#","server":"\w+""#).unwrap();
    fs::write(&state, gzip(&server.replace(&gunzip(&fs::read(&state).unwrap()), ""))).unwrap();
    once(&write(&lab.folder("other"), "watchpost.yaml", &text(NODE_ROUTE))).await;
    assert!(is_in(&current), "a file with other routes leaves it alone");

    kube.delete(&format!("{CONFIG_MAPS}/m")).await;
    assert_eq!(once(&write(&beside, "watchpost.yaml", &text(CONFIG_MAP_ROUTE))).await, ["deleted m"]);
    assert!(is_in(&beside) && !is_in(&current));
}

#[tokio::test]
async fn another_clusters_file_is_refused_even_with_no_right_to_read_who_the_cluster_is() {
    let lab = Lab::default();
    let (east, west) = tokio::join!(Kube::start(&lab), Kube::start(&lab));
    east.create(CONFIG_MAPS, config_map("east", "1")).await;
    as_a_mere_watcher(&west).await;
    let path = lab.path("state");
    let config = config(CONFIG_MAP_ROUTE, "", &format!("checkpoint: {{file: {path}}}"));
    lab.watchpost(&east, &config, "forward --once").succeeds().await;
    let saved = fs::read(&path).unwrap();

    for kubeconfig in [&west.kubeconfig, &west.user_kubeconfig] {
        let refused = lab.start(lab.watchpost_command(&config, "forward --once").env("KUBECONFIG", kubeconfig));
        assert!(refused.fails().await.contains("is the checkpoint of another cluster"));
        assert_eq!(fs::read(&path).unwrap(), saved);
    }
    assert!(sent(lab.watchpost(&west, &config, "forward --once --reset-checkpoint")).await.is_empty());
    assert_eq!(fs::read(format!("{path}.set-aside")).unwrap(), saved);
}

#[tokio::test]
async fn a_file_or_a_secret_that_is_no_checkpoint_is_refused_and_left_as_it_is() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let folder = lab.folder("files");
    let notes = write(&folder, "notes.txt", "buy milk");
    write(&folder, "Cargo.lock", "version = 4");
    kube.create(SECRETS, json!({"metadata": {"name": "slack"}, "stringData": {"url": "x"}})).await;
    let secrets = kube.list(SECRETS).await;
    for (place, reason) in [
        (format!("file: {notes}"), "is no checkpoint"),
        (format!("file: {folder}"), "is no ordinary file"),
        (format!("file: {folder}/Cargo"), "is another program's file"),
        ("secret: default/slack".into(), "is no checkpoint"),
    ] {
        let config = config(CONFIG_MAP_ROUTE, "", &format!("checkpoint: {{{place}}}"));
        let refusal = lab.watchpost(&kube, &config, "forward --leader-elect").fails().await;
        assert!(refusal.contains(reason), "{refusal}");
    }
    let in_a_secret = config(CONFIG_MAP_ROUTE, "", "checkpoint: {secret: default/slack}");
    assert!(
        lab.watchpost(&kube, &in_a_secret, "forward --reset-checkpoint").fails().await.contains("is no checkpoint")
    );
    assert_eq!((fs::read_dir(&folder).unwrap().count(), fs::read_to_string(notes).unwrap()), (2, "buy milk".into()));
    assert_eq!(kube.list(SECRETS).await, secrets);
    assert!(kube.list("/apis/coordination.k8s.io/v1/namespaces/default/leases").await.is_empty());
}

#[tokio::test]
async fn a_laptop_is_refused_the_secret_of_a_running_leader() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let config = config(CONFIG_MAP_ROUTE, "", IN_A_SECRET);
    let mut leader = lab.watchpost(&kube, &config, "forward --leader-elect");
    checkpoint_is_settled(&kube, 0).await;

    for args in ["run --once", "run --leader-elect --lease default/mine"] {
        let refusal = lab.watchpost(&kube, &config, args).fails().await;
        assert!(
            refusal.contains("holds the Lease default/state") && refusal.contains("--reset-checkpoint"),
            "{refusal}"
        );
    }
    kube.create(CONFIG_MAPS, config_map("m", "1")).await;
    printed(&leader, 1).await;
    leader.stop().await;
    assert!(sent(lab.watchpost(&kube, &config, "run --once")).await.is_empty(), "the Lease is free now");
}

#[tokio::test]
async fn a_forwarder_with_other_routes_is_told_that_the_default_lease_is_taken() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let file = |routes: &str| config(routes, "leaseDuration: 5s", "");
    let maps = lab.write("maps.yaml", file(CONFIG_MAP_ROUTE));
    let leader = lab.watchpost_on(&kube, &maps, "forward --leader-elect");
    leader.logs(&["listed"]).await;
    fs::write(&maps, file(&format!("{CONFIG_MAP_ROUTE}, {NODE_ROUTE}"))).unwrap();
    let mut edited_replica = lab.watchpost_on(&kube, &maps, "forward --leader-elect");
    edited_replica.logs(&["standing by"]).await;

    let refusal = lab.watchpost(&kube, &file(NODE_ROUTE), "forward --leader-elect").fails().await;
    assert!(refusal.contains("runs other routes") && refusal.contains("--lease"), "{refusal}");
    lab.watchpost(&kube, &file(NODE_ROUTE), "forward --leader-elect --lease default/nodes").logs(&["listed"]).await;
    assert!(edited_replica.is_running());
}

#[tokio::test]
async fn a_default_checkpoint_follows_its_own_configuration_and_no_other() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    for name in ["first", "second"] {
        kube.create(CONFIG_MAPS, config_map(name, "1")).await;
    }
    let folder = lab.folder("files");
    let once = async |file: &str| sent(lab.watchpost_on(&kube, file, "forward --once")).await;
    let text = config(CONFIG_MAP_ROUTE, "", "");
    let original = write(&folder, "a.yaml", &text);
    assert_eq!(once(&original).await, ["added first", "added second"]);
    assert_eq!(once(&write(&folder, "a.yml", &text)).await, ["added first", "added second"], "it has its own");

    kube.delete(&format!("{CONFIG_MAPS}/first")).await;
    let renamed = format!("{folder}/b.yaml");
    fs::rename(original, &renamed).unwrap();
    assert_eq!(once(&renamed).await, ["deleted first", "resynced second"]);

    kube.delete(&format!("{CONFIG_MAPS}/second")).await;
    write(&folder, "b.yaml", &config(CONFIG_MAP_ROUTE, "", "checkpoint: {file: state}"));
    assert_eq!(once(&renamed).await, ["deleted second"]);
    assert_eq!(checkpoints_in(&folder).len(), 1, "only that of a.yml is left");
}
