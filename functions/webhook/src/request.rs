//! A request, as a value.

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
    /// It may hold a Secret's values.
    pub is_body_secret: bool,
}

impl Request {
    /// Its headers and body, for a dry run. It must have been planned with hidden secrets.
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
