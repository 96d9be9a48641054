//! A planned HTTP request, which can be sent or shown in a dry run.

use reqwest::{Method, header::HeaderName};
use serde_json::{Map, Value};

use crate::secrets::HIDDEN;

pub(crate) struct Request {
    pub method: Method,
    pub url: String,
    pub is_url_secret: bool,
    pub headers: Vec<(HeaderName, String)>,
    pub body: Option<Value>,
    /// The body is the event itself.
    pub is_event: bool,
    /// Whether the body may contain a Secret's values, and so must never be shown.
    pub is_body_secret: bool,
}

impl Request {
    /// Describes the headers and body for a dry run. The request must have been planned with `Secrets::Hidden`.
    pub fn describe(&self) -> Value {
        let mut described = Map::new();
        let shown = |(name, value): &(HeaderName, String)| (name.to_string(), value.clone());
        if !self.headers.is_empty() {
            described.insert("headers".into(), self.headers.iter().map(shown).collect());
        }
        if let Some(body) = &self.body {
            described.insert("body".into(), if self.is_body_secret { HIDDEN.into() } else { body.clone() });
        }
        described.into()
    }
}
