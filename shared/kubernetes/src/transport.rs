//! The HTTP client beneath a connection. Retries and deadlines are the connection's job.

mod proxy;
mod tls;

use std::{env, net::IpAddr};

use anyhow::{Context, bail};
use http::{HeaderValue, Uri, header::AUTHORIZATION};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        Client,
        connect::{
            Connect, HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Config,
    client::ConfigExt,
    config::{AuthInfo, Cluster},
};
use rustls::{ClientConfig, pki_types::ServerName};
use secrecy::ExposeSecret;
use tower::{BoxError, ServiceBuilder};

use crate::{kubeconfig::Access, sign_in::Credentials};

/// During a list, hyper would grow two buffers of 400 kB for each connection. A reply's headers must fit in this.
const READ_BUFFER_BYTES: usize = 64 << 10;

/// An API server's address, by what it is safe to send there.
pub(crate) enum Server {
    Tls(Uri),
    PlainLoopback(Uri),
    /// Credentials would cross a network in the clear, so none are sent.
    PlainRemote(Uri),
}

impl Server {
    pub fn of(cluster: &Cluster) -> anyhow::Result<Self> {
        let written = cluster.server.as_deref().context("the cluster has no `server`")?;
        // kubectl takes `localhost:8080` for plain HTTP.
        let scheme = if written.contains("://") { "" } else { "http://" };
        let url: Uri = format!("{scheme}{written}").parse().context("the cluster's `server` is no URL")?;
        Ok(match url.scheme_str() {
            Some("https") => Self::Tls(url),
            Some("http") if is_loopback(&url) => Self::PlainLoopback(url),
            Some("http") => Self::PlainRemote(url),
            _ => bail!("the cluster's `server` must begin with https:// or http://"),
        })
    }

    pub fn url(&self) -> &Uri {
        let (Self::Tls(url) | Self::PlainLoopback(url) | Self::PlainRemote(url)) = self;
        url
    }
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// With no `credentials`, nothing of the user's is sent.
pub(crate) fn client(url: &Uri, access: &Access, credentials: Option<&Credentials>) -> anyhow::Result<kube::Client> {
    let mut config = Config::new(url.clone());
    if let Some(credentials) = credentials {
        authorize(&mut config, &access.user, credentials)?;
    }
    let certificate = credentials.and_then(|credentials| credentials.certificate.as_ref());
    let tls = Tls {
        config: tls::config(url, &access.cluster, certificate)?,
        server_name: access.cluster.tls_server_name.clone().map(TryInto::try_into).transpose()?,
    };

    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    // With Nagle's algorithm, the first request on each connection waits 40 ms for an ACK.
    tcp.set_nodelay(true);

    let variable = |name: &str| env::var(name).ok().filter(|_| !access.ignores_proxy_variables);
    let Some(proxy) = proxy::choose(url, access.cluster.proxy_url.as_deref(), variable)? else {
        return assemble(&config, tls.over(tcp));
    };
    if proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks5")) {
        let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        return assemble(&config, tls.over(socks));
    }
    let mut tunnel = Tunnel::new(proxy.uri().clone(), tls.over(tcp));
    if let Some(login) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    assemble(&config, tls.over(tunnel))
}

/// Sets the token, and leaves to kube what needs no renewal: a password, impersonation, an old provider.
fn authorize(config: &mut Config, user: &AuthInfo, credentials: &Credentials) -> anyhow::Result<()> {
    config.auth_info = AuthInfo { token: None, token_file: None, exec: None, ..user.clone() };
    if let Some(token) = &credentials.token {
        let header = HeaderValue::try_from(format!("Bearer {}", token.expose_secret().trim()));
        let mut header = header.context("the token holds a character that no header may")?;
        header.set_sensitive(true);
        config.headers.push((AUTHORIZATION, header));
        config.auth_info.username = None;
        config.auth_info.auth_provider = None;
    }
    Ok(())
}

struct Tls {
    config: ClientConfig,
    server_name: Option<ServerName<'static>>,
}

impl Tls {
    /// Adds TLS to a connector, for the `https` addresses among those that it is given.
    fn over<C>(&self, connector: C) -> HttpsConnector<C> {
        let mut builder = HttpsConnectorBuilder::new().with_tls_config(self.config.clone()).https_or_http();
        if let Some(name) = &self.server_name {
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
        }
        builder.enable_http1().wrap_connector(connector)
    }
}

fn assemble(config: &Config, connector: impl Connect + Clone + Send + Sync + 'static) -> anyhow::Result<kube::Client> {
    let mut builder = Client::builder(TokioExecutor::new());
    let http = builder.pool_timer(TokioTimer::new()).http1_max_buf_size(READ_BUFFER_BYTES).build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, &config.default_namespace))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_fit_for_credentials_only_on_loopback() {
        let server = |url: &str| Server::of(&Cluster { server: Some(url.into()), ..Cluster::default() });
        for url in ["http://127.0.0.1:8001", "localhost:8080", "http://[::1]:8001"] {
            assert!(matches!(server(url), Ok(Server::PlainLoopback(_))), "{url}");
        }
        for url in ["http://api.example.org", "10.0.0.1:6443", "http://localhost.example.org"] {
            assert!(matches!(server(url), Ok(Server::PlainRemote(_))), "{url}");
        }
    }
}
