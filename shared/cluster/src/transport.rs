//! The HTTP client beneath a connection. Its callers own retries and deadlines.

use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{Config, client::ConfigExt};
use tower::{BoxError, ServiceBuilder};

pub(crate) fn client(mut config: Config) -> kube::Result<kube::Client> {
    config.default_retry = false;
    if config.proxy_url.is_some() { config.try_into() } else { direct(&config) }
}

/// kube's own client leaves Nagle's algorithm on, so the first request on each connection waits 40 ms for an ACK.
fn direct(config: &Config) -> kube::Result<kube::Client> {
    // This fails only if the program has already chosen.
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();

    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let https = config.rustls_https_connector_with_connector(tcp)?;
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(https));
    Ok(kube::Client::new(service, &config.default_namespace))
}
