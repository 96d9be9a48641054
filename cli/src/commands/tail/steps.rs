//! `tail --steps`: writes what happens in a cluster as a test.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use watchpost_config::{FieldSelector, LabelSelector, Route};
use watchpost_event::{Cause, Change, Event, FieldPath, Verbatim, digest};
use watchpost_runtime::program::stop_on_signal;

use crate::{
    output::{say, while_read},
    survey::{Survey, Tap},
};

const ENDING: &str =
    "      # End with what should have been sent, as in:\n      # - expect: [{route: NAME, contains: TEXT}]";

pub async fn record(survey: &Survey<'_>, routes: &[Route], fields: &[FieldPath], once: bool) -> anyhow::Result<()> {
    // A test needs each state of each object, whatever the route's conditions make of it.
    let unconditional = |route: &Route| {
        let mut plain = Route::new("tail", "", "", &[]);
        plain.name = route.name.clone();
        plain.watch = route.watch.clone();
        plain.fields = fields.iter().cloned().collect();
        plain
    };
    let routes: Vec<_> = routes.iter().map(unconditional).collect();
    let stop = stop_on_signal()?;
    let present = survey.events(&routes).await?;
    let now = || survey.connection.by_server_clock(Timestamp::now());
    let (mut recorder, beginning) = Recorder::begin(&present, now());
    say(beginning)?;

    if !once {
        let (sender, mut events) = mpsc::unbounded_channel();
        let forwarder =
            survey.forwarder(&routes, Box::new(Tap(move |event: &Event| drop(sender.send(event.clone())))), false)?;
        // The forwarder holds the sender, so the events end when it is dropped.
        let watching = async move { while_read(forwarder.run(&stop)).await };
        let writing = async {
            while let Some(event) = events.recv().await {
                let event = with_new_state(survey, &routes, event).await?;
                recorder.steps_for(&event).iter().try_for_each(say)?;
            }
            Ok(())
        };
        tokio::try_join!(watching, writing)?;
    }
    recorder.wait_until(now()).iter().try_for_each(say)?;
    say(ENDING)
}

/// The API server reports an object that leaves a selector as deleted. A test needs the state that made it leave.
async fn with_new_state(survey: &Survey<'_>, routes: &[Route], event: Event) -> anyhow::Result<Event> {
    let its_route = routes.iter().find(|route| **route.name == event.route);
    let Some(mut route) = its_route.filter(|_| event.cause == Some(Cause::Unselected)).cloned() else {
        return Ok(event);
    };
    route.watch.label_selector = LabelSelector::default();
    route.watch.field_selector = FieldSelector::default().and_named(&event.object.name);
    let namespaces = event.object.namespace.iter().map(|namespace| namespace.parse());
    route.watch.namespaces = namespaces.collect::<Result<_, _>>().map_err(anyhow::Error::msg)?;
    let mut found = survey.events(&[route]).await?.into_iter().find(|found| found.object.uid == event.object.uid);
    if let Some(found) = &mut found {
        found.time = event.time;
    }
    Ok(found.unwrap_or(event))
}

struct Recorder {
    /// The time that the steps so far have reached.
    now: Timestamp,
    /// By uid.
    written: BTreeMap<String, Written>,
}

/// An object as it was last written down.
#[derive(Default)]
struct Written {
    /// Several routes may report one change, and they all give it this version.
    version: String,
    /// A hash of the object.
    state: String,
    /// How many changes have shown in no field. Only a Secret has such changes, since its values are blank.
    hidden_changes: usize,
}

impl Recorder {
    /// Also gives the test's first lines, with the objects that exist now.
    fn begin(present: &[Event], now: Timestamp) -> (Self, String) {
        let mut recorder = Self { now, written: BTreeMap::new() };
        let mut lines = vec!["tests:".into(), "  - name: a recording".into(), format!("    start: \"{now:.3}\"")];
        if !present.is_empty() {
            lines.push("    given:".into());
        }
        lines.extend(present.iter().filter_map(|event| Some(format!("      - {}", recorder.manifest(event)?))));
        lines.push("    steps:".into());
        (recorder, lines.join("\n"))
    }

    /// `None` if this state of the object has been written down already.
    fn manifest(&mut self, event: &Event) -> Option<String> {
        let written = self.written.entry(event.object.uid.clone()).or_default();
        if written.version == event.object.resource_version {
            return None;
        }
        let Verbatim(mut object) = event.decode().ok()?;
        object["metadata"].as_object_mut()?.remove("resourceVersion");
        let state = digest([object.to_string()]);
        let hidden_changes = written.hidden_changes + usize::from(state == written.state);
        *written = Written { version: event.object.resource_version.clone(), state, hidden_changes };

        let is_secret = event.object.api_version == "v1" && event.object.kind == "Secret";
        if let Some(Value::Object(values)) = object.get_mut("data").filter(|_| is_secret) {
            let stand_in = STANDARD.encode(format!("hidden-{hidden_changes}"));
            values.values_mut().for_each(|value| *value = stand_in.as_str().into());
        }
        Some(as_yaml(&object))
    }

    fn steps_for(&mut self, event: &Event) -> Vec<String> {
        let object = &event.object;
        let step = if event.change == Change::Deleted {
            let address = json!({"kind": object.kind, "namespace": object.namespace, "name": object.name});
            self.written.remove(&object.uid).map(|_| format!("      - delete: {}", as_yaml(&address)))
        } else {
            self.manifest(event).map(|manifest| format!("      - put: {manifest}"))
        };
        let Some(step) = step else { return Vec::new() };
        self.wait_until(event.time.unwrap_or(self.now)).into_iter().chain([step]).collect()
    }

    fn wait_until(&mut self, time: Timestamp) -> Option<String> {
        let millis = time.as_millisecond() - self.now.as_millisecond();
        self.now = self.now.max(time);
        (millis > 0).then(|| format!("      - wait: {millis}ms"))
    }
}

/// One line of JSON, which is YAML too once its control characters are escaped.
fn as_yaml(object: &Value) -> String {
    let escape = |character: char| match character {
        _ if character.is_control() => format!("\\u{:04x}", u32::from(character)),
        _ => character.into(),
    };
    object.to_string().chars().map(escape).collect()
}
