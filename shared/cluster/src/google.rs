//! Google's REST APIs under the program's own identity: Secret Manager, GKE, and whatever a function calls.

use std::{
    env,
    time::{Duration, SystemTime},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use google_cloud_auth::credentials::{AccessTokenCredentials, Builder};
use reqwest::{Client, Method, redirect};
use secrecy::SecretString;
use serde::de::DeserializeOwned;
use serde_json::Value;
use watchpost_config::Gke;

use crate::{Connection, Error, api::escape};

const CALL_TIMEOUT: Duration = Duration::from_secs(15);
/// Without the email scope, a cluster's RBAC sees the account's number and not its name.
const SCOPES: [&str; 2] =
    ["https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email"];
/// The library renews a token before it has less than this left, and doesn't say when it expires.
const TOKEN_LASTS_AT_LEAST: Duration = Duration::from_mins(3);

/// One of Google's APIs.
#[derive(Clone, Copy)]
pub struct Service {
    /// As gcloud calls it in `CLOUDSDK_API_ENDPOINT_OVERRIDES_*`, which replaces `url`.
    pub name: &'static str,
    /// What the paths of its calls follow.
    pub url: &'static str,
}

const GKE: Service = Service { name: "CONTAINER", url: "https://container.googleapis.com/" };
const SECRET_MANAGER: Service = Service { name: "SECRETMANAGER", url: "https://secretmanager.googleapis.com/" };

/// A client with Application Default Credentials.
pub struct Google {
    http: Client,
    credentials: AccessTokenCredentials,
}

impl Google {
    pub(crate) fn new() -> Result<Self, Error> {
        Ok(Self {
            http: Client::builder().redirect(redirect::Policy::none()).build().map_err(Error::unreachable)?,
            credentials: Builder::default()
                .with_scopes(SCOPES)
                .build_access_token_credentials()
                .map_err(Error::unreachable)?,
        })
    }

    async fn token(&self) -> Result<String, Error> {
        let token = tokio::time::timeout(CALL_TIMEOUT, self.credentials.access_token()).await;
        Ok(token
            .map_err(|_| Error::Unreachable("Google gave no access token in time".into()))?
            .map_err(Error::unreachable)?
            .token)
    }

    /// A GET, or with a body a POST. Each part of `path` stays one segment.
    pub async fn call<T: DeserializeOwned>(
        &self,
        service: Service,
        path: &[&str],
        body: Option<&Value>,
    ) -> Result<T, Error> {
        let root = env::var(format!("CLOUDSDK_API_ENDPOINT_OVERRIDES_{}", service.name))
            .unwrap_or_else(|_| service.url.into());
        // A colon sets off a custom method, and the domain in a project's id.
        let url = path
            .iter()
            .fold(root.trim_end_matches('/').to_owned(), |url, part| format!("{url}/{}", escape(part)))
            .replace("%3A", ":");
        let request = match body {
            Some(body) => self.http.request(Method::POST, url).json(body),
            None => self.http.get(url),
        };
        let reply =
            request.bearer_auth(self.token().await?).timeout(CALL_TIMEOUT).send().await.map_err(Error::unreachable)?;
        let code = reply.status().as_u16();
        if reply.status().is_success() {
            return reply.json().await.map_err(Error::unreachable);
        }
        let error = reply.json::<Value>().await.unwrap_or_default()["error"].take();
        // Only the reason tells a rate limit from a denial: both are 403.
        let said = [&error["errors"][0]["reason"], &error["message"]].map(Value::as_str);
        Err(Error::Refused {
            code,
            message: said.into_iter().flatten().collect::<Vec<_>>().join(": "),
            retry_after: None,
        })
    }

    pub(crate) async fn secret(&self, name: &str) -> Result<SecretString, Error> {
        let read = async {
            let access =
                format!("v1/{name}{}:access", if name.contains("/versions/") { "" } else { "/versions/latest" });
            let version: Value = self.call(SECRET_MANAGER, &access.split('/').collect::<Vec<_>>(), None).await?;
            anyhow::Ok(String::from_utf8(
                BASE64_STANDARD.decode(version["payload"]["data"].as_str().unwrap_or_default())?,
            )?)
        };
        read.await
            .map(Into::into)
            .map_err(|error| Error::Unreachable(format!("can't read the Google secret {name}: {error}")))
    }

    /// Also gives a time until which the token is good.
    pub(crate) async fn connect_to_gke(&self, gke: &Gke) -> Result<(Connection, Option<SystemTime>), Error> {
        let path = ["v1", "projects", &gke.project, "locations", &gke.location, "clusters", &gke.name];
        let cluster: Value = self.call(GKE, &path, None).await?;
        // The DNS endpoint has a public certificate.
        let (host, authority) = if gke.dns_endpoint {
            (&cluster["controlPlaneEndpointsConfig"]["dnsEndpointConfig"]["endpoint"], None)
        } else {
            (&cluster["endpoint"], cluster["masterAuth"]["clusterCaCertificate"].as_str())
        };
        let host = host.as_str().ok_or_else(|| Error::Unreachable("the GKE cluster has no such endpoint".into()))?;
        let connection = Connection::from_token(&format!("https://{host}"), authority, &self.token().await?).await?;
        Ok((connection, Some(SystemTime::now() + TOKEN_LASTS_AT_LEAST)))
    }
}
