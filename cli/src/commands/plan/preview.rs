//! Shows what a route that is silent at first would do, as if the present objects had just appeared or changed.

use serde::Serialize;
use watchpost_config::Route;
use watchpost_event::{Change, Event};
use watchpost_runtime::{Outcome, Runner, Status};

use crate::{
    output::{BOLD, RED, count, difference, paint, plain},
    survey::{Survey, is_silent_at_first},
};

/// How many of a route's objects are tried, and for a hook or a script how many of those are shown.
const TRIED: usize = 500;
const SHOWN: usize = 3;

#[derive(Serialize)]
pub struct Preview {
    route: String,
    /// How many objects or groups the route selects now.
    selected: usize,
    examples: Vec<Example>,
}

#[derive(Serialize)]
struct Example {
    object: String,
    #[serde(flatten)]
    outcome: Outcome,
}

/// A preview for each of the routes that is silent at first.
pub async fn of(routes: Vec<Route>, survey: &Survey<'_>, runner: &Runner) -> anyhow::Result<Vec<Preview>> {
    let mut previews = Vec::new();
    for route in routes.into_iter().filter(is_silent_at_first) {
        let speaking = Route { changes_only: false, events: [Change::Added].into_iter().collect(), ..route.clone() };
        let events = survey.events(&[speaking]).await?;
        let mut examples = Vec::new();
        for event in events.iter().take(TRIED) {
            // One at a time, since a failure holds back the later events of its object.
            let mut outcomes = Vec::new();
            for attempt in made_up(&route, event) {
                outcomes.extend(survey.outcomes(&route.name, runner, &[attempt]).await);
            }
            let best = outcomes
                .into_iter()
                .min_by_key(|outcome| (outcome.status != Status::Changed, outcome.is_acknowledged()));
            let telling = best.filter(|outcome| ![Status::Skipped, Status::Unchanged].contains(&outcome.status));
            examples.extend(telling.map(|outcome| Example { object: event.object.to_string(), outcome }));
            if examples.len() == SHOWN && route.origin.is_written_by_user() {
                break;
            }
        }
        previews.push(Preview { route: route.name.to_string(), selected: events.len(), examples });
    }
    Ok(previews)
}

/// Events of a type that the route sends, best first. A change has no true `previous`, so it gets an object with no
/// fields, and then the object as it is now.
fn made_up(route: &Route, added: &Event) -> Vec<Event> {
    let mut event = added.clone();
    event.report = true;
    let mut types = [Change::Added, Change::Changed, Change::Deleted];
    if !route.origin.is_written_by_user() {
        // A built-in function may pass over what is merely new.
        types.swap(0, 1);
    }
    event.change = types.into_iter().find(|change| route.events.contains(change)).unwrap_or(Change::Added);
    if event.change == Change::Added || !route.previous {
        return vec![event];
    }
    let with_previous = |previous| {
        let mut event = event.clone();
        event.set_previous(previous);
        event
    };
    let identity = Event::new(String::new(), String::new(), Change::Added, added.object.clone());
    let no_fields: Option<Box<_>> = identity.decode().ok().filter(|_| event.change == Change::Changed);
    no_fields.iter().chain(&added.data).map(|previous| with_previous(Some(&**previous))).collect()
}

impl Preview {
    pub fn render(&self) -> String {
        let Self { route, selected, examples } = self;
        let title = format!("{route} is silent until something changes. It selects {} now", count(*selected, "object"));
        let ending = if examples.is_empty() { "." } else { ". For a change, it would send something like this:" };
        let mut lines = vec![paint(BOLD, title + ending)];
        for Example { object, outcome } in examples {
            lines.push(format!("  {}", plain(object)));
            for edit in &outcome.changes {
                let target = if edit.target == *object { String::new() } else { format!("{} ", plain(&edit.target)) };
                lines.push(format!("    {target}{}", difference(&edit.key, &edit.from, &edit.to)));
            }
            if outcome.changes.is_empty() {
                lines.push(format!("    {}", paint(RED, format_args!("! {}: {}", outcome.status, outcome.reason))));
            }
        }
        lines.join("\n") + "\n\n"
    }
}
