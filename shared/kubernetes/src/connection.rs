//! One API server: calls, with their deadlines and errors.

use std::{
    env,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, Stream};
use http::{
    Method, Request, Response,
    header::{ACCEPT, RETRY_AFTER},
};
use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use kube::{client::Body, config::Cluster};
use secrecy::{ExposeSecret, SecretString};
use serde::de::{DeserializeOwned, IgnoredAny};
use watchpost_event::digest;

use crate::{
    Error,
    clock::ServerClock,
    kubeconfig::{Access, Kubeconfig},
    session::{Login, Session},
};

/// The longest that any call may take. A watch has this long to begin.
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 128 << 20;
pub(crate) const JSON: &str = "application/json";

/// A cheap handle on one cluster's API server.
#[derive(Clone)]
pub struct Connection {
    session: Arc<Session>,
    default_namespace: Arc<str>,
    server: Option<Arc<str>>,
    suspect: Arc<AtomicBool>,
    clock: Arc<ServerClock>,
}

impl Connection {
    /// The cluster of a kubeconfig's context, else the one that this Pod runs in, else `None`.
    pub async fn from_environment(context: Option<&str>) -> Result<Option<Self>, Error> {
        let kubeconfig = Kubeconfig::from_environment().map_err(kubeconfig_error)?;
        let access = match context.or(kubeconfig.current_context()) {
            Some(context) => kubeconfig.access(context).map_err(kubeconfig_error)?,
            None if env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
                Access::in_cluster().map_err(Error::unreachable)?
            }
            None => return Ok(None),
        };
        Self::open(access).await.map(Some)
    }

    /// The current context of a kubeconfig.
    pub async fn from_kubeconfig(yaml: &SecretString) -> Result<Self, Error> {
        let access = Kubeconfig::from_text(yaml.expose_secret()).and_then(|kubeconfig| kubeconfig.current_access());
        Self::open(access.map_err(kubeconfig_error)?).await
    }

    /// Like [`Connection::from_kubeconfig`], but the files that it names are found beside it.
    pub async fn from_kubeconfig_file(path: &Path) -> Result<Self, Error> {
        let access = Kubeconfig::from_file(path).and_then(|kubeconfig| kubeconfig.current_access());
        Self::open(access.map_err(kubeconfig_error)?).await
    }

    /// A managed cluster, from what its cloud says of it. `authority` is base64 of a PEM bundle.
    pub async fn from_token(server: &str, authority: Option<&str>, token: &str) -> Result<Self, Error> {
        let cluster = Cluster {
            server: Some(server.into()),
            certificate_authority_data: authority.map(Into::into),
            ..Cluster::default()
        };
        let mut access = Access { cluster, ..Access::default() };
        access.user.token = Some(token.into());
        Self::open(access).await
    }

    /// Sends every call through a client of your own, such as a mock.
    pub fn from_client(client: kube::Client) -> Self {
        let default_namespace = client.default_namespace().into();
        Self {
            session: Arc::new(Session::of_client(client)),
            default_namespace,
            server: None,
            suspect: Arc::default(),
            clock: Arc::default(),
        }
    }

    async fn open(access: Access) -> Result<Self, Error> {
        let default_namespace = access.namespace.as_deref().unwrap_or("default").into();
        let Cluster { server, certificate_authority_data: authority, .. } = &access.cluster;
        let server = Some(digest([server, authority].into_iter().flatten()).into());
        // Boxed, or this large future would swell every caller's.
        let session = Session::open(access).boxed().await.map_err(sign_in_error)?;
        Ok(Self {
            session: Arc::new(session),
            default_namespace,
            server,
            suspect: Arc::default(),
            clock: Arc::default(),
        })
    }

    /// The namespace of the kubeconfig's context, or of this Pod.
    pub fn default_namespace(&self) -> &str {
        &self.default_namespace
    }

    /// A hash of the server's address and certificate authority. A client of your own has none.
    pub fn server_hash(&self) -> Option<&str> {
        self.server.as_deref()
    }

    /// Whether the address or the credentials seem to have gone stale, so that a new connection might do better.
    pub fn is_suspect(&self) -> bool {
        self.suspect.load(Ordering::Relaxed)
    }

    /// `now`, or the API server's time if its last answer showed that to differ by more than a few seconds.
    pub fn by_server_clock(&self, now: Timestamp) -> Timestamp {
        self.clock.correct(now)
    }

    /// Makes a call for the sake of [`Connection::by_server_clock`], unless one has been answered.
    pub async fn learn_the_time(&self) {
        if !self.clock.is_known() {
            self.get::<IgnoredAny>("/version").await.ok();
        }
    }

    /// The server's minor version, such as 34.
    pub async fn minor_version(&self) -> Result<u32, Error> {
        #[derive(serde::Deserialize)]
        struct Version {
            minor: String,
        }
        let Version { minor } = self.get("/version").await?;
        // A managed cluster adds a plus sign.
        minor.trim_end_matches('+').parse().map_err(Error::unreachable)
    }

    /// A client for [`kube::Api`]. The client signs in again as this connection does, and each answer must begin in time.
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn client(&self) -> kube::Client {
        let connection = self.clone();
        let service = tower::service_fn(move |request| {
            let connection = connection.clone();
            async move {
                let login = connection.login().await?;
                in_time(connection.exchange(&login, request)).await
            }
        });
        kube::Client::new(service, self.default_namespace())
    }

    /// A kubeconfig, as JSON, that lets another program in as us. The file's credentials expire when ours do.
    pub async fn kubeconfig(&self) -> Result<SecretString, Error> {
        let login = self.login().await?;
        let exported = self.session.export(&login).await;
        exported.map_err(|error| Error::unreachable(error.context("can't make a kubeconfig")))
    }

    /// Starts a GET whose body the caller reads at its own pace, under its own deadline.
    ///
    /// A refusal may come in any encoding that `accept` names, so `as_json` gives the JSON for one that doesn't.
    pub async fn stream(
        &self,
        path: &str,
        accept: &str,
        as_json: fn(&[u8]) -> Option<Vec<u8>>,
    ) -> Result<Response<impl Stream<Item = kube::Result<Bytes>> + use<>>, Error> {
        let login = self.login().await?;
        Ok(in_time(self.send_with(&login, get_request(path, accept)?, as_json)).await?.map(BodyExt::into_data_stream))
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        self.call(get_request(path, JSON)?).await
    }

    pub(crate) async fn call<T: DeserializeOwned>(&self, request: Request<Vec<u8>>) -> Result<T, Error> {
        let path = request.uri().path().to_owned();
        serde_json::from_slice(&self.fetch(request).await?)
            .map_err(|error| Error::Unreachable(format!("can't read the reply to {path}: {error}")))
    }

    pub(crate) async fn fetch(&self, request: Request<Vec<u8>>) -> Result<Bytes, Error> {
        let login = self.login().await?;
        // A process that was frozen wakes to dead sockets, so a read gets a second try.
        let repeat = (request.method() == Method::GET).then(|| request.clone());
        in_time(async {
            let reply = match (self.send(&login, request).await, repeat) {
                (Err(Error::Unreachable(_)), Some(repeat)) => self.send(&login, repeat).await,
                (reply, _) => reply,
            };
            read(reply?).await
        })
        .await
    }

    /// Signs in if need be. That is outside a call's deadline, since it may need a person.
    async fn login(&self) -> Result<Arc<Login>, Error> {
        let login = self.session.login().await;
        if login.is_err() {
            self.suspect.store(true, Ordering::Relaxed);
        }
        login.map_err(sign_in_error)
    }

    async fn send(&self, login: &Login, request: Request<Vec<u8>>) -> Result<Body, Error> {
        self.send_with(login, request, |_| None).await.map(Response::into_body)
    }

    async fn send_with(
        &self,
        login: &Login,
        request: Request<Vec<u8>>,
        as_json: fn(&[u8]) -> Option<Vec<u8>>,
    ) -> Result<Response<Body>, Error> {
        let reply = self.exchange(login, request.map(Body::from)).await?;
        if reply.status().is_success() {
            return Ok(reply);
        }
        let (head, body) = reply.into_parts();
        let retry_after = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let body = read(body).await?;
        let status = as_json(&body).map_or(body, Bytes::from);
        Err(Error::from_status(&status, head.status.as_u16(), retry_after.map(Duration::from_secs)))
    }

    /// Sends a request, and notes a refused login. Any HTTP status is `Ok`.
    async fn exchange(&self, login: &Login, request: Request<Body>) -> Result<Response<Body>, Error> {
        let reply = login.client.send(request).await;
        if let Ok(reply) = &reply {
            self.clock.note(reply.headers());
        }
        let is_refused = reply.as_ref().is_ok_and(|reply| reply.status() == 401);
        if is_refused {
            login.mark_refused();
        }
        if is_refused || reply.is_err() {
            self.suspect.store(true, Ordering::Relaxed);
        }
        reply.map_err(|error| Error::unreachable(anyhow::Error::new(error).context("can't reach the API server")))
    }
}

fn get_request(path: &str, accept: &str) -> Result<Request<Vec<u8>>, Error> {
    Request::get(path).header(ACCEPT, accept).body(Vec::new()).map_err(Error::unreachable)
}

async fn read(body: Body) -> Result<Bytes, Error> {
    let collected = Limited::new(body, MAX_REPLY_BYTES).collect().await;
    Ok(collected.map_err(|error| Error::unreachable(anyhow::Error::from_boxed(error)))?.to_bytes())
}

async fn in_time<T>(call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let late = |_| Error::Unreachable(format!("the API server gave no answer within {CALL_TIMEOUT:?}"));
    tokio::time::timeout(CALL_TIMEOUT, call).await.map_err(late)?
}

fn kubeconfig_error(error: anyhow::Error) -> Error {
    Error::unreachable(error.context("can't use the kubeconfig"))
}

fn sign_in_error(error: anyhow::Error) -> Error {
    Error::unreachable(error.context("can't sign in to the cluster"))
}
