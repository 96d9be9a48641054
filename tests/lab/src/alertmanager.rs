//! A real Alertmanager, with a receiver that tells nobody.

use serde_json::Value;

use crate::{Lab, Process, eventually, free_port, http_client, tool};

pub struct Alertmanager {
    pub url: String,
    _process: Process,
}

impl Alertmanager {
    pub async fn start(lab: &Lab) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let config = lab.write("alertmanager.yaml", "{route: {receiver: nobody}, receivers: [{name: nobody}]}");
        let mut command = lab.command(tool("alertmanager"));
        command.args([format!("--config.file={config}"), format!("--storage.path={}", lab.folder("alertmanager"))]);
        // Without an empty address here, it would listen for peers on every interface.
        command.args([&format!("--web.listen-address={address}"), "--cluster.listen-address="]);
        let alertmanager = Self { url: format!("http://{address}"), _process: Process::start(lab, &mut command) };
        eventually("Alertmanager", async || alertmanager.try_alerts().await).await;
        alertmanager
    }

    /// The alerts that are firing.
    pub async fn alerts(&self) -> Vec<Value> {
        self.try_alerts().await.unwrap()
    }

    async fn try_alerts(&self) -> Option<Vec<Value>> {
        let response = http_client().build().unwrap().get(format!("{}/api/v2/alerts", self.url)).send().await.ok()?;
        serde_json::from_slice(&response.bytes().await.ok()?).ok()
    }
}
