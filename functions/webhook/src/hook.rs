//! One validated hook: a route, and the requests to make for its events.

mod defaults;
mod written;

use std::collections::BTreeMap;

use reqwest::{Method, header::HeaderName};
use serde::Deserialize;
use watchpost_config::{Route, TextOr};
use watchpost_event::Change;
use watchpost_expression::Expression;
use watchpost_runtime::entries::SecretSource;

pub(crate) use defaults::tells_events_apart;

use crate::{address::Address, body::Body, template::Template};
pub(crate) use written::WrittenHook;

pub(crate) type Url = TextOr<Address, SecretSource>;
pub(crate) type Header = TextOr<Template, SecretSource>;

#[derive(Deserialize)]
#[serde(try_from = "WrittenHook")]
pub(crate) struct Hook {
    /// The hook's route. Its name is a placeholder, which `Settings::routes` replaces.
    pub route: Route,
    pub test: Option<Expression>,
    pub headers: Vec<(HeaderName, Header)>,
    pub secrets: BTreeMap<String, SecretSource>,
    pub usual: Action,
    pub on_deleted: Action,
    /// Whether a deletion's `object` is the state that was last sent. Its route then keeps `previous`.
    pub deletes_from_last_state: bool,
    /// Whether the configuration sets `previous: true`. `route.previous` may also be on just to serve deletions.
    pub asks_for_previous: bool,
}

/// What a request is made from, besides its headers.
pub(crate) struct Action {
    pub url: Url,
    pub method: Method,
    pub content: Sends,
}

#[derive(Clone)]
pub(crate) enum Sends {
    Nothing,
    Event,
    Json(Body),
    Chat(Template),
}

impl Hook {
    pub fn action(&self, change: Change) -> &Action {
        if change == Change::Deleted { &self.on_deleted } else { &self.usual }
    }

    pub fn is_chat(&self) -> bool {
        matches!(self.usual.content, Sends::Chat(_))
    }

    /// The expressions that are evaluated for an event with this change.
    pub fn expressions_for(&self, change: Change) -> impl Iterator<Item = &Expression> {
        let in_headers = self.headers.iter().filter_map(|(_, value)| value.text()).flat_map(Template::expressions);
        self.test.iter().chain(in_headers).chain(self.action(change).expressions())
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.expressions_for(Change::Changed).chain(self.on_deleted.expressions())
    }

    /// Where the secrets for an event with this change are kept.
    pub fn secret_sources_for(&self, change: Change) -> impl Iterator<Item = &SecretSource> {
        let of_headers = self.headers.iter().filter_map(|(_, value)| value.map());
        self.secrets.values().chain(of_headers).chain(self.action(change).url.map())
    }

    pub fn secret_sources(&self) -> impl Iterator<Item = &SecretSource> {
        self.secret_sources_for(Change::Changed).chain(self.on_deleted.url.map())
    }
}

impl Action {
    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let in_content = match &self.content {
            Sends::Nothing | Sends::Event => Vec::new(),
            Sends::Json(body) => body.templates(),
            Sends::Chat(message) => vec![message],
        };
        self.url.text().map(Address::template).into_iter().chain(in_content).flat_map(Template::expressions)
    }

    /// The action as text. Checkpoints store a hash of this text, so its format must not change.
    fn spelled(&self) -> String {
        let url = match &self.url {
            TextOr::Text(address) => address.template().source().into(),
            TextOr::Map(source) => source.to_string(),
        };
        let content = match &self.content {
            Sends::Nothing => "nothing".into(),
            Sends::Event => "event".into(),
            Sends::Json(body) => format!("body {}", body.source()),
            Sends::Chat(message) => format!("slack {}", message.source()),
        };
        format!("{} {url} {content}", self.method)
    }
}
