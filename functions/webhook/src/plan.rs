//! Builds the request for a hook and an event, or decides to skip the event.

use reqwest::header::{HeaderName, HeaderValue};
use serde_json::{Value, json};
use watchpost_config::TextOr;
use watchpost_event::{Cause, Change, Event, PREVIOUS, Verbatim};
use watchpost_expression::{Expression, OBJECT};
use watchpost_runtime::{Failure, entries::SecretSource};

use crate::{
    address,
    hook::{Header, Hook, Sends, Url, tells_events_apart},
    no_change::is_no_news,
    request::Request,
    secrets::{HIDDEN, Secrets},
    shown,
    template::{EVENT, SECRETS, as_text},
};

pub(crate) enum Plan {
    Send(Request),
    Skip(&'static str),
}

/// Why there is no request.
enum Stop {
    Skip(&'static str),
    /// The event fails but is not rejected, so that it can be delivered once the template is fixed.
    Fail(String),
}

/// What expressions see of one event.
struct Inputs<'a> {
    object: &'a Value,
    previous: Option<&'a Value>,
    attributes: Value,
    named_secrets: Value,
    secrets: &'a Secrets,
}

pub(crate) fn plan(hook: &Hook, event: &Event, secrets: &Secrets) -> Result<Plan, Failure> {
    // A deletion may have been queued before the hook was edited to stop taking deletions.
    if event.change == Change::Deleted && !hook.route.events.contains(&Change::Deleted) {
        return Ok(Plan::Skip("the hook takes no deletions"));
    }
    let Verbatim(mut object) = event.decode()?;
    // Unless the route keeps `previous`, a field with that name belongs to the object itself.
    let previous = object.as_object_mut().filter(|_| hook.route.previous).and_then(|object| object.remove(PREVIOUS));
    if is_no_news(hook, event, &object, previous.as_ref()) {
        return Ok(Plan::Skip("nothing has changed"));
    }
    let wants_last_state = event.change == Change::Deleted && hook.deletes_from_last_state;
    if wants_last_state && let Some(last_state @ Value::Object(_)) = &previous {
        object = last_state.clone();
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.insert("resourceVersion".into(), event.object.resource_version.as_str().into());
        }
    }

    let inputs = Inputs::new(hook, event, &object, previous.as_ref(), secrets);
    match check_whole(hook, event).and_then(|()| inputs.test(hook, event)).and_then(|()| inputs.request(hook, event)) {
        Ok(request) => Ok(Plan::Send(request)),
        // No edit of the hook can recover the state, so a retry can't help. This is the only rejection in a plan.
        Err(_) if wants_last_state && previous.is_none() => Err(Failure::reject(
            "the deletion needs the object's last state, which was not kept; if the target has the object, remove it by hand",
        )),
        Err(Stop::Skip(reason)) => Ok(Plan::Skip(reason)),
        Err(Stop::Fail(reason)) => Err(Failure::of_message(reason)),
    }
}

/// Stops a truncated event if the hook reads its missing fields. A request without them could erase the target's data.
fn check_whole(hook: &Hook, event: &Event) -> Result<(), Stop> {
    if !event.truncated || !hook.expressions_for(event.change).any(Expression::reads_beyond_identity) {
        return Ok(());
    }
    if event.gone {
        return Err(Stop::Skip("the object went before its fields could be read"));
    }
    Err(Stop::Fail("the event came without its fields, which are too large or can't be read; choose fewer".into()))
}

impl<'a> Inputs<'a> {
    fn new(hook: &Hook, event: &Event, object: &'a Value, previous: Option<&'a Value>, secrets: &'a Secrets) -> Self {
        let attributes = json!({
            "type": event.change.as_str(),
            "cause": event.cause.map_or("", Cause::as_str),
            "cluster": event.cluster,
            "id": event.id,
            "time": event.time.map(|time| time.to_string()).unwrap_or_default(),
        });
        let named = hook.secrets.iter().map(|(name, source)| (name.clone(), secrets.get(source).unwrap_or(HIDDEN)));
        Self { object, previous, attributes, named_secrets: named.collect(), secrets }
    }

    fn variables(&self) -> [(&str, &Value); 4] {
        let previous = self.previous.unwrap_or(&Value::Null);
        [(OBJECT, self.object), (PREVIOUS, previous), (EVENT, &self.attributes), (SECRETS, &self.named_secrets)]
    }

