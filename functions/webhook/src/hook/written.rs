//! A hook as it is written in the configuration, and the checks that turn it into a [`Hook`].

use std::{collections::BTreeMap, sync::Arc};

use reqwest::{
    Method,
    header::{CONTENT_TYPE, HeaderName},
};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use watchpost_config::{Located, Name, Origin, Route, with_route_keys};
use watchpost_event::{Change, digest};
use watchpost_expression::{Expression, Scope};
use watchpost_runtime::entries::{Permission, SecretSource};

use super::{Action, Destination, Header, Hook, Sends, Url, defaults};
use crate::{
    answer::EXPECT,
    channel::Choice,
    format::Format,
    template::{Body, Template},
    variables::IF,
};

/// Headers that a hook can't set, because they control how a request is framed or where it goes.
const RESERVED_HEADERS: [&str; 4] = ["connection", "content-length", "host", "transfer-encoding"];

with_route_keys! {
    /// A route, and the request to make of its events.
    #[schemars(rename = "Hook")]
    pub(crate) struct WrittenHook {
        /// A CEL condition on `object`, `previous` and `event`. Where it is false, the event is skipped.
        #[serde(rename = "if", default, deserialize_with = "test")]
        #[schemars(with = "Option<String>")]
        test: Option<Expression>,
        /// The channel to send `text` to: its name, or a template that gives one.
        #[schemars(with = "Option<String>")]
        to: Option<Located<Template>>,
        /// The channel for messages whose `to` fails, or names no channel.
        fallback: Option<Located<Name>>,
        /// The message for the channel.
        #[schemars(with = "Option<String>")]
        text: Option<Template>,
        /// Where to send, for a hook with no `to`.
        url: Option<Url>,
        /// POST, unless given.
        method: Option<Verb>,
        /// By name.
        #[serde(default)]
        headers: BTreeMap<String, Header>,
        /// What is sent: as JSON, unless a `Content-Type` header says otherwise. With neither this nor `slack`, the event is sent.
        #[schemars(with = "Option<serde_json::Value>")]
        body: Option<Body>,
        /// A chat message.
        #[schemars(with = "Option<String>")]
        slack: Option<Template>,
        /// What templates see as `secrets.NAME`.
        #[serde(default)]
        secrets: BTreeMap<String, SecretSource>,
        /// A CEL condition on `response.status` and `response.body`, which says what counts as success.
        #[serde(default, deserialize_with = "expect")]
        #[schemars(with = "Option<String>")]
        expect: Option<Expression>,
        /// Further kinds that `workloadObject` and `involvedObject` may be.
        #[serde(default)]
        permissions: Vec<Permission>,
        /// What differs for deletions.
        on_deleted: Option<OnDeleted>,
    }
}

/// What differs for deletions.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct OnDeleted {
    url: Option<Url>,
    method: Option<Verb>,
    #[schemars(with = "Option<serde_json::Value>")]
    body: Option<Body>,
    #[schemars(with = "Option<String>")]
    slack: Option<Template>,
    #[schemars(with = "Option<String>")]
    text: Option<Template>,
}

/// An HTTP method.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum Verb {
    Post,
    Put,
    Patch,
    Delete,
    Get,
}

fn test<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Expression>, D::Error> {
    expression(from, IF)
}

fn expect<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Expression>, D::Error> {
    expression(from, EXPECT)
}

fn expression<'de, D: Deserializer<'de>>(from: D, scope: Scope) -> Result<Option<Expression>, D::Error> {
    let source = Option::<String>::deserialize(from)?;
    source.map(|source| Expression::compile(&source, scope)).transpose().map_err(de::Error::custom)
}

impl TryFrom<WrittenHook> for Hook {
    type Error = String;

    fn try_from(written: WrittenHook) -> Result<Self, String> {
        Self::assemble(written).map_err(|problem| format!("in this hook, {problem}"))
    }
}

impl Hook {
    fn assemble(mut written: WrittenHook) -> Result<Self, String> {
        let mentions_deletions = written.on_deleted.is_some() || written.events.is_some();
        let has_on_deleted = written.on_deleted.is_some();
        let [usual, on_deleted] = match written.to.take() {
            Some(to) => written.take_messages(&to)?,
            None => written.take_requests()?,
        };

        let mut route = Route::new("webhook", "", "", &[]);
        if matches!(usual.content, Sends::Chat(_)) {
            route.target.is_chat = true;
            route.order_by = defaults::order_of_messages(&usual.destination);
            // With nothing to narrow the selection, every existing object would cause a message.
            route.changes_only = written.when.is_none() && written.selected_for.is_none() && written.at.is_none();
        }
        let mut route = written.complete(route);
        route.check()?;
        if has_on_deleted && !route.events.contains(&Change::Deleted) {
            return Err("`onDeleted` would never be used; add `deleted` to `events`, or remove `onDeleted`".into());
        }
        route.target.has_own_condition = written.test.is_some();
        // The hash leaves out headers and secrets, so that changing a token does not resend every object.
        let test_source = written.test.as_ref().map_or("", Expression::source);
        route.origin = Origin::Entry { action: digest([test_source, &usual.spelled(), &on_deleted.spelled()]) };

        let headers = written.headers.into_iter().map(|(name, value)| Ok((header_name(&name)?, value)));
        let headers: Vec<_> = headers.collect::<Result<_, String>>()?;
        let mut hook = Self {
            route,
            test: written.test,
            format: format_of(&headers),
            headers,
            secrets: written.secrets,
            expect: written.expect,
            channels: Arc::default(),
            rules: Vec::new(),
            references: None,
            usual,
            on_deleted,
            deletes_from_last_state: false,
            asks_for_previous: written.previous,
        };
        hook.check_variables()?;
        hook.check_bodies()?;
        hook.rules = hook.rules_for_related(&written.permissions)?;
        if !mentions_deletions {
            hook.drop_unexpected_deletions();
        }
        hook.read_references_if_needed();
        hook.keep_last_state_if_needed()?;
        hook.carry_what_is_read();
        Ok(hook)
    }
}

