//! Says why a route has sent nothing for a test's objects, as `watchpost explain` would.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;
use watchpost_config::Route;
use watchpost_forwarder::{
    inspect::{self, ObjectProgress},
    simulator::{Cluster as _, Simulator, field_of, labels_of},
};

use super::{
    cluster::{Address, Cluster},
    expectation::Expectation,
    targets::Targets,
};
use crate::explanation::{Check, Explanation, Finding, selection, waiting};

/// The most objects to explain for one route. Those that were written last come first.
const OBJECTS_SHOWN: usize = 3;

pub struct Witness<'a> {
    pub cluster: &'a Cluster,
    pub forwarder: &'a Simulator,
    pub targets: &'a Targets<'a>,
}

impl Witness<'_> {
    /// A paragraph for each object that might have met an expectation, and has sent nothing.
    pub fn explain(&self, route: &Route, expectation: &Expectation) -> anyhow::Result<Vec<String>> {
        let now = self.cluster.now;
        let Some(progress) = self.forwarder.progress(now) else { return Ok(vec!["the forwarder is stopped".into()]) };
        let watch = &route.watch;
        let mut known = BTreeSet::new();
        let states =
            self.cluster.writes_since(0).iter().rev().filter_map(|it| it.after.as_ref().or(it.before.as_ref()));
        let addresses = states.map(|object| Address::of(object)).filter(|address| known.insert(address.clone()));
        let (mut watched, others): (Vec<_>, Vec<_>) =
            addresses.partition(|address| address.kind == watch.kind && address.api_version == watch.api_version);
        if watched.is_empty() {
            let like = |it: &Address| Some((it.to_string(), selection::like_kind(&it.api_version, &it.kind, watch)?));
            return Ok(vec![match others.iter().find_map(like) {
                Some((object, finding)) => Explanation::new(&route.name, None, vec![finding]).render(&object),
                None => format!(
                    "route {} watches {} of {}, and the test has none",
                    *route.name, watch.kind, watch.api_version
                ),
            }]);
        }
        // For a write, the expectation names the target and not the trigger.
        if watched.iter().any(|address| expectation.is_about(&address.to_string())) {
            watched.retain(|address| expectation.is_about(&address.to_string()));
        }
        watched.retain(|address| {
            !self.targets.sent.iter().any(|it| it.route == **route.name && it.object == address.to_string())
        });

        let mut paragraphs = Vec::new();
        for address in watched.iter().take(OBJECTS_SHOWN) {
            let kept = progress.object(&route.name, address.namespace.as_deref(), &address.name);
            let findings = match self.cluster.get(address) {
                Some(object) => self.of_live(route, address, object, &kept, now)?,
                None => [vec![Check::Fields.note("it has been deleted")], self.unsent(route, address, &kept)].concat(),
            };
            paragraphs.push(Explanation::new(&route.name, None, findings).render(&address.to_string()));
        }
        Ok(paragraphs)
    }

    fn of_live(
        &self,
        route: &Route,
        address: &Address,
        object: &Value,
        kept: &ObjectProgress,
        now: Timestamp,
    ) -> anyhow::Result<Vec<Finding>> {
        let json = serde_json::to_vec(object)?;
        let judgement = inspect::judge(self.forwarder.plan(), &route.name, &json)?;
        let namespace = address.namespace.as_deref();
        let mut findings = selection::of(namespace, route, &labels_of(object), &json, judgement, kept.uid.is_some())?;
        let selector = &route.watch.field_selector;
        findings.extend(selection::field_selector_result(selector, selector.matches(|field| field_of(object, field))));
        findings.extend(waiting::lingering(route, kept, now));
        if findings.iter().any(Finding::is_stop) {
            findings.extend(self.at_target(route, address, kept));
            return Ok(findings);
        }
        findings.extend(selection::fields(route, &json)?);
        findings.extend(waiting::group(kept));
        match waiting::timer(route, kept, now) {
            Some(timer) => findings.push(timer),
            None => findings.extend(self.unsent(route, address, kept)),
        }
        Ok(findings)
    }

    /// Why an object that waits for no timer has sent nothing.
    fn unsent(&self, route: &Route, address: &Address, kept: &ObjectProgress) -> Vec<Finding> {
        if let Some(finding) = self.at_target(route, address, kept) {
            return vec![finding];
        }
        let nothing_new = Check::Backlog.stop("nothing that the route sends has happened since the last `expect`");
        [waiting::withheld(route), vec![nothing_new]].concat()
    }

    fn at_target(&self, route: &Route, address: &Address, kept: &ObjectProgress) -> Option<Finding> {
        if kept.owed.is_some() {
            let is_down = self.targets.down.contains(&**route.name);
            let reason = if is_down { "its target is down" } else { "its last try failed; `wait` for the next" };
            return Some(Check::Backlog.stop(format!("an event is owed, and {reason}")));
        }
        let reason = self.targets.reasons.get(&(route.name.to_string(), address.to_string()))?;
        Some(Check::DryRun.stop(format!("the function did nothing with its last event: {reason}")))
    }
}
