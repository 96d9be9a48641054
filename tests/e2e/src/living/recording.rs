//! Shows that `watchpost test` agrees with the living cluster. `tail --steps` records a story as it happens, and the
//! recording must then send what the real forwarder sent.

use serde_json::{Value, json};
use watchpost_lab::{Lab, Watchpost, endpoints::Slack, eventually, kube::Kube};

pub struct Recording {
    tail: Watchpost,
    config: String,
}

impl Recording {
    pub async fn start(lab: &Lab, kube: &Kube, config: &str) -> Self {
        let tail = lab.watchpost(kube, config, "tail --route webhook --steps");
        eventually("the recording to begin", async || tail.stdout().contains("steps:").then_some(())).await;
        Self { tail, config: config.into() }
    }

    /// `sent` has an item for each request, with texts that it holds.
    pub async fn sends(mut self, lab: &Lab, sent: &[Vec<String>]) {
        let expected: Value = sent.iter().map(|texts| json!({"route": "webhook", "contains": texts})).collect();
        self.tail.stop().await;
        // The recording may have seen a change a moment later than the forwarder did.
        let test = format!("{}      - wait: 500ms\n      - expect: {expected}\n", self.tail.stdout());
        let args = format!("test {}", lab.write("recording.test.yaml", test));
        let mut test = lab.start(&mut lab.watchpost_command(&self.config, &args));
        assert!(test.exit().await.success(), "{}", test.stdout());
    }

    pub async fn sends_what_came_to(self, lab: &Lab, slack: &Slack) {
        // A test reads no logs, and sees a message before Slack's escapes.
        let as_read = |message: &String| {
            let without_logs = message.split("\n```").next().unwrap();
            vec![without_logs.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")]
        };
        self.sends(lab, &slack.messages().iter().map(as_read).collect::<Vec<_>>()).await;
    }
}
