//! The routes that a test runs. Compiling routes takes longer than most tests, so tests with the same routes share them.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use anyhow::{Context as _, anyhow, ensure};
use watchpost_config::{Checkpoint, Name, Route};
use watchpost_forwarder::simulator::Simulator;

use super::{built_in, cluster::Kinds, file::RouteName};
use crate::{
    lint,
    routes::{self, Placement},
    setup::Setup,
};

pub struct Scopes<'a> {
    setup: &'a Setup,
    /// By the test's `only`.
    known: BTreeMap<Option<Vec<String>>, Scope<'a>>,
}

pub struct Scope<'a> {
    pub setup: &'a Setup,
    pub cluster: Name,
    /// Each route that runs, by its name, with its function's name.
    pub routes: BTreeMap<String, (Route, Option<&'a str>)>,
    pub kinds: Kinds,
    /// A forwarder that has never run.
    pub forwarder: Simulator,
}

impl<'a> Scopes<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        Self { setup, known: BTreeMap::new() }
    }

    pub fn of(&mut self, only: Option<&[RouteName]>) -> anyhow::Result<&Scope<'a>> {
        let names = only.map(|names| names.iter().map(|name| name.to_string()).collect());
        Ok(match self.known.entry(names) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(Scope::new(self.setup, only)?),
        })
    }
}

impl<'a> Scope<'a> {
    fn new(setup: &'a Setup, only: Option<&[RouteName]>) -> anyhow::Result<Self> {
        let mut all = routes::with_functions(setup);
        if let Some(only) = only {
            ensure!(!only.is_empty(), "`only` is empty; list some routes, or leave the key out to run all");
            let mut wanted = BTreeSet::new();
            for name in only {
                wanted.extend(full_names(setup, name)?);
            }
            all.retain(|(route, _)| wanted.contains(&**route.name));
        }
        let mut kinds = Kinds::default();
        for (route, _) in &all {
            built_in::check_watch(&route.watch).with_context(|| format!("route {}", *route.name))?;
            kinds.add(&route.watch);
        }
        let routes: BTreeMap<_, _> = all.into_iter().map(|entry| (entry.0.name.to_string(), entry)).collect();

        let cluster = setup.config.cluster.clone().unwrap_or_else(lint::any_cluster);
        let plan =
            routes::plan_of_some(setup, &cluster, Placement::Local, &|route| routes.contains_key(&**route.name))?;
        let has_checkpoint = setup.config.checkpoint != Checkpoint::None;
        let plural = |api_version: &str, kind: &str| kinds.plural(api_version, kind);
        let forwarder = Simulator::new(plan, setup.config.tuning.clone(), has_checkpoint, plural);
        Ok(Self { setup, cluster, routes, kinds, forwarder })
    }

    /// The full names of the running routes that a name in a test stands for.
    pub fn resolve(&self, name: &str) -> anyhow::Result<BTreeSet<String>> {
        let mut names = full_names(self.setup, name)?;
        names.retain(|name| self.routes.contains_key(name));
        ensure!(!names.is_empty(), "`{name}` does not run in this test; add it to `only`");
        Ok(names)
    }
}

/// The routes that a name stands for, and those that a function has added for them, such as `apply.quota.target`.
///
/// A name may be a function's, a route's full name, or a hook's or a rule's own. If it is more than one of those, it is
/// refused, or one team's new route could quietly take the place of another's in its tests.
pub fn full_names(setup: &Setup, name: &str) -> anyhow::Result<BTreeSet<String>> {
    let all = routes::with_functions(setup);
    let mut meanings = BTreeMap::<String, BTreeSet<String>>::new();
    for (route, function) in &all {
        let full_name = route.name.to_string();
        let qualified = if function.is_some() { full_name.clone() } else { format!("routes.{full_name}") };
        let short_name = qualified.split_once('.').map(|(_, short)| short);
        if *function == Some(name) {
            meanings.entry(name.into()).or_default().insert(full_name);
        } else if qualified == name || short_name == Some(name) {
            meanings.entry(qualified).or_default().insert(full_name);
        }
    }
    let spellings: Vec<_> = meanings.keys().map(|spelling| format!("`{spelling}`")).collect();
    ensure!(meanings.len() < 2, "`{name}` may mean {}", spellings.join(" or "));
    let Some((_, mut names)) = meanings.pop_first() else {
        return Err(routes::named(setup, name).err().unwrap_or_else(|| anyhow!("there is no route `{name}`")));
    };
    for (route, _) in all.iter().filter(|(route, _)| !route.origin.is_written_by_user()) {
        if route.name.rsplit_once('.').is_some_and(|(parent, _)| names.contains(parent)) {
            names.insert(route.name.to_string());
        }
    }
    Ok(names)
}
