//! `watchpost resend`

use anyhow::{Context, bail, ensure};
use watchpost_config::{Name, Period, Route};
use watchpost_event::Change;
use watchpost_forwarder::inspect::{Extent, Inbox, Place, Progress, Resend};
use watchpost_kubernetes::Connection;

use crate::{
    forwarder_status::ForwarderStatus,
    object::Object,
    output::{count, say},
    requests, routes,
    setup::Setup,
};

#[derive(clap::Args)]
pub struct Args {
    /// A function or a route
    name: String,

    /// Only this object
    #[arg(value_name = "KIND/NAME")]
    object: Vec<String>,

    /// Only this namespace, or the object's [default: all, or for an object the kubeconfig context's]
    #[arg(short, long)]
    namespace: Option<Name>,

    /// How long to wait for the forwarder to take the request
    #[arg(long, default_value = "30s")]
    timeout: Period,
}

pub async fn run(setup: &Setup, args: &Args) -> anyhow::Result<()> {
    let routes = routes::named(setup, &args.name)?;
    let sends_live_objects = |route: &Route| route.events.iter().any(|change| *change != Change::Deleted);
    let routes: Vec<_> = routes.into_iter().filter(sends_live_objects).collect();
    ensure!(!routes.is_empty(), "{} is sent only deletions, so it has no object to send again", args.name);
    let connection = setup.connection().await?;
    let extent = if args.object.is_empty() && args.namespace.is_none() { Extent::Summary } else { Extent::Whole };
    let (place, progress) = running_forwarder(setup, &connection, extent).await?;
    let requests = requests(setup, args, &routes, &connection, &progress).await?;

    requests::deliver(setup, &Inbox::beside(&place, &connection), &requests, *args.timeout).await?;

    for Resend { route, namespace, name, .. } in &requests {
        let objects = if name.is_some() { 1 } else { progress.count(route, namespace.as_deref()) };
        say(format_args!("route {route}: the forwarder is sending {} again", count(objects, "object")))?;
    }
    Ok(())
}

/// Returns the checkpoint's location and contents. Fails with advice unless a forwarder is running and takes requests.
async fn running_forwarder(
    setup: &Setup,
    connection: &Connection,
    extent: Extent,
) -> anyhow::Result<(Place, Progress)> {
    let ForwarderStatus { place, progress, not_running, .. } =
        ForwarderStatus::read(setup, connection, None, extent).await?;
    if let Some(not_running) = not_running {
        let forward = setup.watchpost().words("forward --once --all");
        bail!("{not_running}. Start one, or send everything from here: {forward}");
    }
    let place = place
        .context("a forwarder takes requests beside its checkpoint; with none, a restart sends everything again")?;
    let progress = progress?;
    let last_save = progress.last_save();
    ensure!(
        last_save.forwarder.is_some(),
        "the forwarder is of an earlier release, which takes no requests; upgrade it"
    );
    ensure!(
        last_save.takes_requests,
        "the forwarder may not read requests; upgrade the chart, or apply what `watchpost rbac` prints"
    );
    Ok((place, progress))
}

/// Builds a request for each route, or, if an object is named, for each route that selects it.
async fn requests(
    setup: &Setup,
    args: &Args,
    routes: &[Route],
    connection: &Connection,
    progress: &Progress,
) -> anyhow::Result<Vec<Resend>> {
    if let Some(unknown) = routes.iter().find(|route| !progress.has_route(&route.name)) {
        bail!("the forwarder has no route {} yet; give it this file, and reload it", *unknown.name);
    }
    for route in routes {
        if let Some(reason) = progress.route(&route.name).and_then(|kept| kept.held) {
            bail!("route {} is held: {reason}", *route.name);
        }
    }
    let request = |route: &Route, namespace: Option<&str>, name: Option<&str>| Resend {
        route: route.name.to_string(),
        namespace: namespace.map(Into::into),
        name: name.map(Into::into),
        letter: None,
    };
    if args.object.is_empty() {
        return Ok(routes.iter().map(|route| request(route, args.namespace.as_deref(), None)).collect());
    }

    let object = Object::named(connection, &args.object, args.namespace.as_deref()).await?;
    object.must_exist(connection).await?;
    let namespace = object.namespace.as_deref();
    let is_selected = |route: &&Route| {
        let kept = progress.object(&route.name, namespace, &object.name);
        object.has_kind_of(&route.watch) && kept.uid.is_some() && kept.pending_since.is_none()
    };
    let selecting = routes.iter().filter(is_selected);
    let requests: Vec<_> = selecting.map(|route| request(route, namespace, Some(&object.name))).collect();
    let explain = object.after(setup.watchpost().words("explain"));
    ensure!(!requests.is_empty(), "by its last save, {} does not select {object}; see: {explain}", args.name);
    Ok(requests)
}
