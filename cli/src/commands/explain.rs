//! `watchpost explain`: walks one object through each route, from its selection to its function.

mod handling;
mod sending;

use std::{process::ExitCode, slice, time::Duration};

use serde::Serialize;
use serde_json::value::RawValue;
use watchpost_config::{LabelSelector, Name, Route};
use watchpost_event::{Change, Event};
use watchpost_forwarder::{
    Plan,
    inspect::{self, Extent},
};
use watchpost_kubernetes::Meta;

use crate::{
    explanation::{Check, Explanation, Finding, selection},
    fields,
    forwarder_status::ForwarderStatus,
    object::Object,
    output::{self, BOLD, Output, paint, plain},
    routes,
    setup::Setup,
    survey::Survey,
};
use handling::Handling;

/// The timeout for listing the one object that is being explained.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// As in kubectl: node/worker-1, or deploy web
    #[arg(required = true, value_name = "KIND/NAME")]
    object: Vec<String>,

    /// Its namespace [default: the kubeconfig context's]
    #[arg(short, long)]
    namespace: Option<Name>,

    /// The format
    #[arg(short, long, default_value = "text")]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    object: String,
    exists: bool,
    routes: Vec<Explanation>,
    routes_on_other_kinds: Vec<String>,
}

/// The state needed to explain one object, shared by all routes.
struct Explainer<'a> {
    setup: &'a Setup,
    survey: Survey<'a>,
    object: Object,
    forwarder_status: ForwarderStatus,
    plans: Vec<Plan>,
}

pub async fn run(setup: &Setup, args: &Args) -> anyhow::Result<ExitCode> {
    let mut survey = Survey::of(setup).await?;
    survey.tuning.once_timeout = Some(TIMEOUT.into());
    let object = Object::named(&survey.connection, &args.object, args.namespace.as_deref()).await?;
    let metadata = object.metadata(&survey.connection).await?;
    let forwarder_status = ForwarderStatus::read(setup, &survey.connection, None, Extent::Whole).await?;
    let explainer = Explainer { setup, survey, object, forwarder_status, plans: routes::plans(setup)? };

    let report = explainer.report(metadata.as_ref()).await?;
    if !report.exists && report.routes.is_empty() {
        return Err(explainer.object.not_found(&explainer.survey.connection).await);
    }
    let text = match args.output {
        Output::Text => report.render(),
        Output::Json => serde_json::to_string_pretty(&report)?,
    };
    output::conclude(&text, ExitCode::SUCCESS)
}

impl Explainer<'_> {
    /// `metadata` is `None` if the object does not exist.
    async fn report(&self, metadata: Option<&Meta>) -> anyhow::Result<Report> {
        let resource = &self.object.resource;
        let mut handling = Handling::new(self);
        let mut explanations = Vec::new();
        let mut routes_on_other_kinds = Vec::new();
        for (route, function) in routes::with_functions(self.setup) {
            let findings = match (self.object.has_kind_of(&route.watch), metadata) {
                (true, Some(metadata)) => self.walk(&route, function, metadata, &mut handling).await?,
                (true, None) => self.unselected_findings(&route, function, &mut handling).await,
                (false, Some(_)) => {
                    Vec::from_iter(selection::like_kind(&resource.api_version, &resource.kind, &route.watch))
                }
                (false, None) => Vec::new(),
            };
            if !findings.is_empty() {
                explanations.push(Explanation::new(&route.name, function, findings));
            } else if !self.object.has_kind_of(&route.watch) {
                routes_on_other_kinds.push(route.name.to_string());
            }
        }
        let object = self.object.to_string();
        Ok(Report { object, exists: metadata.is_some(), routes: explanations, routes_on_other_kinds })
    }

    async fn walk(
        &self,
        route: &Route,
        function: Option<&str>,
        metadata: &Meta,
        handling: &mut Handling<'_>,
    ) -> anyhow::Result<Vec<Finding>> {
        let api_version = &route.watch.api_version;
        let found = self.object.api(&self.survey.connection, api_version).get(&self.object.name).await?;
        let Some::<Box<RawValue>>(json) = found else {
            return Ok(vec![Check::Kind.stop(format!("the cluster does not serve it as {api_version}"))]);
        };
        let json = json.get().as_bytes();

        let judgement = inspect::judge(&self.plans[0], &route.name, json)?;
        let was_selected = sending::is_selected(self, route);
        let namespace = self.object.namespace.as_deref();
        let mut findings = selection::of(namespace, route, &metadata.labels, json, judgement, was_selected)?;
        for (_, path) in fields::wrong(&self.survey.connection, slice::from_ref(route)).await? {
            findings.push(Check::Fields.stop(format!("the route is held, since {path}")));
        }
        let event = self.event(route).await;
        findings.extend(selection::field_selector(&route.watch.field_selector, event.as_ref()));
        if findings.iter().any(Finding::is_stop) {
            findings.extend(self.unselected_findings(route, function, handling).await);
            return Ok(findings);
        }
        findings.extend(selection::fields(route, json)?);
        findings.extend(sending::of(self, route, &metadata.uid, json));
        findings.extend(handling.dead_letters(route, function).await);
        if let (Some(function), Some(Ok(Some(event)))) = (function, event) {
            findings.extend(handling.dry_run(route, function, event).await?);
        }
        Ok(findings)
    }

    /// The findings for an object that is deleted or not selected: what the checkpoint still holds, and any dead
    /// letter.
    async fn unselected_findings(
        &self,
        route: &Route,
        function: Option<&str>,
        handling: &mut Handling<'_>,
    ) -> Vec<Finding> {
        let mut findings = Vec::from_iter(sending::unsent_deletion(self, route));
        findings.extend(handling.dead_letters(route, function).await.into_iter().filter(Finding::is_stop));
        findings
    }

    /// Lists the object through the route, since only the API server can evaluate a field selector. The inner `Option`
    /// has the event if the object matches. The outer one is `None` if the object is outside the route's namespaces.
    async fn event(&self, route: &Route) -> Option<anyhow::Result<Option<Event>>> {
        let mut route = self.object.narrow(route)?;
        route.watch.label_selector = LabelSelector::default();
        (route.when, route.until, route.keep_for, route.at) = (None, None, None, None);
        route.events = [Change::Added, Change::Changed, Change::Deleted].into_iter().collect();
        route.changes_only = false;
        route.check_paths = false;
        Some(self.survey.events(&[route]).await.map(|mut events| events.pop()))
    }
}

impl Report {
    fn render(&self) -> String {
        let object = plain(&self.object);
        let mut paragraphs = Vec::new();
        if !self.exists {
            paragraphs.push(format!("{} no longer exists.", paint(BOLD, &object)));
        } else if self.routes.is_empty() {
            paragraphs.push(format!("No route or function watches objects of the same kind as {object}."));
        }
        paragraphs.extend(self.routes.iter().map(|explanation| explanation.render(&object)));
        if self.exists && !self.routes_on_other_kinds.is_empty() {
            paragraphs.push(format!(
                "These routes are not shown, because they watch other kinds: {}.",
                self.routes_on_other_kinds.join(", ")
            ));
        }
        paragraphs.join("\n\n")
    }
}
