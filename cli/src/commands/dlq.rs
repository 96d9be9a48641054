//! `watchpost dlq`

mod in_forwarder;
mod reasons;
mod replay;

use std::io;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use watchpost_config::{Sink, did_you_mean};
use watchpost_forwarder::inspect::Action;
use watchpost_queue::{Content, Delivery};

use crate::{
    dead_letters::DeadLetters,
    output::{Output, count, plain, say, table},
    routes,
    setup::Setup,
};
use in_forwarder::Failing;
use reasons::Reason;
use replay::Replayer;

const NONE: &str = "there are no dead letters";

#[derive(clap::Subcommand)]
pub enum Command {
    /// List dead letters, and why each failed
    #[command(after_help = "Example:\n  watchpost dlq list node-tagger")]
    List {
        /// A function, a route or a sink
        name: String,
        /// The format [default: a table on a terminal, JSON Lines elsewhere]
        #[arg(short, long)]
        output: Option<Output>,
    },
    /// Print dead letters as they were sent
    #[command(after_help = "Example:\n  watchpost dlq show node-tagger | watchpost invoke node-tagger - --dry-run")]
    Show(Choice),
    /// Try dead letters again. A notification is sent unchanged; for any other, the object's current state is sent
    #[command(after_help = "Example:\n  watchpost dlq replay node-tagger")]
    Replay(Choice),
    /// Remove dead letters for good, after asking
    #[command(after_help = "Example:\n  watchpost dlq drop node-tagger 5f1c0d9e-7a42-4b8e-9c55-0e6d3a1b2c47")]
    Drop {
        #[command(flatten)]
        choice: Choice,
        /// Don't ask
        #[arg(short, long)]
        yes: bool,
    },
}

impl Command {
    /// Whether the subcommand may run a function. `list` does a dry run to learn why a letter failed, and that can
    /// start a script.
    pub fn runs_functions(&self) -> bool {
        matches!(self, Self::List { .. })
    }
}

#[derive(clap::Args)]
pub struct Choice {
    /// A function, a route or a sink
    name: String,
    /// As `list` shows them [default: all]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
}

impl Choice {
    fn includes(&self, letter: &Delivery) -> bool {
        self.ids.is_empty() || self.ids.contains(&letter.id)
    }

    /// Keeps only the chosen letters. Fails if one of the chosen ids is not among them.
    fn among(&self, mut letters: Vec<Delivery>) -> anyhow::Result<Vec<Delivery>> {
        letters.retain(|letter| self.includes(letter));
        match self.ids.iter().find(|id| letters.iter().all(|letter| letter.id != **id)) {
            Some(missing) => anyhow::bail!("there is no dead letter {missing}; see `watchpost dlq list {}`", self.name),
            None => Ok(letters),
        }
    }
}

pub async fn run(setup: &Setup, command: &Command) -> anyhow::Result<()> {
    let (Command::List { name, .. }
    | Command::Show(Choice { name, .. })
    | Command::Replay(Choice { name, .. })
    | Command::Drop { choice: Choice { name, .. }, .. }) = command;
    if let Some(routes) = routes::without_a_queue(setup, name) {
        return without_a_queue(setup, command, &Failing::read(setup, &routes).await?).await;
    }
    let transport = watchpost_queue::transport(sink(setup, name)?)?;
    let dead = DeadLetters::of(transport).await.with_context(|| format!("the queue of {name}"))?;
    match command {
        Command::List { output, .. } => {
            let letters = dead.look().await?;
            let reasons = reasons::of(setup, consumer(setup, name), &letters).await;
            say_list(&letters, &reasons, Output::chosen(*output))
        }
        Command::Show(choice) => choice.among(dead.look().await?)?.iter().try_for_each(|letter| say(body(letter))),
        Command::Replay(choice) => replay(&dead, choice, &Replayer::new(setup, transport).await?).await,
        Command::Drop { choice, yes } => discard(&dead, choice, *yes).await,
    }
}

async fn without_a_queue(setup: &Setup, command: &Command, failing: &Failing) -> anyhow::Result<()> {
    let letters = failing.letters();
    match command {
        Command::List { output, .. } => say_list(&letters, &failing.reasons(), Output::chosen(*output)),
        Command::Show(choice) => choice.among(letters)?.iter().try_for_each(|letter| say(body(letter))),
        Command::Replay(choice) => {
            let chosen = choice.among(letters)?;
            failing.act(setup, Action::Retry, &chosen).await?;
            say(format_args!("the forwarder is trying {} again", count(chosen.len(), "dead letter")))
        }
        Command::Drop { choice, yes } => {
            let chosen = choice.among(letters)?;
            if chosen.is_empty() {
                return say(NONE);
            }
            if !yes {
                confirm_dropping(&chosen)?;
            }
            failing.act(setup, Action::Drop, &chosen).await?;
            say(format_args!("{} dropped", count(chosen.len(), "dead letter")))
        }
    }
}

