//! A hook as it is written in the configuration, and the checks that turn it into a [`Hook`].

use std::collections::BTreeMap;

use reqwest::{Method, header::HeaderName};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use watchpost_config::{OrderBy, Origin, Route, with_route_keys};
use watchpost_event::{Cause, Change, PREVIOUS, Step, digest};
use watchpost_expression::{Expression, OBJECT, Scope};
use watchpost_runtime::entries::SecretSource;

use super::{Action, Header, Hook, Sends, Url};
use crate::{
    body::Body,
    template::{EVENT, EVENT_KEYS, SECRETS, Template},
};

const IF: Scope = Scope { subject: "`if`", variables: &[OBJECT, PREVIOUS, EVENT], is_test: true };
/// Headers that a hook can't set, because they control how a request is framed or where it goes.
const RESERVED_HEADERS: [&str; 4] = ["connection", "content-length", "host", "transfer-encoding"];

with_route_keys! {
    /// A route, and the request to make of its events.
    #[schemars(rename = "Hook")]
    pub(crate) struct WrittenHook {
        /// A CEL condition on `object`, `previous` and `event`. Where it is false, the event is skipped.
        #[serde(rename = "if")]
        #[schemars(with = "Option<String>")]
        test: Option<Test>,
        /// Where to send.
        url: Url,
        /// POST, unless given.
        method: Option<Verb>,
        /// By name.
        #[serde(default)]
        headers: BTreeMap<String, Header>,
        /// A structure that is sent as JSON. With neither this nor `slack`, the event is sent.
        #[schemars(with = "Option<serde_json::Value>")]
        body: Option<Body>,
        /// A chat message.
        #[schemars(with = "Option<String>")]
        slack: Option<Template>,
        /// What templates see as `secrets.NAME`.
        #[serde(default)]
        secrets: BTreeMap<String, SecretSource>,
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

struct Test(Expression);

impl<'de> Deserialize<'de> for Test {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Expression::compile(&String::deserialize(from)?, IF).map(Self).map_err(de::Error::custom)
    }
}

impl TryFrom<WrittenHook> for Hook {
    type Error = String;

    fn try_from(written: WrittenHook) -> Result<Self, String> {
        Self::assemble(written).map_err(|problem| format!("in this hook, {problem}"))
    }
}

impl Hook {
    fn assemble(written: WrittenHook) -> Result<Self, String> {
        let mut route = Route::new("webhook", "", "", &[]);
        // A chat accepts about one message a second, so its events are sent one at a time. A burst then waits in the
        // queue, instead of being received repeatedly and using up its delivery attempts.
        if written.slack.is_some() {
            route.order_by = OrderBy::Cluster;
            route.target.is_chat = true;
            // Without `when` or `for`, every existing object would cause a message, so default to `changesOnly`.
            route.changes_only = written.when.is_none() && written.selected_for.is_none();
        }
        let mut route = written.complete(route);
        route.check()?;

        let mentions_deletions = written.on_deleted.is_some() || written.events.is_some();
        if written.on_deleted.is_some() && !route.events.contains(&Change::Deleted) {
            return Err("`onDeleted` would never be used; add `deleted` to `events`, or remove `onDeleted`".into());
        }
        let changes = written.on_deleted.unwrap_or_default();
        let method = written.method.unwrap_or(Verb::Post);
        let content = content(written.body, written.slack)?;
        let method_on_deleted = changes.method.unwrap_or(method);
        let content_on_deleted = match self::content(changes.body, changes.slack)? {
            None if !matches!(method_on_deleted, Verb::Delete | Verb::Get) => content.clone(),
            given => given,
        };
        let on_deleted =
            Action::new(changes.url.unwrap_or(written.url.clone()), method_on_deleted, content_on_deleted)?;
        let usual = Action::new(written.url, method, content)?;

        let test = written.test.map(|Test(test)| test);
        route.target.has_own_condition = test.is_some();
        // The hash leaves out headers and secrets, so that changing a token does not resend every object.
        let test_source = test.as_ref().map_or("", Expression::source);
        route.origin = Origin::Entry { action: digest([test_source, &usual.spelled(), &on_deleted.spelled()]) };

        let headers = written.headers.into_iter().map(|(name, value)| Ok((header_name(&name)?, value)));
        let headers = headers.collect::<Result<_, String>>()?;
        let mut hook = Self {
            route,
            test,
            headers,
            secrets: written.secrets,
            usual,
            on_deleted,
            deletes_from_last_state: false,
            asks_for_previous: written.previous,
        };
        hook.expressions().try_for_each(|expression| hook.check_variables(expression))?;
        if !mentions_deletions {
            hook.drop_unexpected_deletions();
        }
        hook.keep_last_state_if_needed()?;
        hook.carry_what_is_read();
        Ok(hook)
    }

    /// Checks an expression's use of `previous`, `event` and `secrets`, which partly depends on the rest of the hook.
    fn check_variables(&self, expression: &Expression) -> Result<(), String> {
        let keys_of = |variable| {
            let first_key = |steps: &[Step]| if let [Step::Key(key), ..] = steps { Some(key.clone()) } else { None };
            expression.fields_of(variable).into_iter().filter_map(move |field| first_key(field.steps()))
        };
        if !self.route.previous && !expression.fields_of(PREVIOUS).is_empty() {
            return Err(format!("`{}` reads `previous`, which needs `previous: true`", expression.source()));
        }
        if let Some(key) = keys_of(EVENT).find(|key| !EVENT_KEYS.contains(&key.as_str())) {
            return Err(format!("there is no `event.{key}`; it has {}", EVENT_KEYS.join(", ")));
        }
        let types = [Change::Added, Change::Changed, Change::Deleted, Change::Resynced].map(Change::as_str);
        let causes: Vec<_> = Cause::ALL.map(Cause::as_str).into_iter().chain([""]).collect();
        for (key, known) in [("type", &types[..]), ("cause", &causes)] {
            if let Some(text) = expression.texts_compared_with(EVENT, key).find(|text| !known.contains(text)) {
                return Err(format!(
                    "`event.{key}` is never {text:?}; it is one of {}",
                    known.join(", ").trim_end_matches(", ")
                ));
            }
        }
        if let Some(key) = keys_of(SECRETS).find(|key| !self.secrets.contains_key(key)) {
            return Err(format!("there is no `secrets.{key}`; add it under `secrets`, as in {key}: {{env: NAME}}"));
        }
        Ok(())
    }
}

fn content(body: Option<Body>, slack: Option<Template>) -> Result<Option<Sends>, String> {
    match (body, slack) {
        (Some(_), Some(_)) => Err("give `body` or `slack`, not both".into()),
        (Some(body), None) => Ok(Some(Sends::Json(body))),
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
        Ok(Self { url, method, content })
    }
}
