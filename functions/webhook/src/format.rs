//! How a `body` is written out, which its hook's `Content-Type` header decides.

use serde_json::Value;

use crate::{address::percent_encoded, template::as_text};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Json,
    Form,
    /// XML or HTML.
    Markup,
    Text,
}

impl Format {
    pub fn of(content_type: &str) -> Self {
        let media_type = content_type.split(';').next().unwrap_or_default().trim().to_lowercase();
        match media_type.as_str() {
            "application/x-www-form-urlencoded" => Self::Form,
            other if other.contains("json") => Self::Json,
            other if other.ends_with("xml") || other.ends_with("html") => Self::Markup,
            _ => Self::Text,
        }
    }

    /// A value as it must be written inside a body that is one text.
    pub fn escaped(self, value: String) -> String {
        match self {
            Self::Json | Self::Text => value,
            Self::Form => percent_encoded(&value),
            Self::Markup => {
                let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
                entities.into_iter().fold(value, |text, (character, entity)| text.replace(character, entity))
            }
        }
    }

    pub fn write(self, body: &Value) -> String {
        match (self, body) {
            (Self::Json, _) => body.to_string(),
            (Self::Form, Value::Object(fields)) => {
                let pairs = fields.iter().flat_map(|(name, value)| form_pairs(name, value));
                pairs.collect::<Vec<_>>().join("&")
            }
            _ => as_text(body.clone()),
        }
    }
}

/// A list repeats its field's name, and a map is written as JSON.
fn form_pairs(name: &str, value: &Value) -> Vec<String> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let pair = |value: &Value| format!("{}={}", percent_encoded(name), percent_encoded(&as_text(value.clone())));
    values.iter().map(pair).collect()
}