fn sink<'a>(setup: &'a Setup, name: &str) -> anyhow::Result<&'a Sink> {
    let config = &setup.config;
    if config.functions.get(name).is_some() {
        return Ok(setup.queue_of(name)?.1);
    }
    let of_route = config.routes.iter().find(|route| **route.name == *name).map(|route| route.sink.as_str());
    if let Some(sink) = config.sinks.get(name).or_else(|| config.sinks.get(of_route?)) {
        return Ok(sink);
    }
    let routes = config.routes.iter().map(|route| &**route.name);
    match did_you_mean(name, config.sinks.keys().map(String::as_str).chain(routes)) {
        Some(fix) => anyhow::bail!("the configuration has no function, route or sink `{name}`; {fix}"),
        None => Ok(setup.queue_of(name)?.1),
    }
}

/// The function called `name`, or else the function that consumes the sink called `name`.
fn consumer<'a>(setup: &'a Setup, name: &'a str) -> Option<&'a str> {
    let functions = &setup.config.functions;
    if functions.get(name).is_some() {
        return Some(name);
    }
    let behind_sink = functions.iter().find(|(_, settings)| settings.sink().is_some_and(|sink| **sink == name));
    behind_sink.map(|(function, _)| function.as_str())
}

/// The letter's body as JSON, which prints on one line. A body that isn't JSON becomes a JSON string.
fn body(letter: &Delivery) -> Value {
    serde_json::from_slice(&letter.body).unwrap_or_else(|_| String::from_utf8_lossy(&letter.body).into())
}

/// The letter's id, time, cluster, change and object, as table cells.
fn summary(letter: &Delivery) -> [String; 5] {
    let second = |time: jiff::Timestamp| format!("{time:.0}");
    let (time, cluster, change, object) = match Content::parse(&letter.body) {
        Ok(Content::Event(event)) => (event.time, event.cluster, event.change.as_str(), event.object.to_string()),
        Ok(Content::Heartbeat(beat)) => (Some(beat.time), beat.cluster, "heartbeat", String::new()),
        Err(_) => (None, String::new(), "unreadable", String::new()),
    };
    [letter.id.clone(), time.map(second).unwrap_or_default(), cluster, change.into(), object]
}

fn say_list(letters: &[Delivery], reasons: &[Reason], output: Output) -> anyhow::Result<()> {
    let mut rows = letters.iter().map(summary).zip(reasons);
    match output {
        Output::Text if letters.is_empty() => say(NONE),
        Output::Text => {
            let head = ["ID", "TIME", "CLUSTER", "CHANGE", "OBJECT", "WHY"].map(String::from);
            let rows = rows
                .map(|([id, time, cluster, change, object], why)| [id, time, cluster, change, object, why.to_string()]);
            say(table([head].into_iter().chain(rows))?)
        }
        Output::Json => rows.try_for_each(|([id, time, cluster, change, object], why)| {
            say(json!({"id": id, "time": time, "cluster": cluster, "change": change, "object": object, "why": why}))
        }),
    }
}

async fn replay(dead: &DeadLetters<'_>, choice: &Choice, replayer: &Replayer<'_>) -> anyhow::Result<()> {
    let mut replayed = 0;
    let mut kept = 0;
    let act = async |letter: &Delivery| {
        if !choice.includes(letter) {
            return false;
        }
        let [id, .., change, object] = summary(letter);
        let result = replayer.replay(letter).await;
        let said = result.as_ref().map_or_else(|error| format!("kept: {error:#}"), ToString::to_string);
        // Keep replaying even if standard output is closed.
        say(plain(format_args!("{id} {}: {said}", format!("{change} {object}").trim_end()))).ok();
        match result {
            Ok(_) => replayed += 1,
            Err(_) => kept += 1,
        }
        result.is_ok()
    };
    choice.among(dead.sweep(act).await?)?;
    ensure!(kept == 0, "{replayed} replayed, and {kept} kept");
    say(format_args!("{} replayed", count(replayed, "dead letter")))
}

async fn discard(dead: &DeadLetters<'_>, choice: &Choice, is_sure: bool) -> anyhow::Result<()> {
    let mut confirmed = None;
    if !is_sure {
        let letters = choice.among(dead.look().await?)?;
        if letters.is_empty() {
            return say(NONE);
        }
        confirm_dropping(&letters)?;
        confirmed =
            Some(Choice { name: choice.name.clone(), ids: letters.into_iter().map(|letter| letter.id).collect() });
    }
    // Only the letters that the user saw are dropped, and none that has arrived since.
    let choice = confirmed.as_ref().unwrap_or(choice);
    let dropped = choice.among(dead.sweep(async |letter| choice.includes(letter)).await?)?;
    say(format_args!("{} dropped", count(dropped.len(), "dead letter")))
}

fn confirm_dropping(letters: &[Delivery]) -> anyhow::Result<()> {
    let head = ["ID", "TIME", "CLUSTER", "CHANGE", "OBJECT"].map(String::from);
    say(table([head].into_iter().chain(letters.iter().map(summary)))?)?;
    eprint!("Drop {} for good? [y/N] ", count(letters.len(), "dead letter"));
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default().trim().to_lowercase();
    ensure!(answer == "y" || answer == "yes", "nothing was dropped");
    Ok(())
}