    fn test(&self, hook: &Hook, event: &Event) -> Result<(), Stop> {
        let Some(test) = &hook.test else { return Ok(()) };
        // The object passed `if` when it was delivered, so it must be deleted even if `if` has been edited since.
        if event.delivered && !tells_events_apart(test) {
            return Ok(());
        }
        match test.holds(&self.variables()) {
            Ok(true) => Ok(()),
            Ok(false) => Err(Stop::Skip("its `if` is false")),
            Err(reason) => Err(self.stop_at(test, &reason)),
        }
    }

    fn request(&self, hook: &Hook, event: &Event) -> Result<Request, Stop> {
        let action = hook.action(event.change);
        let url = self.url(hook, &action.url)?;
        let headers = hook.headers.iter().map(|(name, value)| Ok((name.clone(), self.header(hook, name, value)?)));
        let body = match &action.content {
            Sends::Nothing => None,
            Sends::Event => event_as_body(hook, event),
            Sends::Json(body) => Some(body.fill(&|expression| self.value(expression))?),
            Sends::Chat(message) => {
                let text = message.fill(|_, expression| self.text(expression).map(|text| escape_for_chat(&text)))?;
                Some(json!({"text": text}))
            }
        };
        Ok(Request {
            method: action.method.clone(),
            url,
            is_url_secret: action.url.map().is_some(),
            headers: headers.collect::<Result<_, Stop>>()?,
            body,
            is_event: matches!(action.content, Sends::Event),
            is_body_secret: hook.route.reveal_secrets,
        })
    }

    fn is_only_shown(&self) -> bool {
        matches!(self.secrets, Secrets::Hidden)
    }

    fn url(&self, hook: &Hook, url: &Url) -> Result<String, Stop> {
        let written = match url {
            TextOr::Map(source) => return Ok(self.secret(source)),
            TextOr::Text(address) => address.template(),
        };
        let shown = self.is_only_shown().then(|| shown::url(written, hook.is_chat()));
        let hides_values = self.is_only_shown() && hook.route.reveal_secrets;
        shown.as_ref().unwrap_or(written).fill(|so_far, expression| {
            let value = address::encode(so_far, &self.text(expression)?);
            let value = value.map_err(|reason| failure_of(expression, reason))?;
            Ok(if hides_values { HIDDEN.into() } else { value })
        })
    }

    fn header(&self, hook: &Hook, name: &HeaderName, value: &Header) -> Result<String, Stop> {
        match value {
            TextOr::Map(source) => Ok(self.secret(source)),
            TextOr::Text(template) => {
                let text = template.fill(|_, expression| self.text(expression))?;
                if HeaderValue::try_from(text.trim()).is_err() {
                    return Err(Stop::Fail(format!(
                        "the header {name} would hold a line break or a control character"
                    )));
                }
                let may_be_secret = hook.route.reveal_secrets || !shown::is_header_shown(name, template);
                Ok(if self.is_only_shown() && may_be_secret { HIDDEN } else { text.trim() }.into())
            }
        }
    }

    /// Returns a secret's value or, when secrets are hidden, a description of where it is kept.
    fn secret(&self, source: &SecretSource) -> String {
        self.secrets.get(source).map_or_else(|| source.to_string(), Into::into)
    }

    fn text(&self, expression: &Expression) -> Result<String, Stop> {
        self.value(expression).map(as_text)
    }

    fn value(&self, expression: &Expression) -> Result<Value, Stop> {
        expression.value(&self.variables()).map_err(|reason| self.stop_at(expression, &reason))
    }

    fn stop_at(&self, failed: &Expression, reason: &str) -> Stop {
        if self.previous.is_none() && !failed.fields_of(PREVIOUS).is_empty() {
            return Stop::Skip("it has no previous state");
        }
        failure_of(failed, reason)
    }
}

/// The event as a request body. It includes `previous` only if the configuration asks for that.
fn event_as_body(hook: &Hook, event: &Event) -> Option<Value> {
    let Verbatim(mut body) = serde_json::from_str(&event.to_json()).ok()?;
    if hook.route.previous
        && !hook.asks_for_previous
        && let Some(Value::Object(data)) = body.get_mut("data")
    {
        data.remove(PREVIOUS);
    }
    Some(body)
}

fn failure_of(expression: &Expression, reason: &str) -> Stop {
    Stop::Fail(format!("`{}` failed: {reason}", expression.source()))
}

/// Escapes Slack's three control characters, so that an inserted value can't create a mention or a link.
fn escape_for_chat(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
