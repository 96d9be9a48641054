//! Reads what a hook's expressions name besides the event: related objects, and logs.
//!
//! A tenant can write any reference into an Event or an owner. So an object is read only from the event's own namespace
//! or from outside all namespaces, must have the uid that was given, and is never a Secret.

mod recent;

use std::{sync::Arc, time::Duration};

use serde_json::Value;
use tokio::time::timeout;
use watchpost_event::{Event, Verbatim};
use watchpost_expression::{self as expression, OBJECT, Reference};
use watchpost_kubernetes::{Connection, Error, Resource, Rule, kube::api::LogParams};
use watchpost_runtime::{Context, Failure};

use crate::{
    hook::Hook,
    variables::{INVOLVED_OBJECT, NAMESPACE_OBJECT, Variables, WORKLOAD_OBJECT},
};
use recent::Recent;

const LOG_LINES: i64 = 20;
/// How much of those lines is fetched, and how much of its end is kept.
const FETCHED_LOG_BYTES: i64 = 256 << 10;
const KEPT_LOG_BYTES: usize = 3000;
/// An alert goes without its logs rather than wait longer for them.
const LOG_TIMEOUT: Duration = Duration::from_secs(5);

/// Makes the reads of all hooks, so that a burst shares them. Each key begins with the cluster's name.
#[derive(Default)]
pub(crate) struct Reader {
    kinds: Recent<[String; 3], Option<Resource>>,
    objects: Recent<(String, Option<String>, Reference), Arc<Value>>,
}

/// The objects that a hook's expressions name for this event, by variable. `None` where the event has no such object.
pub(crate) fn references(hook: &Hook, event: &Event, object: &Value) -> Vec<(&'static str, Option<Reference>)> {
    let namespace = event.object.namespace.clone().map(|name| Reference {
        api_version: "v1".into(),
        kind: "Namespace".into(),
        namespace: None,
        name,
        uid: None,
    });
    let all = [
        (NAMESPACE_OBJECT, namespace),
        (WORKLOAD_OBJECT, Some(Reference::workload_of(object))),
        (INVOLVED_OBJECT, Reference::involved_in(object)),
    ];
    let is_allowed = |reference: &Reference| {
        let is_nearby = reference.namespace.is_none() || reference.namespace == event.object.namespace;
        is_nearby && reference.kind != "Secret" && !reference.name.is_empty()
    };
    let named = all.into_iter().filter(|(variable, _)| hook.uses(event.change, variable));
    named.map(|(variable, reference)| (variable, reference.filter(is_allowed))).collect()
}

impl Reader {
    /// Sets each variable that names an object. One that has gone is null.
    pub async fn add_objects(
        &self,
        variables: &mut Variables,
        hook: &Hook,
        event: &Event,
        context: &Context,
    ) -> Result<(), Failure> {
        for (variable, reference) in references(hook, event, variables.get(OBJECT)) {
            let object = match reference {
                Some(reference) => self.object(reference, &hook.rules, event, context).await,
                None => Ok(Value::Null),
            };
            variables.set(variable, object.map_err(|failure| failure.about(format_args!("`{variable}`")))?);
        }
        Ok(())
    }

    async fn object(
        &self,
        reference: Reference,
        rules: &[Rule],
        event: &Event,
        context: &Context,
    ) -> Result<Value, Failure> {
        let connection = context.connection(event).await?;
        let Reference { api_version, kind, name, .. } = &reference;
        let discover = async {
            match connection.discover(api_version, kind).await {
                Err(Error::UnknownKind(_)) => Ok(None),
                found => found.map(Some),
            }
        };
        let key = [event.cluster.clone(), api_version.clone(), kind.clone()];
        let Some(resource) = self.kinds.get(key, context.now(), discover).await? else { return Ok(Value::Null) };
        let namespace = event.object.namespace.as_deref().filter(|_| resource.namespaced);
        if resource.namespaced && namespace.is_none() {
            return Ok(Value::Null);
        }

        // Under wider rights, as on a laptop, a hook must read no more than it could when deployed.
        let wanted = Rule::new(api_version, &resource.plural, "get");
        let grants = |rule: &Rule| {
            let is_in_scope = rule.namespace.is_none() || rule.namespace == event.object.namespace;
            let has_name = rule.name.as_ref().is_none_or(|only| only == name);
            rule.group == wanted.group && rule.resource == wanted.resource && is_in_scope && has_name
        };
        if !rules.iter().any(grants) {
            let Rule { group, resource, .. } = wanted;
            return Err(Failure::of_message(format!(
                "the hook may not read a {kind}; add to its `permissions`: {{apiGroups: [{group:?}], resources: [{resource}], verbs: [get]}}"
            )));
        }

        let read = async { read(&connection, &resource.plural, namespace, &reference).await.map(Arc::new) };
        let key = (event.cluster.clone(), namespace.map(Into::into), reference.clone());
        match self.objects.get(key, context.now(), read).await {
            Ok(object) => Ok(Value::clone(&object)),
            // Other events may be about a kind or a namespace that we may read.
            Err(error) if error.is(403) => {
                Err(Failure::of_message(format!("{error}; grant what `watchpost rbac` prints")))
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// Null if the object has gone, or another has its name.
async fn read(
    connection: &Connection,
    plural: &str,
    namespace: Option<&str>,
    reference: &Reference,
) -> Result<Value, Error> {
    let api = connection.api(&reference.api_version, plural).within(namespace);
    let Verbatim(mut object) = api.get(&reference.name).await?.unwrap_or_default();
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("managedFields");
    }
    let is_the_same = reference.uid.as_ref().is_none_or(|uid| object["metadata"]["uid"] == **uid);
    Ok(if is_the_same { object } else { Value::Null })
}

/// The last lines of the container that failed, or empty text if they can't be had.
pub(crate) async fn logs(object: &Value, event: &Event, context: &Context) -> String {
    let pod = Reference::involved_in(object).unwrap_or_else(|| Reference::to(object));
    if pod.kind != "Pod" || pod.namespace.is_none() || pod.namespace != event.object.namespace {
        return String::new();
    }
    let too_slow = Failure::retry("the API server or the kubelet is too slow");
    match timeout(LOG_TIMEOUT, read_log(&pod, event, context)).await.unwrap_or(Err(too_slow)) {
        Ok(log) => end_of(&log),
        Err(reason) => {
            tracing::warn!(pod = pod.name, %reason, "can't read the logs, so the message goes without them");
            String::new()
        }
    }
}

async fn read_log(pod: &Reference, event: &Event, context: &Context) -> Result<String, Failure> {
    let connection = context.connection(event).await?;
    let namespace = pod.namespace.as_deref();
    // The container may have started again since the event, so the Pod as it is now says which run failed.
    let Some(failure) = expression::Failure::of(&read(&connection, "pods", namespace, pod).await?) else {
        return Ok(String::new());
    };
    let params = LogParams {
        container: Some(failure.container),
        previous: failure.is_previous_run,
        tail_lines: Some(LOG_LINES),
        limit_bytes: Some(FETCHED_LOG_BYTES),
        ..LogParams::default()
    };
    match connection.api("v1", "pods").within(namespace).log(&pod.name, &params).await {
        // The container has never run, or the Pod has just gone.
        Err(error) if error.is(400) || error.is(404) => Ok(String::new()),
        log => Ok(log?),
    }
}

/// The end of a log, without its colours.
fn end_of(log: &str) -> String {
    let plain = anstream::adapter::strip_str(log).to_string();
    let plain = plain.trim_end();
    plain[plain.ceil_char_boundary(plain.len().saturating_sub(KEPT_LOG_BYTES))..].into()
}
