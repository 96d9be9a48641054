//! Google's REST APIs under the program's own identity: Secret Manager, GKE, and whatever a function calls.

use std::{
    env,
    time::{Duration, SystemTime},
};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use google_cloud_auth::credentials::{AccessTokenCredentials, Builder};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Client;
use secrecy::SecretString;
use serde::de::DeserializeOwned;
use serde_json::Value;
use watchpost_config::Gke;
use watchpost_kubernetes::{Connection, Error};

const CALL_TIMEOUT: Duration = Duration::from_secs(15);
/// Without the email scope, a cluster's RBAC sees the account's number and not its name.
const SCOPES: [&str; 2] =
    ["https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"];
/// The library renews a token before it has less than this left, and doesn't say when it expires.
const TOKEN_LASTS_AT_LEAST: Duration = Duration::from_mins(3);

/// The characters to escape in a path. A colon is left alone: it marks a custom method, or ends the domain in a
/// project's id.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':');

/// One of Google's APIs.
#[derive(Clone, Copy)]
pub struct Service {
    /// The API's name in gcloud's variable `CLOUDSDK_API_ENDPOINT_OVERRIDES_*`, which overrides `url`.
    pub name: &'static str,
    /// The API's base URL.
    pub url: &'static str,
}

impl Service {
    fn url_of(self, path: &[&str]) -> String {
        let root = env::var(format!("CLOUDSDK_API_ENDPOINT_OVERRIDES_{}", self.name));
        let root = root.as_deref().unwrap_or(self.url).trim_end_matches('/');
        let segments: Vec<_> = path.iter().map(|part| utf8_percent_encode(part, RESERVED).to_string()).collect();
        format!("{root}/{}", segments.join("/"))
    }
}

const GKE: Service = Service { name: "CONTAINER", url: "https://container.googleapis.com/" };
const SECRET_MANAGER: Service = Service { name: "SECRETMANAGER", url: "https://secretmanager.googleapis.com/" };

/// A client with Application Default Credentials.
pub struct Google {
    http: Client,
    credentials: AccessTokenCredentials,
}

impl Google {
    /// Builds the client without making any request.
    pub(crate) fn new() -> anyhow::Result<Self> {
        let http = watchpost_http::tls::client().build()?;
        let credentials = Builder::default().with_scopes(SCOPES).build_access_token_credentials()?;
        Ok(Self { http, credentials })
    }

    async fn token(&self) -> Result<String, Error> {
        let answer = tokio::time::timeout(CALL_TIMEOUT, self.credentials.access_token()).await;
        let answer = answer.map_err(|_| Error::Unreachable("Google gave no access token in time".into()))?;
        Ok(answer.map_err(Error::unreachable)?.token)
    }

    /// Sends a GET, or a POST if there is a body. Each part of `path` is escaped, so that it stays one segment.
    pub async fn call<T: DeserializeOwned>(
        &self,
        service: Service,
        path: &[&str],
        body: Option<&Value>,
    ) -> Result<T, Error> {
        let url = service.url_of(path);
        let request = match body {
            Some(body) => self.http.post(url).json(body),
            None => self.http.get(url),
        };
        let request = request.bearer_auth(self.token().await?).timeout(CALL_TIMEOUT);
        let reply = request.send().await.map_err(Error::unreachable)?;
        let code = reply.status().as_u16();
        if reply.status().is_success() {
            return reply.json().await.map_err(Error::unreachable);
        }
        let error = reply.json::<Value>().await.unwrap_or_default()["error"].take();
        // Only the reason tells a rate limit from a denial: both are 403.
        let said = [&error["errors"][0]["reason"], &error["message"]].map(Value::as_str);
        let message = said.into_iter().flatten().collect::<Vec<_>>().join(": ");
        Err(Error::Refused { code, message, retry_after: None })
    }

    /// Reads a secret from Secret Manager: the latest version, unless `name` gives one.
    pub(crate) async fn secret(&self, name: &str) -> anyhow::Result<SecretString> {
        let latest = if name.contains("/versions/") { "" } else { "/versions/latest" };
        let path = format!("v1/{name}{latest}:access");
        let read = async {
            let version: Value = self.call(SECRET_MANAGER, &path.split('/').collect::<Vec<_>>(), None).await?;
            let bytes = BASE64_STANDARD.decode(version["payload"]["data"].as_str().unwrap_or_default())?;
            anyhow::Ok(String::from_utf8(bytes)?)
        };
        Ok(read.await.with_context(|| format!("can't read the Google secret {name}"))?.into())
    }

    /// Connects to a GKE cluster. Also returns the earliest time at which its token may expire.
    pub(crate) async fn connect_to_gke(&self, gke: &Gke) -> Result<(Connection, Option<SystemTime>), Error> {
        let path = ["v1", "projects", &gke.project, "locations", &gke.location, "clusters", &gke.name];
        let cluster: Value = self.call(GKE, &path, None).await?;
        let endpoints = &cluster["controlPlaneEndpointsConfig"];
        let own_authority = cluster["masterAuth"]["clusterCaCertificate"].as_str();
        let (host, authority) = if gke.dns_endpoint {
            // The DNS endpoint has a publicly trusted certificate, so the cluster's CA isn't needed.
            (&endpoints["dnsEndpointConfig"]["endpoint"], None)
        } else if gke.private_endpoint {
            (&endpoints["ipEndpointsConfig"]["privateEndpoint"], own_authority)
        } else {
            (&cluster["endpoint"], own_authority)
        };
        let host = host.as_str().ok_or_else(|| Error::Unreachable("the GKE cluster has no such endpoint".into()))?;
        let connection = Connection::from_token(&format!("https://{host}"), authority, &self.token().await?).await?;
        Ok((connection, Some(SystemTime::now() + TOKEN_LASTS_AT_LEAST)))
    }
}
