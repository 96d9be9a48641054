//! `doctor`'s checks of API servers, watched kinds, namespaces and RBAC permissions.

use std::collections::BTreeSet;

use watchpost_checkup::{Checkup, Shell};
use watchpost_cloud::Fleet;
use watchpost_config::{Name, NamespacedName, Route, did_you_mean};
use watchpost_kubernetes::{Connection, Error, Rule};

use super::{Args, Visibility, forwarder};
use crate::{fields, output::count, rights, routes, setup::Setup};

/// A user whose permissions are to be checked.
struct Principal<'a> {
    /// The user to ask the API server about. `None` means the connection's own user.
    other: Option<&'a str>,
    user: &'a str,
    /// The component that needs the permissions, such as `the forwarder`.
    component: &'a str,
    fix: String,
}

pub async fn own(setup: &Setup, args: &Args, checkup: &mut Checkup) -> anyhow::Result<Visibility> {
    let title = format!("Cluster {}", setup.cluster()?);
    let signed_in = async {
        let connection = setup.connection().await?;
        anyhow::Ok((connection.user().await?, connection))
    };
    let signed_in = signed_in.await;
    checkup.section(
        title,
        signed_in.as_ref().map_or("your kubeconfig".into(), |(user, _)| format!("your kubeconfig's user {user}")),
    );
    let Some((user, connection)) =
        checkup.require(signed_in, "set KUBECONFIG or --context so that `kubectl auth whoami` works")
    else {
        return Ok(Visibility::default());
    };
    checkup.fine("the API server answers");

    let mut is_readable = true;
    for route in routes::all(setup) {
        is_readable &= kind(&connection, &route, checkup).await;
    }
    for (route, path) in fields::wrong(&connection, &routes::all(setup)).await? {
        checkup.problem(format_args!("route {route} would be held: {}", path.fault), path.fix);
    }
    if is_readable {
        namespaces(setup, &connection, checkup).await;
    }
    let lease = args.lease.resolve(&setup.config.checkpoint, connection.default_namespace())?;
    // Report a missing namespace before missing permissions, since a Role can't be created until its namespace exists.
    let is_seen = forwarder::examine(setup, &connection, lease.as_ref(), checkup).await;
    let rules = rights::of_forwarder(setup, lease.clone());
    let other = args.user.as_deref();
    let user = other.unwrap_or(&user);
    let principal =
        Principal { other, user, component: "the forwarder", fix: grant(setup, user, lease.as_ref()).as_fix() };
    let is_allowed = permissions(&connection, &principal, &rules, checkup).await;
    Ok(Visibility { can_list: is_readable && (is_allowed || other.is_some()), is_forwarder_hidden: !is_seen })
}

/// Checks each entry of `clusters:`, connecting as a function outside the forwarder would.
pub async fn fleet(setup: &Setup, checkup: &mut Checkup) {
    let config = &setup.config;
    let fleet = Fleet::new(&setup.config.clusters);
    for name in config.clusters.keys() {
        #[cfg(feature = "aws")]
        if let Some(role) = &config.clusters[name].aws.role_arn {
            checkup.section(format_args!("The AWS role for {name}"), "your AWS credentials");
            let assumed =
                watchpost_cloud::aws::caller(fleet.aws(name).await).await.map(|_| format!("{role} can be assumed"));
            checkup.check(assumed, format_args!("let {role} trust the function's role, and yours to check it"));
        }
        let Some(connection) = fleet.connection(name).await.transpose() else { continue };
        checkup.section(format_args!("The connection to {name}"), format_args!("the credentials in clusters.{name}"));
        let signed_in = async {
            let connection = connection?;
            anyhow::Ok((connection.user().await?, connection))
        };
        let fix = format!("correct clusters.{name}.api, and let that identity into the cluster");
        let Some((user, connection)) = checkup.require(signed_in.await, fix) else { continue };
        checkup.fine(format_args!("the API server knows it as {user}"));
        for (function, settings) in config.functions.iter().filter(|(_, settings)| !Setup::is_local(&**settings)) {
            let fix = format!(
                "in {name}, apply the chart or `watchpost rbac`, and put {user} in the group watchpost:{function}"
            );
            let principal = Principal { other: None, user: &user, component: function, fix };
            permissions(&connection, &principal, &settings.needs(name).kubernetes, checkup).await;
        }
    }
}

