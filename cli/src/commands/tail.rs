//! `watchpost tail`

mod targets;
mod view;

use std::{path::Path, sync::Mutex};

use anyhow::ensure;
use serde::de::IgnoredAny;
use watchpost_cluster::Connection;
use watchpost_config::{Config, FieldSelector, LabelSelector, Name, Route, Source, Tuning};
use watchpost_event::{Event, FieldPath};
use watchpost_queue::{Sink, stdout::Stdout};
use watchpost_runtime::program::stop_on_signal;

use crate::{
    fields,
    output::{Output, say, while_read},
    setup::connect,
    survey::{Survey, Tap},
};
use view::View;

#[derive(clap::Args)]
pub struct Args {
    /// As in kubectl: pods, po,svc, node worker-1, deploy/web or helmreleases.helm.toolkit.fluxcd.io
    #[arg(required = true, value_name = "KIND[/NAME]")]
    objects: Vec<String>,

    /// The fields that count [default: the whole object]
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

    /// The format [default: changed fields on a terminal, JSON Lines elsewhere]
    #[arg(short, long)]
    output: Option<Output>,
}

pub async fn run(args: &Args, config: Option<&Path>, kube_context: Option<&str>) -> anyhow::Result<()> {
    // `watchpost invoke` connects only for events of its file's cluster.
    let config = Source::find_if_any(config)?.as_ref().map(Config::<IgnoredAny>::parse).transpose()?;
    let cluster = config.and_then(|config| config.cluster).map_or_else(|| name("local"), Ok)?;
    let survey = Survey { cluster: &cluster, connection: connect(kube_context).await?, tuning: Tuning::default() };

    let routes = routes(args, &survey.connection).await?;
    fields::warn_of_misfits(&survey.connection, &routes).await;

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

/// One for each kind, or for each named object.
async fn routes(args: &Args, connection: &Connection) -> anyhow::Result<Vec<Route>> {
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
