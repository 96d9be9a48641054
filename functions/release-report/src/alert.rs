//! One Warning Event for each finding, and optionally a post to Flux's notification-controller.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::Client;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::OnceCell;
use watchpost_config::{NamespacedName, WebUrl};
use watchpost_kubernetes::{Connection, Error, Notice};
use watchpost_runtime::Failure;

use crate::{
    findings::Finding,
    release::{API, Release},
};

/// The way to notification-controller, which has no authentication and so stays private.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Notify {
    /// Through the API server's proxy, to port 80.
    Service(NamespacedName),
    Url(WebUrl),
}

pub(crate) fn notice(release: &Release, finding: &Finding) -> Notice {
    let mut notice =
        Notice::warning(&release.metadata.identity(API, "HelmRelease"), &finding.kind.to_string(), &finding.message);
    notice.key = finding.revision.to_string();
    if let Some(latest) = release.latest() {
        // A release that is installed again starts again at v1.
        notice.key = format!("{} {}", finding.revision, latest.last_deployed.unwrap_or_default());
        let known = [
            ("revision", &latest.chart_version),
            ("token", &latest.config_digest),
            ("app-version", &latest.app_version),
            ("oci-digest", &latest.oci_digest),
        ];
        let given = known.into_iter().filter(|(_, value)| !value.is_empty());
        notice.annotations.extend(given.map(|(key, value)| (format!("helm.toolkit.fluxcd.io/{key}"), value.clone())));
    }
    notice
}

/// The Event which records that `notice` was posted to notification-controller, so that it isn't posted again.
pub(crate) fn receipt(notice: &Notice) -> Notice {
    let note = format!("notification-controller was told of {}", notice.reason);
    let mut receipt = Notice::warning(&notice.regarding, "AlertPosted", &note);
    receipt.warning = false;
    receipt.key = format!("{} {}", notice.reason, notice.key);
    receipt
}

/// Posts alerts to notification-controller, and reuses one HTTP client across events.
#[derive(Default)]
pub(crate) struct Notifier(OnceCell<Client>);

impl Notifier {
    pub async fn post(&self, to: &Notify, connection: &Connection, notice: &Notice) -> Result<(), Failure> {
        let object = &notice.regarding;
        let body = json!({
            "involvedObject": {"apiVersion": API, "kind": object.kind, "namespace": object.namespace, "name": object.name, "uid": object.uid},
            "severity": "error",
            "timestamp": format!("{:.0}", Timestamp::now()),
            "reason": notice.reason,
            "message": notice.note,
            "reportingController": "watchpost",
            "metadata": notice.annotations,
        });
        let posted = match to {
            Notify::Service(service) => {
                connection
                    .api("v1", "services")
                    .within(&*service.namespace)
                    .post_through(&format!("{}:80", service.name), &body)
                    .await
            }
            Notify::Url(url) => self.post_to(url, &body).await,
        };
        match posted {
            // From notification-controller, 429 means a duplicate. From the API server's proxy, it means to try again.
            Err(error) if error.is(429) && !error.to_string().contains("try again later") => Ok(()),
            Err(error) if error.is(400) => Err(Failure::reject(error).about("notification-controller")),
            posted => posted.map_err(|error| Failure::retry(error).about("notification-controller")),
        }
    }

    async fn post_to(&self, url: &WebUrl, body: &serde_json::Value) -> Result<(), Error> {
        let client = || async { watchpost_http::tls::client().timeout(Duration::from_secs(15)).build() };
        let client = self.0.get_or_try_init(client).await.map_err(Error::unreachable)?;
        let mut reply = client.post(url.as_str()).json(body).send().await.map_err(Error::unreachable)?;
        if reply.status().is_success() {
            return Ok(());
        }
        let start_of_body = reply.chunk().await.ok().flatten().unwrap_or_default();
        Err(Error::from_status(&start_of_body, reply.status().as_u16(), None))
    }
}
