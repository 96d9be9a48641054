//! The made-up cluster's API, with the calls that functions make.
//!
//! Nothing else writes while a function handles an event, so a write's preconditions always hold and are not checked.

use std::{collections::BTreeMap, convert::Infallible};

use http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use serde_json::{Value, json};
use watchpost_config::{FieldSelector, LabelSelector};
use watchpost_event::Verbatim;
use watchpost_forwarder::simulator::{field_of, labels_of};
use watchpost_kubernetes::{
    Connection,
    kube::{Client, client::Body},
};

use super::{Address, Cluster, Conflict, SharedCluster};
use crate::commands::test::manifest::check_texts;

/// A status and its message.
type Refusal = (StatusCode, String);

pub fn connect(cluster: &SharedCluster) -> Connection {
    let cluster = cluster.clone();
    let service = tower::service_fn(move |request: Request<Body>| {
        let cluster = cluster.clone();
        async move {
            let (head, body) = request.into_parts();
            let Verbatim(body) =
                serde_json::from_slice(&body.collect_bytes().await.unwrap_or_default()).unwrap_or_default();
            let (status, answer) = match cluster.lock().answer(&Request::from_parts(head, body)) {
                Ok(answer) => (StatusCode::OK, answer),
                Err((status, message)) => (
                    status,
                    json!({"kind": "Status", "status": "Failure", "code": status.as_u16(), "message": message}),
                ),
            };
            let mut response = Response::new(Body::from(answer.to_string().into_bytes()));
            *response.status_mut() = status;
            Ok::<_, Infallible>(response)
        }
    });
    Connection::from_client(Client::new(service, "default"))
}

impl Cluster {
    fn answer(&mut self, request: &Request<Value>) -> Result<Value, Refusal> {
        let query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
        let query: BTreeMap<String, String> = query.into_owned().collect();
        let parts: Vec<_> = request.uri().path().split('/').filter(|part| !part.is_empty()).collect();
        let (api_version, rest) = match &parts[..] {
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return Err(not_found()),
        };
        let (namespace, plural, name) = match *rest {
            [] => return Ok(self.kinds.discovery(&api_version)),
            [plural] => (None, plural, ""),
            [plural, name] => (None, plural, name),
            ["namespaces", namespace, plural] => (Some(namespace), plural, ""),
            ["namespaces", namespace, plural, name] => (Some(namespace), plural, name),
            _ => return Err(not_found()),
        };
        let kind = self.kinds.kind(&api_version, plural);
        let address = Address { api_version, kind, namespace: namespace.map(Into::into), name: name.into() };
        match *request.method() {
            Method::GET if name.is_empty() => self.list(&address, &query),
            Method::GET => self.get(&address).cloned().ok_or_else(not_found),
            _ => self.write(address, request, &query),
        }
    }

    /// `of` has the kind, and the namespace if the list is of one.
    fn list(&self, of: &Address, query: &BTreeMap<String, String>) -> Result<Value, Refusal> {
        let parameter = |name| query.get(name).map_or("", String::as_str);
        let bad_request = |problem| (StatusCode::BAD_REQUEST, problem);
        let labels: LabelSelector = parameter("labelSelector").parse().map_err(bad_request)?;
        let fields: FieldSelector = parameter("fieldSelector").parse().map_err(bad_request)?;
        let is_listed = |address: &Address| {
            (address.kind == of.kind && address.api_version == of.api_version)
                && (of.namespace.is_none() || address.namespace == of.namespace)
        };
        let objects = self.objects.iter().filter(|(address, _)| is_listed(address)).map(|(_, stored)| &*stored.object);
        let items = objects
            .filter(|object| fields.matches(|field| field_of(object, field)) && labels.matches(&labels_of(object)));
        Ok(json!({"metadata": {}, "items": items.collect::<Vec<_>>()}))
    }

    fn write(
        &mut self,
        address: Address,
        request: &Request<Value>,
        query: &BTreeMap<String, String>,
    ) -> Result<Value, Refusal> {
        let written = request.body();
        check_texts(written).map_err(|problem| (StatusCode::BAD_REQUEST, problem))?;
        let manager = query.get("fieldManager").map_or("", String::as_str);
        let is_apply = request.headers().get(CONTENT_TYPE).is_some_and(|it| it == "application/apply-patch+yaml");
        let draft = match *request.method() {
            Method::PATCH if is_apply => {
                self.applied(address, manager, written, query.contains_key("force")).map_err(conflict)?
            }
            _ if self.get(&address).is_none() => return Err(not_found()),
            Method::PATCH => self.patched(address, manager, written),
            Method::PUT => self.replaced(address, manager, written),
            Method::DELETE => {
                self.delete(&address);
                return Ok(json!({}));
            }
            _ => return Err((StatusCode::METHOD_NOT_ALLOWED, "a test's cluster takes no such request".into())),
        };
        let result = draft.object.clone();
        if !query.contains_key("dryRun") {
            self.commit(draft);
        }
        Ok(result)
    }
}

fn not_found() -> Refusal {
    (StatusCode::NOT_FOUND, "not found".into())
}

fn conflict(Conflict { manager, field }: Conflict) -> Refusal {
    (StatusCode::CONFLICT, format!("Apply failed with 1 conflict: conflict with {manager:?}: {field}"))
}
