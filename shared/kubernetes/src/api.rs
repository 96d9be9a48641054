//! Reads and writes on one resource.

use std::collections::BTreeMap;

use http::Method;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Value, json};
use url::form_urlencoded;
use watchpost_event::Identity;

use crate::{
    Connection, Error,
    connection::JSON,
    paths::{escape, group_path},
};

/// The name under which our writes appear in `managedFields`.
pub const FIELD_MANAGER: &str = "watchpost";
const PAGE_SIZE: u32 = 100;
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// The parts of an object's metadata that functions decide on.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub namespace: Option<String>,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<Value>,
    pub managed_fields: Vec<Value>,
}

impl Meta {
    /// The identity of the object that has this metadata.
    pub fn identity(&self, api_version: &str, kind: &str) -> Identity {
        let Self { namespace, name, uid, resource_version, .. } = self.clone();
        Identity { api_version: api_version.into(), kind: kind.into(), namespace, name, uid, resource_version }
    }
}

#[derive(Deserialize)]
struct OnlyMetadata {
    metadata: Meta,
}

/// One resource on one connection. Every call has a deadline. Writes other than `apply` are by the manager `watchpost`.
#[derive(Clone)]
pub struct Api {
    connection: Connection,
    group_path: String,
    namespace: Option<String>,
    plural: String,
}

impl Connection {
    /// The objects of one resource, in every namespace until [`Api::within`] narrows it.
    pub fn api(&self, api_version: &str, plural: &str) -> Api {
        Api { connection: self.clone(), group_path: group_path(api_version), namespace: None, plural: plural.into() }
    }
}