impl WrittenHook {
    /// The usual action of a hook with `to`, and its action for deletions.
    fn take_messages(&mut self, to: &Located<Template>) -> Result<[Action; 2], String> {
        let OnDeleted { url, method, body, slack, text: last_text } = self.on_deleted.take().unwrap_or_default();
        let keys_of_requests = [
            ("url", self.url.is_some() || url.is_some()),
            ("method", self.method.or(method).is_some()),
            ("headers", !self.headers.is_empty()),
            ("body", self.body.is_some() || body.is_some()),
            ("slack", self.slack.is_some() || slack.is_some()),
        ];
        if let Some((key, _)) = keys_of_requests.iter().find(|(_, is_given)| *is_given) {
            return Err(format!("`to` sends `text` to a channel, so there can be no `{key}`"));
        }
        let text = self.text.take().ok_or("`to` needs `text`, the message to send")?;
        let destination = Destination::Channel(Choice::new(to, self.fallback.take())?);
        let action =
            |text| Action { destination: destination.clone(), method: Method::POST, content: Sends::Chat(text) };
        Ok([action(text.clone()), action(last_text.unwrap_or(text))])
    }

    /// The usual action of a hook with `url`, and its action for deletions.
    fn take_requests(&mut self) -> Result<[Action; 2], String> {
        let changes = self.on_deleted.take().unwrap_or_default();
        if self.text.is_some() || changes.text.is_some() || self.fallback.is_some() {
            return Err("`text` and `fallback` need `to`, the channel to send to".into());
        }
        let url = self.url.take().ok_or("say where to send: give `to` and `text`, or `url`")?;
        let method = self.method.unwrap_or(Verb::Post);
        let content = content(self.body.take(), self.slack.take())?;
        let method_on_deleted = changes.method.unwrap_or(method);
        let content_on_deleted = match self::content(changes.body, changes.slack)? {
            None if !matches!(method_on_deleted, Verb::Delete | Verb::Get) => content.clone(),
            given => given,
        };
        let on_deleted = Action::new(changes.url.unwrap_or(url.clone()), method_on_deleted, content_on_deleted)?;
        Ok([Action::new(url, method, content)?, on_deleted])
    }
}

/// Only a `Content-Type` that is written out counts, so that no object can change how a body is read.
fn format_of(headers: &[(HeaderName, Header)]) -> Format {
    let content_type = headers.iter().find(|(name, _)| name == CONTENT_TYPE).and_then(|(_, value)| value.text());
    let written = content_type.filter(|template| template.expressions().next().is_none());
    written.map_or(Format::Json, |template| Format::of(template.source()))
}

fn content(body: Option<Body>, slack: Option<Template>) -> Result<Option<Sends>, String> {
    match (body, slack) {
        (Some(_), Some(_)) => Err("give `body` or `slack`, not both".into()),
        (Some(body), None) => Ok(Some(Sends::Body(body))),
        (None, slack) => Ok(slack.map(Sends::Chat)),
    }
}

fn header_name(name: &str) -> Result<HeaderName, String> {
    let name = HeaderName::try_from(name).map_err(|_| format!("`{name}` can't be a header's name"))?;
    if RESERVED_HEADERS.contains(&name.as_str()) {
        return Err(format!("the header `{name}` can't be set"));
    }
    Ok(name)
}

impl Action {
    fn new(url: Url, verb: Verb, content: Option<Sends>) -> Result<Self, String> {
        let content = match (verb, content) {
            (Verb::Get, Some(_)) => return Err("a GET has no `body` or `slack`".into()),
            (_, Some(content)) => content,
            (Verb::Delete | Verb::Get, None) => Sends::Nothing,
            (_, None) => Sends::Event,
        };
        let method = match verb {
            Verb::Post => Method::POST,
            Verb::Put => Method::PUT,
            Verb::Patch => Method::PATCH,
            Verb::Delete => Method::DELETE,
            Verb::Get => Method::GET,
        };
        Ok(Self { destination: Destination::Url(url), method, content })
    }
}
