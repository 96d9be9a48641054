//! Offline checks of a configuration that has already parsed. They produce diagnostics (errors) and warnings.

use std::collections::{BTreeSet, HashMap};

use watchpost_config::{Config, Diagnostic, LOCAL_SINK, Located, Name, Route, Source, did_you_mean};
use watchpost_event::{FieldPath, Step};
use watchpost_forwarder::Plan;
use watchpost_queue::queue_of;
use watchpost_runtime::Functions;

use crate::fields;

type File<C> = Config<Functions<C>>;

/// The fields of ObjectMeta, which is the same in every kind.
const METADATA: &str = "annotations creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers \
    generateName generation labels managedFields name namespace ownerReferences resourceVersion selfLink uid";

/// A placeholder cluster name for compiling routes, since a configuration that only functions read may have none.
pub fn any_cluster() -> Name {
    "unnamed".parse().expect("a valid name")
}

/// The sink of each function and each route, as it is written.
pub fn sink_names<C>(config: &File<C>) -> impl Iterator<Item = &Located<String>> {
    let of_functions = config.functions.iter().filter_map(|(_, settings)| settings.sink());
    of_functions.chain(config.routes.iter().map(|route| &route.sink))
}

/// The diagnostics that the config crate can't find, because they need the functions' settings or compiled routes.
pub fn diagnostics<C>(config: &File<C>) -> Vec<Diagnostic> {
    let settings = || config.functions.iter().map(|(_, settings)| settings);
    let sinks = settings().filter_map(|settings| settings.sink()).filter(|sink| ***sink != LOCAL_SINK);
    let mut diagnostics: Vec<_> = sinks.filter_map(|sink| config.sink(sink).err()).collect();
    diagnostics.extend(config.functions.diagnostics());

    for name in sink_names(config) {
        if let Some(Err(not_built)) = config.sinks.get(name.as_str()).map(queue_of) {
            diagnostics.push(name.diagnostic(format!("sink {}: {not_built}", **name)));
        }
    }

    let mut plan = Plan::new(&any_cluster());
    let mut names = BTreeSet::new();
    let own = config.routes.iter().filter(|route| names.insert(route.name.to_string())).cloned();
    for route in settings().flat_map(|settings| settings.routes()).chain(own) {
        diagnostics.extend(plan.add(&route, LOCAL_SINK, LOCAL_SINK).err());
    }

    for (function, other) in senders_sharing_address(config).into_iter().filter(|(a, b)| a.queue == b.queue) {
        diagnostics.push(other.sink_name.diagnostic(format!(
            "{} and {} share a queue, and each message goes to only one consumer; give each a queue of its own",
            function.title, other.title
        )));
    }
    diagnostics
}

/// Warnings about settings that are allowed but probably unintended.
pub fn warnings<C>(config: &File<C>) -> Vec<String> {
    let mut warnings = Vec::new();
    for (name, settings) in config.functions.iter() {
        warnings.extend(settings.warnings().iter().map(|warning| format!("{name}: {warning}")));
    }
    for (function, other) in senders_sharing_address(config) {
        warnings.push(format!(
            "{} shares a topic with {}, and fails any event that is not its own; filter its subscription by route",
            function.title, other.title
        ));
    }
    warnings
}

/// The routes that the user wrote, under `routes:` or in a function's settings. Built-in routes need no checking.
fn written_routes<C>(config: &File<C>) -> Vec<Route> {
    let of_functions = config.functions.iter().flat_map(|(_, settings)| settings.routes());
    of_functions.filter(|route| route.origin.is_written_by_user()).chain(config.routes.iter().cloned()).collect()
}

/// Refuses field paths with a key of `metadata` that no object has. The forwarder would hold such a route, and we can
/// tell without a cluster.
pub fn check_metadata<C>(source: &Source, config: &File<C>) -> anyhow::Result<()> {
    let mut diagnostics = Vec::new();
    for route in written_routes(config).iter().filter(|route| route.check_paths) {
        for key in fields::of(route).iter().filter_map(unknown_metadata_key).collect::<BTreeSet<_>>() {
            let fix = did_you_mean(key, METADATA.split(' '));
            let fix = fix.unwrap_or_else(|| "if a newer cluster has it, add `checkPaths: false`".into());
            let path = format!("metadata.{key}");
            diagnostics
                .push(source.diagnostic_at(&path, format!("route {}: no object has `{path}`; {fix}", *route.name)));
        }
    }
    anyhow::ensure!(diagnostics.is_empty(), source.errors(diagnostics));
    Ok(())
}

fn unknown_metadata_key(path: &FieldPath) -> Option<&str> {
    let [Step::Key(first), Step::Key(key), ..] = path.steps() else { return None };
    (first == "metadata" && METADATA.split(' ').all(|known| known != key)).then_some(key)
}

/// A function or a route, with the queue that it sends to.
#[derive(Clone)]
struct Sender<'a> {
    title: String,
    sink_name: &'a Located<String>,
    address: String,
    /// The queue or subscription that the consumer reads. One address, such as a Pub/Sub topic, may feed several.
    queue: &'a str,
}

/// Pairs each function that has a queue with every later function or route that sends to the same address. Two routes
/// are never paired, since one consumer of the user's may serve both.
fn senders_sharing_address<C>(config: &File<C>) -> Vec<(Sender<'_>, Sender<'_>)> {
    let sender = |title: String, sink_name| {
        let sink = config.sink(sink_name).ok()?;
        let queue = queue_of(sink).ok()??;
        Some(Sender { title, sink_name, address: sink.address(), queue })
    };
    let functions = config.functions.iter().filter_map(|(name, settings)| sender(name.clone(), settings.sink()?));
    let routes = config.routes.iter().filter_map(|route| sender(format!("route {}", *route.name), &route.sink));

    let mut functions_at: HashMap<String, Vec<Sender>> = HashMap::new();
    let mut pairs = Vec::new();
    for (sender, is_function) in functions.map(|sender| (sender, true)).chain(routes.map(|sender| (sender, false))) {
        let earlier = functions_at.entry(sender.address.clone()).or_default();
        pairs.extend(earlier.iter().map(|function| (function.clone(), sender.clone())));
        if is_function {
            earlier.push(sender);
        }
    }
    pairs
}
