//! `watchpost tail`

mod steps;
mod view;

use std::{path::PathBuf, sync::Mutex};

use anyhow::ensure;
use serde::de::IgnoredAny;
use watchpost_config::{Config, FieldSelector, LabelSelector, Name, Route, Source, Tuning};
use watchpost_event::{Change, Event, FieldPath};
use watchpost_expression::{Condition, RouteKey};
use watchpost_kubernetes::Connection;
use watchpost_queue::{Sink, stdout::Stdout};
use watchpost_runtime::program::stop_on_signal;

use crate::{
    fields,
    output::{Output, say, warn, while_read},
    routes,
    setup::{Setup, connect},
    survey::{Survey, Tap},
    targets,
};
use view::View;

#[derive(clap::Args)]
pub struct Args {
    /// As in kubectl: pods, po,svc, node worker-1, deploy/web or helmreleases.helm.toolkit.fluxcd.io
    #[arg(required_unless_present = "route", value_name = "KIND[/NAME]")]
    objects: Vec<String>,

    /// Watch this route or function from the configuration, in place of KIND
    #[arg(long, value_name = "NAME")]
    #[arg(conflicts_with_all = ["objects", "fields", "namespace", "all_namespaces", "selector", "field_selector"])]
    route: Option<String>,

    /// Only objects for which this holds. It replaces a route's own `when`
    #[arg(long, value_name = "CEL", value_parser = condition)]
    when: Option<String>,

    /// Show only changes to these fields [default: the whole object]
    #[arg(long, value_delimiter = ',', value_name = "PATH")]
    fields: Vec<FieldPath>,

    /// The namespace [default: the kubeconfig context's]
    #[arg(short, long)]
    namespace: Option<Name>,

    /// The whole cluster
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,

    /// A label selector
    #[arg(short = 'l', long)]
    selector: Option<LabelSelector>,

    /// A field selector
    #[arg(long)]
    field_selector: Option<FieldSelector>,

    /// Show the objects as they are now, and exit
    #[arg(long)]
    once: bool,

    /// Write what happens as a test for `watchpost test`, until Ctrl-C
    #[arg(long, conflicts_with_all = ["when", "output"])]
    steps: bool,

    /// The format [default: changed fields on a terminal, JSON Lines elsewhere]
    #[arg(short, long)]
    output: Option<Output>,
}

pub async fn run(args: &Args, config: &[PathBuf], kube_context: Option<&str>) -> anyhow::Result<()> {
    let (cluster, configured) = if let Some(route) = &args.route {
        let setup = Setup::load(config, None)?;
        (setup.config.cluster.clone(), Some(routes::named(&setup, route)?))
    } else {
        let source = if config.is_empty() { Source::find_if_any(None)? } else { Some(Source::find_all(config)?) };
        let config = source.as_ref().map(Config::<IgnoredAny>::parse).transpose()?;
        (config.and_then(|config| config.cluster), None)
    };
    // Use the configuration's cluster name if there is one, so that the output can be piped to `watchpost invoke`. That
    // command uses the kubeconfig only for events of its own cluster.
    let cluster = cluster.map_or_else(|| name("local"), Ok)?;
    let survey = Survey::new(&cluster, connect(kube_context).await?, Tuning::default());

    let mut routes = match configured {
        Some(routes) => routes,
        None => routes_of_objects(args, &survey.connection).await?,
    };
    if args.steps {
        return Box::pin(steps::record(&survey, &routes, &args.fields, args.once)).await;
    }
    for route in &mut routes {
        route.when = args.when.clone().map(Into::into).or(route.when.take());
    }
    if args.once {
        routes.iter().for_each(warn_if_no_output);
    }
    // A wrong field path is only a warning here: `tail` just prints, and the path may be right for another of the
    // kinds.
    for (route, path) in fields::wrong(&survey.connection, &routes).await? {
        warn(format_args!("route {route}: {path}"));
    }
    for route in &mut routes {
        route.check_paths = false;
    }

    let stop = stop_on_signal()?;
    let view = Mutex::new(View::default());
    let unread = stop.clone();
    let sink: Box<dyn Sink> = match Output::chosen(args.output) {
        Output::Json => Box::new(Stdout),
        Output::Text => Box::new(Tap(move |event: &Event| {
            if !view.lock().is_ok_and(|mut view| say(view.show(event)).is_ok()) {
                unread.cancel();
            }
        })),
    };
    while_read(survey.forwarder(&routes, sink, args.once)?.run(&stop)).await
}

fn condition(text: &str) -> Result<String, String> {
    Condition::compile(RouteKey::When, text).map(|_| text.into())
}

/// Warns if a route will print nothing under `--once`, since that would look as if it selected no objects.
fn warn_if_no_output(route: &Route) {
    let name = &*route.name;
    if route.changes_only || !route.events.contains(&Change::Added) {
        warn(format_args!("route {name} sends nothing for the objects that exist; leave out --once"));
    } else if route.selected_for.is_some() {
        warn(format_args!("route {name} sends nothing until its `for` is up; leave out --once"));
    }
}

/// Builds a route for each kind on the command line, or for each named object.
async fn routes_of_objects(args: &Args, connection: &Connection) -> anyhow::Result<Vec<Route>> {
    let mut routes = Vec::new();
    for target in targets::parse(&args.objects)? {
        for resource in connection.resolve_all(target.kind).await? {
            ensure!(
                resource.can_be_watched(),
                "this kind can't be watched: the API server offers no `watch` on {}",
                resource.plural
            );
            let mut route = Route::new("tail", &resource.api_version, &resource.kind, &[]);
            if !routes.is_empty() {
                route.name = name(&format!("tail.{}", routes.len() + 1))?.into();
            }
            route.check_paths = true;
            route.fields = args.fields.iter().cloned().collect();
            route.watch.label_selector = args.selector.clone().unwrap_or_default();
            route.watch.field_selector = args.field_selector.clone().unwrap_or_default();
            if let Some(object) = target.name {
                route.watch.field_selector = route.watch.field_selector.and_named(object);
            }
            if resource.namespaced && !args.all_namespaces {
                let namespace = args.namespace.clone().map_or_else(|| name(connection.default_namespace()), Ok)?;
                route.watch.namespaces = [namespace].into_iter().collect();
            }
            routes.push(route);
        }
    }
    Ok(routes)
}

fn name(text: &str) -> anyhow::Result<Name> {
    text.parse().map_err(anyhow::Error::msg)
}
