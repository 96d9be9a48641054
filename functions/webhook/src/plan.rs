//! Builds the request for a hook and an event, or decides to skip the event.

use reqwest::header::{HeaderName, HeaderValue};
use serde_json::{Value, json};
use watchpost_config::TextOr;
use watchpost_event::{Change, Event, GROUP, PREVIOUS, Verbatim};
use watchpost_expression::{Expression, OBJECT};
use watchpost_runtime::{Failure, entries::SecretSource};

use crate::{
    address, channel,
    chat::{Piece, Service},
    format::Format,
    hook::{Action, Destination, Header, Hook, Sends, Url, tells_events_apart},
    no_change::is_no_news,
    open_alerts::Fate,
    request::Request,
    secrets::{HIDDEN, Secrets},
    shown,
    template::{Body, Part, Template, as_text},
    variables::{LOGS, RELATED, SECRETS, Variables},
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

/// What a request is filled in from.
struct Inputs<'a> {
    variables: &'a Variables,
    named_secrets: Value,
    secrets: &'a Secrets,
}

/// Why the event needs no request, whatever the related objects say.
pub(crate) fn reason_to_skip(hook: &Hook, event: &Event, variables: &Variables) -> Option<&'static str> {
    // A deletion may have been queued before the hook was edited to stop taking deletions.
    if event.change == Change::Deleted && !hook.route.events.contains(&Change::Deleted) {
        return Some("the hook takes no deletions");
    }
    let previous = Some(variables.get(PREVIOUS)).filter(|previous| !previous.is_null());
    is_no_news(hook, event, variables.get(OBJECT), previous).then_some("nothing has changed")
}

pub(crate) fn plan(hook: &Hook, event: &Event, variables: &Variables, secrets: &Secrets) -> Result<Plan, Failure> {
    let named = hook.secrets.iter().map(|(name, source)| (name.clone(), secrets.get(source).unwrap_or(HIDDEN)));
    let inputs = Inputs { variables, named_secrets: named.collect(), secrets };
    let wants_last_state = event.change == Change::Deleted && hook.deletes_from_last_state;
    match check_whole(hook, event).and_then(|()| inputs.test(hook, event)).and_then(|()| inputs.request(hook, event)) {
        Ok(request) => Ok(Plan::Send(request)),
        // No edit of the hook can recover the state, so a retry can't help. This is the only rejection in a plan.
        Err(_) if wants_last_state && variables.get(PREVIOUS).is_null() => Err(Failure::reject(
            "the deletion needs the object's last state, which was not kept; if the target has the object, remove it by hand",
        )),
        Err(Stop::Skip(reason)) => Ok(Plan::Skip(reason)),
        Err(Stop::Fail(reason)) => Err(Failure::of_message(reason)),
    }
}

/// Stops a truncated event if the hook reads its missing fields. A request without them could erase the target's data.
fn check_whole(hook: &Hook, event: &Event) -> Result<(), Stop> {
    let needs_fields = |expression: &Expression| expression.reads_beyond_identity() || expression.uses(GROUP);
    if !event.truncated || !hook.expressions_for(event.change).any(needs_fields) {
        return Ok(());
    }
    if event.gone {
        return Err(Stop::Skip("the object went before its fields could be read"));
    }
    Err(Stop::Fail("the event came without its fields, which are too large or can't be read; choose fewer".into()))
}

impl Inputs<'_> {
    fn variables(&self) -> Vec<(&str, &Value)> {
        [self.variables.all(), vec![(SECRETS, &self.named_secrets)]].concat()
    }

    fn test(&self, hook: &Hook, event: &Event) -> Result<(), Stop> {
        let Some(test) = &hook.test else { return Ok(()) };
        if event.change == Change::Deleted && !tells_events_apart(test) {
            let is_gone = |variable: &&str| test.uses(variable) && self.variables.get(variable).is_null();
            match self.variables.alert {
                Some(Fate::Skipped) => return Err(Stop::Skip("its `if` was false when the object was selected")),
                Some(Fate::Sent { .. }) => return Ok(()),
                // The object passed `if` when it was delivered, so it must be deleted even if `if` has been edited since.
                None if event.delivered => return Ok(()),
                // `if` can't be judged now, and a needless all-clear is better than an alert that stays open.
                None if RELATED.iter().any(is_gone) => return Ok(()),
                None => {}
            }
        }
        match test.holds(&self.variables()) {
            Ok(true) => Ok(()),
            Ok(false) => Err(Stop::Skip("its `if` is false")),
            Err(reason) => Err(self.stop_at(test, &reason)),
        }
    }

    fn request(&self, hook: &Hook, event: &Event) -> Result<Request, Stop> {
        let action = hook.action(event.change);
        let request = match (&action.destination, &action.content) {
            (Destination::Channel(choice), Sends::Chat(text)) => {
                let name = choice.pick(&hook.channels, self.variables);
                let channel = channel::find(&hook.channels, name).map_err(Stop::Fail)?;
                Request::to_channel(channel.service, self.secret(&channel.url), self.pieces(text)?)
            }
            (Destination::Channel(_), _) => unreachable!("a hook with `to` has `text`"),
            (Destination::Url(url), _) => self.request_to(url, action, hook, event)?,
        };
        let holds_logs = hook.uses(event.change, LOGS) && !self.is_only_shown();
        Ok(Request { is_body_secret: hook.route.reveal_secrets || holds_logs, ..request })
    }

    fn request_to(&self, url: &Url, action: &Action, hook: &Hook, event: &Event) -> Result<Request, Stop> {
        let filled_url = self.url(hook, url)?;
        let headers = hook.headers.iter().map(|(name, value)| Ok((name.clone(), self.header(hook, name, value)?)));
        let pieces = if let Sends::Chat(text) = &action.content { self.pieces(text)? } else { Vec::new() };
        let (body, format) = match &action.content {
            Sends::Nothing => (None, Format::Json),
            Sends::Event => (event_as_body(hook, event), Format::Json),
            Sends::Body(body) => (Some(self.body(body, hook.format)?), hook.format),
            Sends::Chat(_) => (Some(json!({"text": Service::Slack.markup(&pieces)})), hook.format),
        };
        Ok(Request {
            method: action.method.clone(),
            url: filled_url,
            is_url_secret: url.map().is_some(),
            service: None,
            headers: headers.collect::<Result<_, Stop>>()?,
            body,
            pieces,
            format,
            is_event: matches!(action.content, Sends::Event),
            is_body_secret: false,
        })
    }

    fn body(&self, body: &Body, format: Format) -> Result<Value, Stop> {
        match body {
            Body::Text(template) if format != Format::Json => {
                template.fill(|_, expression| self.text(expression).map(|text| format.escaped(text))).map(Value::String)
            }
            _ => body.fill(&|expression| self.value(expression)),
        }
    }

    fn pieces(&self, text: &Template) -> Result<Vec<Piece>, Stop> {
        let piece = |part: &Part| match part {
            Part::Text(written) => Ok(Piece::Written(written.clone())),
            Part::Value(expression) if expression.uses(LOGS) => self.text(expression).map(Piece::Log),
            Part::Value(expression) => self.text(expression).map(Piece::Value),
        };
        text.parts.iter().map(piece).collect()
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
        if self.variables.get(PREVIOUS).is_null() && failed.uses(PREVIOUS) {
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
