//! One API server: signing in, deadlines and discovery.

use std::{
    env,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::Stream;
use http::{
    Method, Request,
    header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER},
};
use http_body_util::{BodyExt, Limited};
use kube::{
    Config,
    client::Body,
    config::{KubeConfigOptions, Kubeconfig},
};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;

use crate::{Api, Error, api::escape, transport};

/// The longest that any call may take. A watch has this long to begin.
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 128 << 20;
pub(crate) const JSON: &str = "application/json";

/// A cheap handle on one cluster's API server.
#[derive(Clone)]
pub struct Connection {
    client: kube::Client,
    /// Set when the address or the credentials seem to have gone stale.
    suspect: Arc<AtomicBool>,
}

impl Connection {
    /// The kubeconfig's cluster, else the one that this Pod runs in, else `None`.
    pub async fn from_environment(context: Option<&str>) -> Result<Option<Self>, Error> {
        let has_kubeconfig = env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty())
            || env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
        let config = if has_kubeconfig || context.is_some() {
            let options = KubeConfigOptions { context: context.map(Into::into), ..KubeConfigOptions::default() };
            Config::from_kubeconfig(&options).await.map_err(kubeconfig_error)?
        } else if env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
            Config::incluster().map_err(Error::unreachable)?
        } else {
            return Ok(None);
        };
        Self::new(config).map(Some)
    }

    /// The current context of a kubeconfig.
    pub async fn from_kubeconfig(yaml: &SecretString) -> Result<Self, Error> {
        Self::from_parsed(Kubeconfig::from_yaml(yaml.expose_secret())).await
    }

    pub(crate) async fn from_parsed(
        kubeconfig: Result<Kubeconfig, kube::config::KubeconfigError>,
    ) -> Result<Self, Error> {
        let options = KubeConfigOptions::default();
        let config = Config::from_custom_kubeconfig(kubeconfig.map_err(kubeconfig_error)?, &options).await;
        Self::new(config.map_err(kubeconfig_error)?)
    }

    /// A managed cluster, from what its cloud says of it. `authority` is base64 of a PEM bundle.
    pub(crate) async fn from_token(server: &str, authority: Option<&str>, token: &str) -> Result<Self, Error> {
        let kubeconfig = serde_json::json!({
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": {"server": server, "certificate-authority-data": authority}}],
            "users": [{"name": "it", "user": {"token": token}}],
        });
        Self::from_kubeconfig(&kubeconfig.to_string().into()).await
    }

    fn new(config: Config) -> Result<Self, Error> {
        Ok(Self { client: transport::client(config).map_err(Error::unreachable)?, suspect: Arc::default() })
    }

    /// The namespace of the kubeconfig's context, or of this Pod.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub(crate) fn is_suspect(&self) -> bool {
        self.suspect.load(Ordering::Relaxed)
    }

    /// The objects of one resource, in every namespace until [`Api::within`] narrows it.
    pub fn api(&self, api_version: &str, plural: &str) -> Api {
        Api::new(self.clone(), group_path(api_version), plural)
    }

    /// Starts a GET whose body the caller reads at its own pace, under its own deadline.
    pub async fn stream(
        &self,
        path: &str,
        accept: &str,
    ) -> Result<impl Stream<Item = kube::Result<Bytes>> + use<>, Error> {
        Ok(in_time(self.send(Method::GET, path, accept, None)).await?.into_data_stream())
    }

    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        body: Option<(&str, Vec<u8>)>,
    ) -> Result<T, Error> {
        serde_json::from_slice(&self.fetch(method, path, accept, body).await?)
            .map_err(|error| Error::Unreachable(format!("can't read the reply to {path}: {error}")))
    }

    pub(crate) async fn fetch(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        body: Option<(&str, Vec<u8>)>,
    ) -> Result<Bytes, Error> {
        in_time(async {
            let reply = match self.send(method.clone(), path, accept, body).await {
                // A process that was frozen wakes to dead sockets.
                Err(Error::Unreachable(_)) if method == Method::GET => self.send(method, path, accept, None).await,
                reply => reply,
            };
            read(reply?).await
        })
        .await
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        accept: &str,
        body: Option<(&str, Vec<u8>)>,
    ) -> Result<Body, Error> {
        let request = Request::builder().method(method).uri(path).header(ACCEPT, accept);
        let request = match body {
            Some((content_type, body)) => request.header(CONTENT_TYPE, content_type).body(body.into()),
            None => request.body(Body::empty()),
        };
        let reply = self.client.send(request.map_err(Error::unreachable)?).await;
        if reply.as_ref().map_or(true, |reply| reply.status() == 401) {
            self.suspect.store(true, Ordering::Relaxed);
        }
        let (head, body) = reply
            .map_err(|error| Error::unreachable(anyhow::Error::new(error).context("can't reach the API server")))?
            .into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let retry_after = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Error::from_status(&read(body).await?, head.status.as_u16(), retry_after.map(Duration::from_secs)))
    }
}

pub(crate) fn group_path(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}

async fn read(body: Body) -> Result<Bytes, Error> {
    let collected = Limited::new(body, MAX_REPLY_BYTES).collect().await;
    Ok(collected.map_err(|error| Error::unreachable(anyhow::Error::from_boxed(error)))?.to_bytes())
}

async fn in_time<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let late = |_| Error::Unreachable(format!("the API server gave no answer within {CALL_TIMEOUT:?}"));
    tokio::time::timeout(CALL_TIMEOUT, call).await.map_err(late)?
}

/// Keeps the first line alone: a YAML error goes on to quote the file, credentials and all.
#[expect(clippy::needless_pass_by_value, reason = "an argument to `map_err`")]
fn kubeconfig_error(error: kube::config::KubeconfigError) -> Error {
    Error::Unreachable(format!("can't use the kubeconfig: {}", error.to_string().lines().next().unwrap_or_default()))
}