async fn kind(connection: &Connection, Route { name, watch, .. }: &Route, checkup: &mut Checkup) -> bool {
    let about = format!("route {}", **name);
    let kind = &watch.kind;
    match connection.discover(&watch.api_version, kind).await {
        Err(Error::UnknownKind(_)) if watch.optional => checkup.note(format_args!("{about}: {kind} is not served yet")),
        Err(error) => {
            checkup.problem(
                format_args!("{about}: {error}"),
                "install or upgrade its CRD, or correct `apiVersion` and `kind`",
            );
            return false;
        }
        Ok(found) if !found.can_be_watched() => {
            checkup.problem(
                format_args!("{about}: this kind can't be watched"),
                "choose one that `kubectl api-resources --verbs=watch` lists",
            );
            return false;
        }
        Ok(found) if !found.namespaced && !watch.namespaces.is_empty() => {
            checkup.problem(format_args!("{about}: {kind} has no namespaces"), "remove `namespaces`");
            return false;
        }
        Ok(found) if found.plural != watch.plural() => checkup.problem(
            format_args!("{about}: roles would name {}, which is not its resource", watch.plural()),
            format_args!("add `resource: {}` to its `watch`", found.plural),
        ),
        Ok(_) => checkup.fine(format_args!("{about}: the cluster has the kind {kind}")),
    }
    true
}

/// Reports namespaces that a route names but that don't exist. The API server accepts a watch on any namespace, so a
/// misspelled one would just look empty.
async fn namespaces(setup: &Setup, connection: &Connection, checkup: &mut Checkup) {
    let Ok(found) = connection.api("v1", "namespaces").list_metadata("").await else { return };
    let existing: BTreeSet<_> = found.iter().map(|namespace| namespace.name.as_str()).collect();
    let is_missing = |name: &&Name| !existing.contains(&***name);
    for Route { name, watch, .. } in routes::all(setup) {
        let likely = |missing: &Name| did_you_mean(missing, existing.iter().copied());
        for missing in watch.namespaces.iter().filter(is_missing) {
            let fix = likely(missing).unwrap_or_else(|| "create it, or correct `namespaces`".into());
            checkup.problem(format_args!("route {}: there is no namespace {missing}", *name), fix);
        }
        for missing in watch.exclude_namespaces.iter().filter(is_missing) {
            let hint = likely(missing).map(|fix| format!("; {fix}")).unwrap_or_default();
            checkup.note(format_args!("route {}: there is no namespace {missing} to exclude{hint}", *name));
        }
    }
}

/// Checks `rules` for the principal, and returns true if all of them are allowed.
async fn permissions(
    connection: &Connection,
    principal: &Principal<'_>,
    rules: &[Rule],
    checkup: &mut Checkup,
) -> bool {
    let Principal { other, user, component, fix } = principal;
    let hint = "ask for the right to create SubjectAccessReviews, or leave out --as";
    let Some(missing) = checkup.require(connection.forbidden(*other, rules).await, hint) else { return false };
    if !missing.is_empty() {
        checkup.problem(format_args!("for {component}, {user} can't {}", missing.join(", ")), fix);
        return false;
    }
    let permissions: BTreeSet<_> =
        rules.iter().flat_map(|rule| rule.verbs.iter().map(move |verb| (rule, verb))).collect();
    checkup.fine(format_args!("{user} has the {} that {component} needs", count(permissions.len(), "permission")));
    true
}

/// The shell command that grants `user` the permissions that the forwarder needs.
fn grant(setup: &Setup, user: &str, lease: Option<&NamespacedName>) -> Shell {
    let rbac = setup.watchpost().words("rbac").option("--leader-elect --lease", lease);
    let rbac = match user.strip_prefix("system:serviceaccount:").and_then(|account| account.split_once(':')) {
        Some((namespace, name)) => rbac.words("--namespace").value(namespace).words("--name").value(name),
        None => rbac.words("--user").value(user),
    };
    rbac.piped_to(&setup.kubectl().words("apply -f -"))
}
