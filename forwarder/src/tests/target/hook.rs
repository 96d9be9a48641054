//! A real hook behind the real `local` host. Only the last step is made up: what its endpoint does with the request.

use std::{
    cell::RefCell,
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use serde::de::MapAccess;
use tokio::runtime::Runtime;
use watchpost_cloud::Fleet;
use watchpost_config::{Config, Source, Tuning};
use watchpost_event::Event;
use watchpost_queue::{Message, Sink, Verdict};
use watchpost_runtime::{
    Catalog, Context, Failure, Function, Functions, Outcome, Runner, Settings, async_trait, host::Local,
};

use crate::plan::Plan;

/// What becomes of one event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fate {
    TakenOver,
    /// The endpoint can't be reached.
    Down,
    /// The endpoint answers 400.
    Refused,
    /// The hook's `if` is false.
    Skipped,
}

/// What a request says: the event's type, cause and uid, and for a live object its value and its previous one.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub change: String,
    pub cause: String,
    pub uid: u64,
    pub value: Option<u8>,
    pub was: Option<u8>,
}

impl Request {
    fn parse(text: &str) -> Self {
        let parts: Vec<_> = text.split('|').collect();
        let number = |place: usize| parts.get(place).and_then(|part| part.parse().ok());
        Self {
            change: parts[1].into(),
            cause: parts[2].into(),
            uid: crate::tests::number_of(parts[3]),
            value: number(4),
            was: number(5),
        }
    }

    pub fn is_deletion(&self) -> bool {
        self.change == "deleted"
    }
}

struct OnlyWebhook;

impl Catalog for OnlyWebhook {
    fn read<'de, A: MapAccess<'de>>(_: &str, section: &mut A) -> Result<Option<Box<dyn Settings>>, A::Error> {
        Ok(Some(Box::new(section.next_value::<watchpost_webhook::Settings>()?)))
    }
}

type Parsed = Config<Functions<OnlyWebhook>>;

fn parse(hook: &str) -> Parsed {
    let text = format!("cluster: c\nfunctions: {{webhook: {{hooks: {{h: {{{hook}}}}}}}}}");
    Config::parse(&Source::new("test", text)).unwrap_or_else(|error| panic!("{hook}: {error}"))
}

/// A dry run of the hook gives the request that it would make.
struct Endpoint {
    hook: Box<dyn Function>,
    fate: Fate,
    planned: Arc<Mutex<Option<Request>>>,
}

#[async_trait]
impl Function for Endpoint {
    async fn handle(&self, event: &Event, context: &Context) -> Result<Outcome, Failure> {
        let outcome = self.hook.handle(event, context).await?;
        let Some(edit) = outcome.changes.first() else { return Ok(outcome) };
        *self.planned.lock().unwrap() = Some(Request::parse(edit.to["body"]["text"].as_str().unwrap()));
        match self.fate {
            Fate::TakenOver | Fate::Skipped => Ok(outcome),
            Fate::Down => Err(Failure::retry("down")),
            Fate::Refused => Err(Failure::of_message("400")),
        }
    }
}

type Answer = (Verdict, Option<Request>);

pub struct Hook {
    pub plan: Arc<Plan>,
    pub tuning: Tuning,
    usual: Parsed,
    /// The same with an `if` that is never true.
    skipping: Parsed,
    runtime: Runtime,
    /// The search sends the same few events again and again.
    answers: RefCell<HashMap<(String, Fate), Answer>>,
}

impl Hook {
    pub fn new(settings: &str) -> Self {
        let usual = parse(settings);
        let mut plan = Plan::new(usual.cluster.as_ref().unwrap());
        plan.add(&usual.functions.get("webhook").unwrap().routes()[0], "local", "local").unwrap();
        Self {
            plan: plan.into(),
            tuning: usual.tuning.clone(),
            usual,
            skipping: parse(&format!("{settings}, if: 'event.cluster == \"another\"'")),
            runtime: tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap(),
            answers: RefCell::default(),
        }
    }

    /// The verdict, and the request that the hook made or tried to make.
    pub fn send(&self, mut event: Event, fate: Fate) -> Answer {
        event.id = "any".into();
        event.time = None;
        let mut answers = self.answers.borrow_mut();
        answers.entry((event.to_json(), fate)).or_insert_with(|| self.run(event, fate)).clone()
    }

    fn run(&self, event: Event, fate: Fate) -> Answer {
        let config = if fate == Fate::Skipped { &self.skipping } else { &self.usual };
        let planned = Arc::default();
        let endpoint =
            Endpoint { hook: config.functions.get("webhook").unwrap().start(), fate, planned: Arc::clone(&planned) };
        let runner = Runner::new("webhook", Box::new(endpoint), Context::new(Fleet::default(), true));
        let host = Local::new(runner, Duration::from_mins(1));
        let verdict = self.runtime.block_on(host.send(&[Message::new(event, String::new(), usize::MAX)])).remove(0);
        let request = planned.lock().unwrap().take();
        (verdict, request)
    }
}
