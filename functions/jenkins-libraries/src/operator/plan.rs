//! Decides which list of libraries each Jenkins gets, and the assignment of each library object.

use super::objects::{Jenkins, SharedLibrary};
use crate::library::{Library, Wanted};

/// The Jenkins and library objects of one namespace, each sorted by name.
pub(super) struct Observed {
    pub servers: Vec<Jenkins>,
    pub libraries: Vec<SharedLibrary>,
    pub terminating: bool,
    /// The Jenkins that the relay's ConfigMap already belongs to.
    pub relay_owner: Option<String>,
}

/// What the configured mode requires before a Jenkins is sent its libraries.
#[derive(Clone, Copy)]
pub(super) struct Prerequisites {
    /// Only one Jenkins in a namespace can be served, because there is a single relay ConfigMap or a single URL.
    pub exclusive: bool,
    pub admin_secret: bool,
    /// A Jenkins is served only if it has library objects. Without any, the operator applies the Jenkins' own list.
    pub library_objects: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Assignment {
    /// The library belongs to the target at this index, and shares its result. A library that is being deleted keeps
    /// its finalizer until that target has the new list.
    With(usize),
    /// The library is being deleted, and no Jenkins needs to be updated first.
    Free,
    /// The library's Jenkins is missing or not ready.
    Waiting(String),
    Invalid(String),
}

pub(super) struct Target<'a> {
    pub jenkins: &'a Jenkins,
    pub libraries: Vec<Library>,
    /// Errors in the Jenkins object's own `spec.sharedLibraries`.
    pub problems: Vec<String>,
}

pub(super) struct NamespacePlan<'a> {
    pub targets: Vec<Target<'a>>,
    /// The assignment of each library object, in the order of `Observed::libraries`.
    pub assignments: Vec<Assignment>,
}

pub(super) fn plan(observed: &Observed, prerequisites: Prerequisites) -> NamespacePlan<'_> {
    let Observed { servers, libraries, terminating, relay_owner } = observed;
    let server_of = |library: &SharedLibrary| {
        let found = servers.iter().find(|jenkins| library.owner().is_none_or(|owner| owner == jenkins.metadata.name));
        found
            .filter(|jenkins| jenkins.metadata.deletion_timestamp.is_none() && !terminating)
            .map(|jenkins| &jenkins.metadata.name)
    };
    let members = |name| libraries.iter().enumerate().filter(move |(_, library)| server_of(library) == Some(name));
    let live = || servers.iter().filter(|jenkins| jenkins.metadata.deletion_timestamp.is_none() && !terminating);
    let names = || live().map(|jenkins| &jenkins.metadata.name);
    let in_use = names()
        .find(|name| Some(*name) == relay_owner.as_ref())
        .or_else(|| names().find(|name| members(*name).next().is_some()));
    let chosen = in_use.or_else(|| names().next().filter(|_| !prerequisites.library_objects));

    let orphaned = |library: &SharedLibrary| match library.owner() {
        _ if library.is_leaving() => Assignment::Free,
        Some(owner) => Assignment::Waiting(format!("there is no Jenkins {owner:?} in this namespace")),
        None => Assignment::Waiting("there is no Jenkins in this namespace".into()),
    };
    let mut plan = NamespacePlan { targets: Vec::new(), assignments: libraries.iter().map(orphaned).collect() };
    for jenkins in live() {
        let name = &jenkins.metadata.name;
        if prerequisites.exclusive && chosen != Some(name) {
            for (at, _) in members(name).filter(|(_, library)| !library.is_leaving()) {
                let chosen = chosen.map_or("", String::as_str);
                plan.assignments[at] = Assignment::Invalid(format!(
                    "only one Jenkins in a namespace can be served, and that is {chosen:?}"
                ));
            }
        } else if let Some(reason) = unready(jenkins, prerequisites) {
            members(name).for_each(|(at, _)| plan.assignments[at] = Assignment::Waiting(reason.into()));
        } else {
            let mut wanted = Wanted::default();
            let own = jenkins.spec.shared_libraries.iter().flatten();
            let problems = own.filter_map(|library| wanted.add(library, format!("Jenkins {name}")).err()).collect();
            for (at, library) in members(name) {
                let declarer = format!("JenkinsSharedLibrary {}", library.metadata.name);
                let added = if library.is_leaving() { Ok(()) } else { wanted.add(&library.spec.library, declarer) };
                plan.assignments[at] =
                    added.map_or_else(Assignment::Invalid, |()| Assignment::With(plan.targets.len()));
            }
            plan.targets.push(Target { jenkins, libraries: wanted.into_list(), problems });
        }
    }
    plan
}

