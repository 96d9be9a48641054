//! `watchpost status`

use std::process::ExitCode;

use jiff::Timestamp;
use serde::Serialize;
use watchpost_config::NamespacedName;
use watchpost_forwarder::inspect::{Extent, Place, Progress, RejectedEvent, RouteProgress};

use crate::{
    forwarder_status::{self, ForwarderStatus, Leadership},
    output::{self, Output, RED, YELLOW, age, count, paint, plain, table},
    routes,
    setup::Setup,
};

#[derive(clap::Args)]
pub struct Args {
    /// The forwarder's Lease [default: the one that its checkpoint names]
    #[arg(long, value_name = "NAMESPACE/NAME")]
    lease: Option<NamespacedName>,

    /// The format [default: a table on a terminal, JSON elsewhere]
    #[arg(short, long)]
    output: Option<Output>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    /// The evidence that no forwarder is running, if there is any.
    not_running: Option<String>,
    leader: Option<Leadership>,
    /// `None` if the checkpoint can't be read. A warning then says why.
    checkpoint: Option<CheckpointStatus>,
    routes: Vec<RouteProgress>,
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CheckpointStatus {
    place: String,
    saved_at: Option<Timestamp>,
    saved_by: Option<String>,
}

pub async fn run(setup: &Setup, args: &Args) -> anyhow::Result<ExitCode> {
    let connection = setup.connection().await?;
    let ForwarderStatus { place, progress, leadership, not_running } =
        ForwarderStatus::read(setup, &connection, args.lease.as_ref(), Extent::Summary).await?;
    let mut status =
        Status { not_running, leader: leadership, checkpoint: None, routes: Vec::new(), warnings: Vec::new() };
    match progress {
        Ok(progress) => status.fill(setup, place.as_ref(), &progress)?,
        Err(error) if status.leader.is_none() => return Err(error),
        Err(error) => status.warnings.push(format!("{error:#}")),
    }

    let report = match Output::chosen(args.output) {
        Output::Text => status.render(setup)?,
        Output::Json => serde_json::to_string_pretty(&status)?,
    };
    let is_known_to_run = status.not_running.is_none() && status.checkpoint.is_some();
    output::conclude(&report, if is_known_to_run { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Status {
    fn fill(&mut self, setup: &Setup, place: Option<&Place>, progress: &Progress) -> anyhow::Result<()> {
        let last_save = progress.last_save();
        let place = place.map(Place::to_string).unwrap_or_default();
        self.checkpoint = Some(CheckpointStatus { place, saved_at: last_save.time, saved_by: last_save.forwarder });
        self.routes = progress.routes();

        let plans = routes::plans(setup)?;
        let in_file: Vec<_> = routes::all(setup).iter().map(|route| route.name.to_string()).collect();
        let is_held = |name: &str| self.routes.iter().any(|route| route.name == name && route.held.is_some());
        let is_as_in_file = |name: &str| plans.iter().any(|plan| progress.agrees_with(plan, name));
        for name in in_file.iter().filter(|name| !is_held(name) && !is_as_in_file(name)) {
            self.warnings.push(format!("the forwarder does not run route {name} as this file has it"));
        }
        for route in self.routes.iter().filter(|route| !in_file.contains(&route.name)) {
            self.warnings.push(format!("the forwarder has a route {}, which this file lacks", route.name));
        }
        self.warnings.extend(forwarder_status::removed_routes(progress));
        Ok(())
    }

    fn render(&self, setup: &Setup) -> anyhow::Result<String> {
        let mut paragraphs = vec![self.headlines().join("\n")];
        if !self.routes.is_empty() {
            paragraphs.push(self.route_table()?);
        }
        if self.routes.iter().any(|route| route.backlog > 0) {
            paragraphs.push(self.backlog_table()?);
        }
        let mut problems = Vec::new();
        for RouteProgress { name, watch_error, held, missing_namespaces, failing, let_go, rejected, .. } in &self.routes
        {
            if *failing > 0 {
                let events = count(*failing, "failing event");
                // For a route with a queue, `dlq` reads the dead-letter queue, which these events never reached.
                let advice = match routes::without_a_queue(setup, name) {
                    Some(_) => format!("see `watchpost dlq list {name}`"),
                    None => "its queue refuses them".into(),
                };
                problems.push(paint(RED, format!("✗ route {name} has {events}; {advice}")));
            }
            for RejectedEvent { object, time, reason, .. } in rejected {
                problems.push(paint(RED, format!("✗ route {name} rejected {object} {} ago: {reason}", age(*time))));
            }
            if *let_go > 0 {
                problems.push(paint(YELLOW, format!("! route {name} has let {let_go} of its events go unsent")));
            }
            problems.extend(held.iter().map(|reason| paint(RED, format!("✗ route {name} is held: {reason}"))));
            for namespace in missing_namespaces {
                problems.push(paint(YELLOW, format!("! route {name}: there is no namespace {namespace}")));
            }
            problems.extend(watch_error.iter().map(|error| paint(RED, format!("✗ route {name} can't watch: {error}"))));
        }
        let when_failures = self.routes.iter().filter_map(forwarder_status::when_failure);
        problems.extend(when_failures.map(|failure| paint(RED, format!("✗ {failure}"))));
        problems.extend(self.warnings.iter().map(|warning| paint(YELLOW, format!("! {warning}"))));
        if !problems.is_empty() {
            paragraphs.push(problems.join("\n"));
        }
        Ok(paragraphs.join("\n\n"))
    }

    fn headlines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(not_running) = &self.not_running {
            lines.push(paint(RED, format!("✗ {not_running}")));
        }
        if let Some(Leadership { lease, holder: Some(holder) }) = &self.leader {
            lines.push(plain(format!("{holder} leads, by the Lease {lease}.")));
        }
        if let Some(CheckpointStatus { place, saved_at: Some(time), .. }) = &self.checkpoint {
            lines.push(plain(format!("The checkpoint in {place} was saved {} ago.", age(*time))));
        }
        lines
    }

    fn route_table(&self) -> anyhow::Result<String> {
        let head = ["ROUTE", "OBJECTS", "PENDING", "COOLING", "BACKLOG"].map(String::from);
        let rows =
            self.routes.iter().map(|RouteProgress { name, objects, groups, pending, cooling, backlog, .. }| {
                let in_groups = groups.map(|groups| format!(" in {}", count(groups, "group"))).unwrap_or_default();
                [
                    name.clone(),
                    format!("{objects}{in_groups}"),
                    pending.to_string(),
                    cooling.to_string(),
                    backlog.to_string(),
                ]
            });
        table([head].into_iter().chain(rows))
    }

    fn backlog_table(&self) -> anyhow::Result<String> {
        let mut rows = vec![["ROUTE", "OBJECT", "CHANGE", "UNSENT FOR", "LAST ERROR"].map(String::from)];
        for route in &self.routes {
            for owed in &route.oldest {
                let error = owed.last_error.clone().unwrap_or_default();
                rows.push([
                    route.name.clone(),
                    owed.object.clone(),
                    owed.change.as_str().into(),
                    age(owed.since),
                    error,
                ]);
            }
        }
        table(rows.into_iter())
    }
}
