//! The practice cluster on which a reader follows `docs/getting-started.md`.

use std::{convert::Infallible, fs, os::unix::fs::symlink, path::PathBuf, process::Command, time::Duration};

use serde_json::json;
use tokio::time::sleep;

use crate::{
    Lab, binary,
    ec2::{Ec2, Instance},
    endpoints::Slack,
    kube::Kube,
    living::Living,
    tool,
};

/// Each Node's name, label and value. The second has a deliberate typo, `Team`, which the guide goes on to diagnose.
const NODES: [(&str, &str, &str); 2] = [("worker-1", "team", "payments"), ("worker-2", "Team", "search")];

/// A living cluster of two Nodes with a VM each, a chat channel, and an empty folder to work in.
pub struct Practice {
    pub folder: PathBuf,
    _living: Living,
    _kube: Kube,
    ec2: Ec2,
    slack: Slack,
    instances: [Instance; 2],
}

impl Practice {
    pub async fn start(lab: &Lab) -> Self {
        let (kube, ec2, slack) = tokio::join!(Kube::start(lab), Ec2::start(lab), Slack::start());
        let instances = ec2.launch().await;
        for ((name, key, value), instance) in NODES.iter().zip(&instances) {
            kube.create_node(name, &instance.provider_id(), json!({*key: value})).await;
        }
        let living = Living::start(lab, &kube).await;

        let programs = PathBuf::from(lab.path("bin"));
        fs::create_dir(&programs).unwrap();
        symlink(binary("watchpost"), programs.join("watchpost")).unwrap();
        symlink(tool("kubectl"), programs.join("kubectl")).unwrap();
        lab.set_env("PATH", &format!("{}:{}", programs.display(), lab.env()["PATH"]));
        lab.set_env("KUBECONFIG", &lab.write("kubeconfig", named_practice(&kube.direct_kubeconfig())));
        lab.set_env("SLACK_URL", &slack.url());

        let folder = PathBuf::from(lab.path("practice"));
        fs::create_dir(&folder).unwrap();
        Self { folder, _living: living, _kube: kube, ec2, slack, instances }
    }

    /// A shell in the folder, which reaches nothing but this cluster.
    pub fn shell(&self, lab: &Lab) -> Command {
        let mut shell = lab.command("bash");
        shell.current_dir(&self.folder);
        shell
    }

    /// Keeps writing the emulated EC2 tags to `ec2.txt` and the Slack messages to `slack.txt`, for the user to read.
    pub async fn mirror(&self) -> Infallible {
        loop {
            let mut tags = Vec::new();
            for instance in &self.instances {
                tags.push(format!("{}  {}", instance.id, self.ec2.tags(instance).await));
            }
            self.replace("ec2.txt", &tags);
            // Slack shows the lines between two fences as code, and not the fences.
            let messages = self.slack.messages().join("\n");
            let shown: Vec<_> = messages.lines().filter(|line| *line != "```").map(String::from).collect();
            self.replace("slack.txt", &shown);
            sleep(Duration::from_millis(300)).await;
        }
    }

    fn replace(&self, name: &str, lines: &[String]) {
        let draft = self.folder.join(".draft");
        fs::write(&draft, lines.iter().flat_map(|line| [line, "\n"]).collect::<String>()).unwrap();
        fs::rename(draft, self.folder.join(name)).unwrap();
    }
}

/// The same kubeconfig, with `practice` as the cluster's name.
fn named_practice(kubeconfig: &str) -> String {
    kubeconfig.replace("\"lab\"", "\"practice\"")
}