impl Api {
    /// Narrows to one namespace; `None` is for cluster-scoped kinds.
    #[must_use]
    pub fn within<'a>(self, namespace: impl Into<Option<&'a str>>) -> Self {
        Self { namespace: namespace.into().map(Into::into), ..self }
    }

    /// The collection's path with a query. Parameters with no value are left out.
    pub fn url(&self, query: &[(&str, &str)]) -> String {
        self.url_of(&[], query)
    }

    fn url_of(&self, below: &[&str], query: &[(&str, &str)]) -> String {
        let scope = self.namespace.iter().flat_map(|namespace| ["namespaces", namespace]);
        let segments = scope.chain([self.plural.as_str()]).chain(below.iter().copied());
        let path = segments.fold(self.group_path.clone(), |path, segment| format!("{path}/{}", escape(segment)));
        let mut encoded = form_urlencoded::Serializer::new(String::new());
        let query = encoded.extend_pairs(query.iter().filter(|(_, value)| !value.is_empty())).finish();
        if query.is_empty() { path } else { format!("{path}?{query}") }
    }

    /// The object, or `None` if there is none of that name.
    pub async fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        // No object has such a name, and in a path it would mean another resource.
        if matches!(name, "" | "." | "..") || name.contains('/') {
            return Ok(None);
        }
        unless_missing(self.connection.call(Method::GET, &self.url_of(&[name], &[]), JSON, None).await)
    }

    /// The object's metadata, or `None` if there is none of that name.
    pub async fn metadata(&self, name: &str) -> Result<Option<Meta>, Error> {
        Ok(self.get::<OnlyMetadata>(name).await?.map(|object| object.metadata))
    }

    /// Every object that a label selector matches; an empty one matches all.
    pub async fn list<T: DeserializeOwned>(&self, selector: &str) -> Result<Vec<T>, Error> {
        self.pages(PAGE_SIZE, selector, JSON).await
    }

    /// Like [`Api::list`], for objects so large that fewer should be in one reply.
    pub async fn list_in_pages_of<T: DeserializeOwned>(&self, size: u32, selector: &str) -> Result<Vec<T>, Error> {
        self.pages(size, selector, JSON).await
    }

    /// Like [`Api::list`], but the server sends nothing beyond metadata.
    pub async fn list_metadata(&self, selector: &str) -> Result<Vec<Meta>, Error> {
        Ok(self
            .pages::<OnlyMetadata>(PAGE_SIZE, selector, METADATA_LIST)
            .await?
            .into_iter()
            .map(|item| item.metadata)
            .collect())
    }

    async fn pages<T: DeserializeOwned>(&self, size: u32, selector: &str, accept: &str) -> Result<Vec<T>, Error> {
        #[derive(Deserialize)]
        struct Page<T> {
            items: Option<Vec<T>>,
            metadata: ListMeta,
        }
        let mut all = Vec::new();
        let mut token = String::new();
        loop {
            let url = self.url(&[("labelSelector", selector), ("limit", &size.to_string()), ("continue", &token)]);
            let page: Page<T> = self.connection.call(Method::GET, &url, accept, None).await?;
            all.extend(page.items.into_iter().flatten());
            token = page.metadata.continue_.unwrap_or_default();
            if token.is_empty() {
                return Ok(all);
            }
        }
    }

    /// Creates an object. A 409 means that the name is taken.
    pub async fn create<T: DeserializeOwned>(&self, object: &impl Serialize) -> Result<T, Error> {
        self.write(Method::POST, &[], JSON, object).await
    }

    /// Replaces an object. A 409 means that it has moved past its `resourceVersion`.
    pub async fn replace<T: DeserializeOwned>(&self, name: &str, object: &impl Serialize) -> Result<T, Error> {
        self.write(Method::PUT, &[name], JSON, object).await
    }

    /// Sends a JSON merge patch. With `metadata.resourceVersion` in it, a 409 means a lost race.
    pub async fn patch<T: DeserializeOwned>(&self, name: &str, patch: &Value) -> Result<T, Error> {
        self.write(Method::PATCH, &[name], "application/merge-patch+json", patch).await
    }

    /// Sends a JSON merge patch to the status subresource.
    pub async fn patch_status<T: DeserializeOwned>(&self, name: &str, patch: &Value) -> Result<T, Error> {
        self.write(Method::PATCH, &[name, "status"], "application/merge-patch+json", patch).await
    }

    /// A server-side apply that overrides other managers. With `dry_run` the server only says what would result.
    pub async fn apply(&self, name: &str, object: &Value, manager: &str, dry_run: bool) -> Result<Value, Error> {
        let url = self.url_of(
            &[name],
            &[("fieldManager", manager), ("force", "true"), ("dryRun", if dry_run { "All" } else { "" })],
        );
        self.connection
            .call(Method::PATCH, &url, JSON, Some(("application/apply-patch+yaml", object.to_string().into())))
            .await
    }

    /// Posts through the API server's proxy to `target`, a Service as `NAME:PORT`, and ignores the reply's body.
    pub async fn post_through(&self, target: &str, body: &Value) -> Result<(), Error> {
        let url = self.url_of(&[target, "proxy", ""], &[]);
        self.connection.fetch(Method::POST, &url, "*/*", Some((JSON, body.to_string().into()))).await.map(drop)
    }

    /// Deletes the object with this uid. It succeeds if the object is gone, and is a conflict if another has its name.
    pub async fn delete(&self, object: &Meta) -> Result<(), Error> {
        let body = json!({"preconditions": {"uid": object.uid}}).to_string().into_bytes();
        let url = self.url_of(&[&object.name], &[]);
        unless_missing::<IgnoredAny>(self.connection.call(Method::DELETE, &url, JSON, Some((JSON, body))).await)
            .map(drop)
    }

    async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        below: &[&str],
        content_type: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        let body = serde_json::to_vec(body).map_err(Error::unreachable)?;
        self.connection
            .call(method, &self.url_of(below, &[("fieldManager", FIELD_MANAGER)]), JSON, Some((content_type, body)))
            .await
    }
}

fn unless_missing<T>(reply: Result<T, Error>) -> Result<Option<T>, Error> {
    match reply {
        Err(error) if error.is(404) => Ok(None),
        reply => reply.map(Some),
    }
}