fn unready(jenkins: &Jenkins, prerequisites: Prerequisites) -> Option<&'static str> {
    if jenkins.status.status != "ready" {
        // Keep the operator's exact wording, since people search and alert on it.
        return Some("root jenkins is not ready");
    }
    if prerequisites.admin_secret && jenkins.status.admin_secret_name.is_empty() {
        return Some("root jenkins has no admin secret yet");
    }
    None
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::{Assignment::*, *};

    const DIRECT: Prerequisites = Prerequisites { exclusive: false, admin_secret: false, library_objects: false };
    const RELAY: Prerequisites = Prerequisites { exclusive: true, admin_secret: false, library_objects: true };
    const GONE: &str = "2026-01-01T00:00:00Z";

    fn jenkins(name: &str) -> Value {
        json!({"metadata": {"name": name}, "spec": {"sharedLibraries": [{"name": "base", "url": "u"}]}, "status": {"status": "ready"}})
    }

    fn library(object: &str, name: &str, owner: Option<&str>) -> Value {
        json!({"metadata": {"name": object}, "spec": {"name": name, "url": "u", "ownerName": owner}})
    }

    fn with(mut object: Value, section: &str, key: &str, value: impl Into<Value>) -> Value {
        object[section][key] = value.into();
        object
    }

    fn observe(servers: &[Value], libraries: &[Value]) -> Observed {
        let (servers, libraries) =
            (Vec::deserialize(json!(servers)).unwrap(), Vec::deserialize(json!(libraries)).unwrap());
        Observed { servers, libraries, terminating: false, relay_owner: None }
    }

    fn lists(plan: &NamespacePlan) -> Vec<String> {
        let names = |target: &Target| {
            let name = |library: &Library| format!("{}{}", library.name, if library.faulty { "(kept)" } else { "" });
            target.libraries.iter().map(name).collect::<Vec<_>>().join(" ")
        };
        plan.targets.iter().map(|target| format!("{}: {}", target.jenkins.metadata.name, names(target))).collect()
    }

    #[test]
    fn a_library_goes_to_its_owner_reference_else_its_owner_name_else_the_first_jenkins() {
        let referenced = with(
            library("x", "x", Some("a")),
            "metadata",
            "ownerReferences",
            json!([{"kind": "Other", "name": "a"}, {"kind": "Jenkins", "name": "b"}]),
        );
        let observed = observe(
            &[jenkins("a"), jenkins("b")],
            &[referenced, library("y", "y", Some("b")), library("z", "z", None), library("w", "w", Some("c"))],
        );
        let plan = plan(&observed, DIRECT);
        assert_eq!(lists(&plan), ["a: base z", "b: base x y"]);
        assert_eq!(plan.assignments[3], Waiting(r#"there is no Jenkins "c" in this namespace"#.into()));
    }

    #[test]
    fn a_blank_url_or_a_repeated_name_is_that_objects_fault_alone() {
        let blank = with(library("a", "a", None), "spec", "url", " ");
        let observed = observe(
            &[jenkins("main")],
            &[blank, library("b", "base", None), library("c", "steps", None), library("d", "steps", None)],
        );
        let plan = plan(&observed, DIRECT);
        assert_eq!(lists(&plan), ["main: base steps a(kept)"]);
        let expected = [
            Invalid("the library's url is blank".into()),
            Invalid(r#"the library name "base" is already declared by Jenkins main"#.into()),
            With(0),
            Invalid(r#"the library name "steps" is already declared by JenkinsSharedLibrary c"#.into()),
        ];
        assert_eq!(plan.assignments, expected);
    }

    #[test]
    fn a_leaving_library_waits_only_for_a_jenkins_that_will_stay() {
        let leaving = [with(library("x", "x", None), "metadata", "deletionTimestamp", GONE)];
        let assignment = |observed: Observed| plan(&observed, RELAY).assignments.remove(0);
        let unready = [with(jenkins("a"), "status", "status", "configuring")];
        assert_eq!(lists(&plan(&observe(&[jenkins("a")], &leaving), RELAY)), ["a: base"]);
        assert_eq!(assignment(observe(&unready, &leaving)), Waiting("root jenkins is not ready".into()));
        assert_eq!(assignment(Observed { terminating: true, ..observe(&unready, &leaving) }), Free);
        assert_eq!(assignment(observe(&[with(jenkins("a"), "metadata", "deletionTimestamp", GONE)], &leaving)), Free);
        assert_eq!(assignment(observe(&[], &leaving)), Free);
    }

    #[test]
    fn the_relay_serves_one_jenkins_and_keeps_to_it() {
        let (servers, libraries) =
            ([jenkins("a"), jenkins("b")], [library("x", "x", Some("a")), library("y", "y", Some("b"))]);
        assert!(plan(&observe(&servers, &[]), RELAY).targets.is_empty());
        assert_eq!(lists(&plan(&observe(&servers, &libraries[1..]), RELAY)), ["b: base y"]);
        let observed = Observed { relay_owner: Some("b".into()), ..observe(&servers, &libraries) };
        assert_eq!(
            plan(&observed, RELAY).assignments,
            [Invalid(r#"only one Jenkins in a namespace can be served, and that is "b""#.into()), With(0)]
        );
    }
}
