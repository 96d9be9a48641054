//! A real etcd of one member, with its own snapshot and restore.

use crate::{Lab, Process, free_port, tool};

pub(crate) struct Etcd {
    pub url: String,
    peer_url: String,
    server: Process,
}

fn membership(peer_url: &str) -> [String; 2] {
    [format!("--initial-cluster=default={peer_url}"), format!("--initial-advertise-peer-urls={peer_url}")]
}

async fn serve(lab: &Lab, folder: &str, url: &str, peer_url: &str) -> Process {
    let mut etcd = lab.command(tool("etcd"));
    etcd.args(["--data-dir", folder, "--unsafe-no-fsync", "--heartbeat-interval=10", "--election-timeout=100"]);
    etcd.args(["--listen-client-urls", url, "--advertise-client-urls", url, "--listen-peer-urls", peer_url]);
    etcd.args(membership(peer_url)).arg("--watch-progress-notify-interval=1s");
    let mut server = Process::start(lab, &mut etcd);
    server.serves(&format!("{url}/health")).await;
    server
}

impl Etcd {
    pub async fn start(lab: &Lab) -> Self {
        let [url, peer_url] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        Self { server: serve(lab, &lab.path("etcd"), &url, &peer_url).await, url, peer_url }
    }

    pub async fn back_up(&self, lab: &Lab) -> String {
        let snapshot = lab.path("snapshot.db");
        lab.run(lab.command(tool("etcdctl")).args(["--endpoints", &self.url, "snapshot", "save", &snapshot])).await;
        snapshot
    }

    pub async fn restore(&mut self, lab: &Lab, snapshot: &str, is_bumped: bool) {
        self.server.kill().await;
        let folder = lab.path("etcd");
        let mut restore = lab.command(tool("etcdutl"));
        restore.args(["snapshot", "restore", snapshot, "--data-dir", &folder]).args(membership(&self.peer_url));
        if is_bumped {
            restore.args(["--bump-revision=1000000", "--mark-compacted"]);
        }
        lab.run(&mut restore).await;
        self.server = serve(lab, &folder, &self.url, &self.peer_url).await;
    }
}
