//! Carries the AWS SDK's requests. Its own client would read the system's root certificates a second time.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use aws_smithy_runtime_api::client::{
    http::{HttpClient, HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpConnector},
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
    runtime_components::RuntimeComponents,
};
use aws_smithy_types::{body::SdkBody, byte_stream::ByteStream};
use reqwest::Client;

#[derive(Debug, Default)]
pub(super) struct Transport {
    /// The SDK asks for a connector for each request, so each is kept for the sake of its open connections.
    connectors: Mutex<HashMap<Timeouts, SharedHttpConnector>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Timeouts {
    connect: Option<Duration>,
    read: Option<Duration>,
}

#[derive(Debug)]
struct Connector(Client);

impl HttpClient for Transport {
    fn http_connector(&self, settings: &HttpConnectorSettings, _: &RuntimeComponents) -> SharedHttpConnector {
        let timeouts = Timeouts { connect: settings.connect_timeout(), read: settings.read_timeout() };
        let mut connectors = self.connectors.lock().unwrap_or_else(PoisonError::into_inner);
        connectors.entry(timeouts).or_insert_with(|| SharedHttpConnector::new(Connector::new(timeouts))).clone()
    }
}

impl Connector {
    fn new(timeouts: Timeouts) -> Self {
        let mut client = watchpost_http::tls::client();
        if let Some(timeout) = timeouts.connect {
            client = client.connect_timeout(timeout);
        }
        if let Some(timeout) = timeouts.read {
            client = client.read_timeout(timeout);
        }
        Self(client.build().expect("its TLS is ready made, and nothing else in it can fail"))
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::new(exchange(self.0.clone(), request))
    }
}

/// None of our calls streams its body, so both bodies are held whole.
async fn exchange(client: Client, request: HttpRequest) -> Result<HttpResponse, ConnectorError> {
    let (head, body) = request.try_into_http1x().map_err(|error| ConnectorError::user(error.into()))?.into_parts();
    // The body must be read as a stream. Until it has ended, the SDK takes a slow answer for a stalled upload.
    let body = ByteStream::new(body).collect().await.map_err(|error| ConnectorError::user(error.into()))?;
    let request = http::Request::from_parts(head, body.to_vec()).try_into().map_err(classify)?;

    let mut reply = client.execute(request).await.map_err(classify)?;
    let mut response = http::Response::new(SdkBody::empty());
    *response.status_mut() = reply.status();
    *response.headers_mut() = std::mem::take(reply.headers_mut());
    *response.body_mut() = reply.bytes().await.map_err(classify)?.into();
    response.try_into().map_err(|error| ConnectorError::other(Box::new(error), None))
}

/// The SDK tries again after a timeout or an I/O error, and not after a bad request.
fn classify(error: reqwest::Error) -> ConnectorError {
    let error = error.without_url();
    if error.is_timeout() {
        ConnectorError::timeout(error.into())
    } else if error.is_builder() {
        ConnectorError::user(error.into())
    } else {
        ConnectorError::io(error.into())
    }
}
