//! One validated hook: a route, and the requests to make for its events.

mod checks;
mod defaults;
mod written;

use std::{collections::BTreeMap, sync::Arc};

use reqwest::{Method, header::HeaderName};
use serde::Deserialize;
use watchpost_config::{Route, TextOr};
use watchpost_event::Change;
use watchpost_expression::Expression;
use watchpost_runtime::{Rule, entries::SecretSource};

pub(crate) use defaults::tells_events_apart;

use crate::{
    address::Address,
    channel::{Channels, Choice},
    format::Format,
    template::{Body, Template},
    variables::RELATED,
};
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
    pub format: Format,
    pub expect: Option<Expression>,
    /// All of the configuration's channels, which `Settings` fills in.
    pub channels: Arc<Channels>,
    /// What the hook may read of the cluster.
    pub rules: Vec<Rule>,
    /// If the hook reads an object that another refers to: an expression that reads those references, so that events
    /// carry them.
    references: Option<Expression>,
    pub usual: Action,
    pub on_deleted: Action,
    /// Whether a deletion's `object` is the state that was last sent. Its route then keeps `previous`.
    pub deletes_from_last_state: bool,
    /// Whether the configuration sets `previous: true`. `route.previous` may also be on just to serve deletions.
    pub asks_for_previous: bool,
}

/// What a request is made from, besides its headers.
pub(crate) struct Action {
    pub destination: Destination,
    pub method: Method,
    pub content: Sends,
}

#[derive(Clone)]
pub(crate) enum Destination {
    Url(Url),
    Channel(Choice),
}

#[derive(Clone)]
pub(crate) enum Sends {
    Nothing,
    Event,
    Body(Body),
    Chat(Template),
}

impl Hook {
    pub fn action(&self, change: Change) -> &Action {
        if change == Change::Deleted { &self.on_deleted } else { &self.usual }
    }

    pub fn is_chat(&self) -> bool {
        matches!(self.usual.content, Sends::Chat(_))
    }

    /// For a hook with `to`: how it picks its channel.
    pub fn choice(&self) -> Option<&Choice> {
        if let Destination::Channel(choice) = &self.usual.destination { Some(choice) } else { None }
    }

    /// Whether a related object decides if an alert is sent, or where to, and the alert has an all-clear.
    pub fn directs_alerts_by_related_objects(&self) -> bool {
        let in_to = self.choice().and_then(Choice::template).into_iter().flat_map(Template::expressions);
        let is_related = |expression: &Expression| RELATED.iter().any(|variable| expression.uses(variable));
        self.route.reports()
            && self.route.events.contains(&Change::Deleted)
            && self.test.iter().chain(in_to).any(is_related)
    }

    pub fn uses(&self, change: Change, variable: &str) -> bool {
        self.expressions_for(change).any(|expression| expression.uses(variable))
    }

    /// The expressions that are evaluated for an event with this change.
    pub fn expressions_for(&self, change: Change) -> impl Iterator<Item = &Expression> {
        let in_headers = self.headers.iter().filter_map(|(_, value)| value.text()).flat_map(Template::expressions);
        self.test.iter().chain(&self.references).chain(in_headers).chain(self.action(change).expressions())
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.expressions_for(Change::Changed).chain(self.on_deleted.expressions())
    }

    /// Where the secrets for an event with this change are kept, except its channel's URL.
    pub fn secret_sources_for(&self, change: Change) -> impl Iterator<Item = &SecretSource> {
        let of_headers = self.headers.iter().filter_map(|(_, value)| value.map());
        self.secrets.values().chain(of_headers).chain(self.action(change).url().and_then(Url::map))
    }

    /// The secrets without which the hook can send nothing.
    pub fn secret_sources(&self) -> impl Iterator<Item = &SecretSource> {
        let only_channel = match self.choice() {
            Some(Choice::Always(name)) => self.channels.get(name.as_str()),
            _ => None,
        };
        let urls = self.on_deleted.url().and_then(Url::map).into_iter().chain(only_channel.map(|channel| &channel.url));
        self.secret_sources_for(Change::Changed).chain(urls)
    }
}

impl Action {
    pub fn url(&self) -> Option<&Url> {
        if let Destination::Url(url) = &self.destination { Some(url) } else { None }
    }

    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let in_destination = match &self.destination {
            Destination::Url(url) => url.text().map(Address::template),
            Destination::Channel(choice) => choice.template(),
        };
        let in_content = match &self.content {
            Sends::Nothing | Sends::Event => Vec::new(),
            Sends::Body(body) => body.templates(),
            Sends::Chat(message) => vec![message],
        };
        in_destination.into_iter().chain(in_content).flat_map(Template::expressions)
    }

    /// The action as text. Checkpoints store a hash of this text, so its format must not change.
    fn spelled(&self) -> String {
        let url = match &self.destination {
            Destination::Url(TextOr::Text(address)) => address.template().source().into(),
            Destination::Url(TextOr::Map(source)) => source.to_string(),
            Destination::Channel(_) => "channel".into(),
        };
        let content = match &self.content {
            Sends::Nothing => "nothing".into(),
            Sends::Event => "event".into(),
            Sends::Body(body) => format!("body {}", body.source()),
            Sends::Chat(message) => format!("slack {}", message.source()),
        };
        format!("{} {url} {content}", self.method)
    }
}
