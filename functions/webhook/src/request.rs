//! A planned HTTP request, which can be sent or shown in a dry run.

use reqwest::{Method, header::HeaderName};
use serde_json::{Map, Value};

use crate::{
    chat::{Piece, Service},
    format::Format,
    secrets::HIDDEN,
};

pub(crate) struct Request {
    pub method: Method,
    pub url: String,
    pub is_url_secret: bool,
    /// Set for a message to a channel.
    pub service: Option<Service>,
    pub headers: Vec<(HeaderName, String)>,
    pub body: Option<Value>,
    /// The parts that a chat message's body was made from. Any other request has none.
    pub pieces: Vec<Piece>,
    pub format: Format,
    /// The body is the event itself.
    pub is_event: bool,
    /// Whether the body may contain a Secret's values or a container's logs, and so must never be shown.
    pub is_body_secret: bool,
}

impl Request {
    /// A message to a channel, whose URL is a secret.
    pub fn to_channel(service: Service, url: String, pieces: Vec<Piece>) -> Self {
        Self {
            method: Method::POST,
            url,
            is_url_secret: true,
            service: Some(service),
            headers: Vec::new(),
            body: Some(service.body(&pieces)),
            pieces,
            format: Format::Json,
            is_event: false,
            is_body_secret: false,
        }
    }

    /// A chat message as a person reads it, whatever the service. `None` for any other request, or if it is secret.
    pub fn plain_message(&self) -> Option<String> {
        let texts = self.pieces.iter().map(|(Piece::Written(text) | Piece::Value(text) | Piece::Log(text))| &**text);
        (!self.pieces.is_empty() && !self.is_body_secret).then(|| texts.collect())
    }

    /// Describes the headers and body for a dry run. The request must have been planned with `Secrets::Hidden`.
    pub fn describe(&self) -> Value {
        let mut described = Map::new();
        let shown = |(name, value): &(HeaderName, String)| (name.to_string(), value.clone());
        if !self.headers.is_empty() {
            described.insert("headers".into(), self.headers.iter().map(shown).collect());
        }
        if let Some(body) = &self.body {
            let shown = match self.format {
                _ if self.is_body_secret => HIDDEN.into(),
                Format::Json => body.clone(),
                other => other.write(body).into(),
            };
            described.insert("body".into(), shown);
        }
        described.into()
    }
}
