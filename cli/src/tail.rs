//! `watchpost tail`

mod view;

use std::{path::Path, sync::Mutex};

use serde::de::IgnoredAny;
use watchpost_config::{Config, FieldSelector, LabelSelector, Name, Route, Source, Tuning};
use watchpost_event::{Event, FieldPath};
use watchpost_queue::{Sink, stdout::Stdout};
use watchpost_runtime::program::stop_on_signal;

use crate::{
    forward::while_read,
    output::{Output, say},
    setup::connect,
    survey::{Survey, Tap},
};
use view::View;

#[derive(clap::Args)]
pub struct Args {
    /// As in kubectl: pods, deploy, or helmreleases.helm.toolkit.fluxcd.io
    kind: String,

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

    let resource = survey.connection.resolve(&args.kind).await?;
    let mut route = Route::new("tail", &resource.api_version, &resource.kind, &[]);
    route.fields = args.fields.iter().cloned().collect();
    route.watch.label_selector = args.selector.clone().unwrap_or_default();
    route.watch.field_selector = args.field_selector.clone().unwrap_or_default();
    if resource.namespaced && !args.all_namespaces {
        let namespace = args.namespace.clone().map_or_else(|| name(survey.connection.default_namespace()), Ok)?;
        route.watch.namespaces = [namespace].into_iter().collect();
    }

    let stop = stop_on_signal()?;
    let (view, unread) = (Mutex::new(View::default()), stop.clone());
    let sink: Box<dyn Sink> = match Output::chosen(args.output) {
        Output::Json => Box::new(Stdout),
        Output::Text => Box::new(Tap(move |event: &Event| {
            if !view.lock().is_ok_and(|mut view| say(view.show(event)).is_ok()) {
                unread.cancel();
            }
        })),
    };
    while_read(survey.forwarder(&[route], sink, args.once)?.run(&stop)).await
}

fn name(text: &str) -> anyhow::Result<Name> {
    text.parse().map_err(anyhow::Error::msg)
}
