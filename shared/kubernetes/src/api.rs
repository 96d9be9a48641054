//! Reads and writes on one resource.
//!
//! kube builds each request, as it does for [`kube::Api`], and our [`Connection`] sends it. `kube::Api` itself logs a
//! body that it can't parse, which may be a Secret, and drops the `Retry-After` of a refusal.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::{
    api::{DeleteParams, GetParams, ListParams, LogParams, Patch, PatchParams, PostParams, Preconditions},
    core::{Request, request},
};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;
use watchpost_event::Identity;

use crate::{
    Connection, Error,
    paths::{escape, group_path},
};

/// The name under which our writes appear in `managedFields`.
pub const FIELD_MANAGER: &str = "watchpost";
const PAGE_SIZE: u32 = 100;

/// A request, or the reason why kube would not build it.
type Built = Result<http::Request<Vec<u8>>, request::Error>;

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

#[derive(Deserialize)]
struct Page<T> {
    items: Option<Vec<T>>,
    metadata: ListMeta,
}

/// One resource on one connection. Every call has a deadline. Writes are by the manager `watchpost`, unless another is given.
#[derive(Clone)]
pub struct Api {
    connection: Connection,
    group_path: String,
    namespace: Option<String>,
    plural: String,
    manager: String,
    dry_run: bool,
}

impl Connection {
    /// The objects of one resource, in every namespace until [`Api::within`] narrows it.
    pub fn api(&self, api_version: &str, plural: &str) -> Api {
        Api {
            connection: self.clone(),
            group_path: group_path(api_version),
            namespace: None,
            plural: plural.into(),
            manager: FIELD_MANAGER.into(),
            dry_run: false,
        }
    }
}

impl Api {
    /// Narrows to one namespace; `None` is for cluster-scoped kinds.
    #[must_use]
    pub fn within<'a>(self, namespace: impl Into<Option<&'a str>>) -> Self {
        Self { namespace: namespace.into().map(Into::into), ..self }
    }

    /// Makes writes in the name of this field manager.
    #[must_use]
    pub fn managed_by(self, manager: &str) -> Self {
        Self { manager: manager.into(), ..self }
    }

    /// With `dry_run`, the server only says what each write would do.
    #[must_use]
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    fn post_params(&self) -> PostParams {
        PostParams { field_manager: Some(self.manager.clone()), dry_run: self.dry_run }
    }

    fn patch_params(&self) -> PatchParams {
        PatchParams { field_manager: Some(self.manager.clone()), dry_run: self.dry_run, ..PatchParams::default() }
    }

    /// The path of the collection.
    pub fn path(&self) -> String {
        let scope = self.namespace.as_ref().map(|namespace| format!("/namespaces/{}", escape(namespace)));
        format!("{}{}/{}", self.group_path, scope.unwrap_or_default(), escape(&self.plural))
    }

    fn request(&self) -> Request {
        Request::new(self.path())
    }

    async fn send<T: DeserializeOwned>(&self, request: Built) -> Result<T, Error> {
        self.connection.call(request.map_err(Error::unreachable)?).await
    }

    /// The object, or `None` if there is none of that name.
    pub async fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        match self.request().get(name, &GetParams::default()) {
            // No object can have the name, as with `..`.
            Err(request::Error::Validation(_)) => Ok(None),
            request => unless_missing(self.send(request).await),
        }
    }

    /// The object's metadata, or `None` if there is none of that name.
    pub async fn metadata(&self, name: &str) -> Result<Option<Meta>, Error> {
        Ok(self.get::<OnlyMetadata>(name).await?.map(|object| object.metadata))
    }

    /// A Pod's log.
    pub async fn log(&self, name: &str, params: &LogParams) -> Result<String, Error> {
        let request = self.request().logs(name, params).map_err(Error::unreachable)?;
        Ok(String::from_utf8_lossy(&self.connection.fetch(request).await?).into_owned())
    }

    /// Every object that a label selector matches; an empty one matches all.
    pub async fn list<T: DeserializeOwned>(&self, selector: &str) -> Result<Vec<T>, Error> {
        self.list_in_pages_of(PAGE_SIZE, selector).await
    }

    /// Like [`Api::list`], for objects so large that fewer should be in one reply.
    pub async fn list_in_pages_of<T: DeserializeOwned>(&self, size: u32, selector: &str) -> Result<Vec<T>, Error> {
        self.pages(Request::list, ListParams::default().labels(selector).limit(size)).await
    }

    /// Like [`Api::list`], with a field selector too.
    pub async fn list_where<T: DeserializeOwned>(&self, labels: &str, fields: &str) -> Result<Vec<T>, Error> {
        self.pages(Request::list, ListParams::default().labels(labels).fields(fields).limit(PAGE_SIZE)).await
    }

    /// Up to `count` of the objects.
    pub async fn first<T: DeserializeOwned>(&self, count: u32) -> Result<Vec<T>, Error> {
        let page: Page<T> = self.send(self.request().list(&ListParams::default().limit(count))).await?;
        Ok(page.items.unwrap_or_default())
    }

    /// Like [`Api::list`], but the server sends nothing beyond metadata.
    pub async fn list_metadata(&self, selector: &str) -> Result<Vec<Meta>, Error> {
        let items: Vec<OnlyMetadata> =
            self.pages(Request::list_metadata, ListParams::default().labels(selector).limit(PAGE_SIZE)).await?;
        Ok(items.into_iter().map(|item| item.metadata).collect())
    }

    async fn pages<T: DeserializeOwned>(
        &self,
        list: fn(&Request, &ListParams) -> Built,
        mut params: ListParams,
    ) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        loop {
            let page: Page<T> = self.send(list(&self.request(), &params)).await?;
            all.extend(page.items.into_iter().flatten());
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(all);
            }
        }
    }

    /// Creates an object. A 409 means that the name is taken.
    pub async fn create<T: DeserializeOwned>(&self, object: &impl Serialize) -> Result<T, Error> {
        self.send(self.request().create(&self.post_params(), to_json(object)?)).await
    }

    /// Replaces an object. A 409 means that it has moved past its `resourceVersion`.
    pub async fn replace<T: DeserializeOwned>(&self, name: &str, object: &impl Serialize) -> Result<T, Error> {
        self.send(self.request().replace(name, &self.post_params(), to_json(object)?)).await
    }

    /// Sends a JSON merge patch. With `metadata.resourceVersion` in it, a 409 means a lost race.
    pub async fn patch<T: DeserializeOwned>(&self, name: &str, patch: &Value) -> Result<T, Error> {
        self.send(self.request().patch(name, &self.patch_params(), &Patch::Merge(patch))).await
    }

    /// Sends a JSON merge patch to the status subresource.
    pub async fn patch_status<T: DeserializeOwned>(&self, name: &str, patch: &Value) -> Result<T, Error> {
        self.send(self.request().patch_subresource("status", name, &self.patch_params(), &Patch::Merge(patch))).await
    }

    /// A server-side apply that overrides other managers. With `dry_run` the server only says what would result.
    pub async fn apply(&self, name: &str, object: &Value, manager: &str, dry_run: bool) -> Result<Value, Error> {
        let params = PatchParams { dry_run, ..PatchParams::apply(manager).force() };
        self.send(self.request().patch(name, &params, &Patch::Apply(object))).await
    }

    /// A server-side apply that refuses unknown fields. A 409 means that another manager has one of the fields.
    pub async fn apply_unforced(&self, name: &str, object: &Value) -> Result<Value, Error> {
        self.send(self.request().patch(name, &self.patch_params().validation_strict(), &Patch::Apply(object))).await
    }

    /// Posts through the API server's proxy to `target`, a Service as `NAME:PORT`, and ignores the reply's body.
    pub async fn post_through(&self, target: &str, body: &Value) -> Result<(), Error> {
        let request = self.request().create_subresource("proxy/", target, &PostParams::default(), to_json(body)?);
        self.connection.fetch(request.map_err(Error::unreachable)?).await.map(drop)
    }

    /// Deletes the object with this uid. It succeeds if the object is gone, and is a conflict if another has its name.
    pub async fn delete(&self, object: &Meta) -> Result<(), Error> {
        let same_object = Preconditions { uid: Some(object.uid.clone()), resource_version: None };
        self.delete_with(&object.name, DeleteParams::default().preconditions(same_object)).await
    }

    /// Deletes an object and its dependents. It is a conflict if the object has changed since `object` was read.
    pub async fn delete_unchanged(&self, object: &Meta) -> Result<(), Error> {
        let Meta { name, uid, resource_version, .. } = object.clone();
        let same_state = Preconditions { uid: Some(uid), resource_version: Some(resource_version) };
        self.delete_with(&name, DeleteParams::background().preconditions(same_state)).await
    }

    async fn delete_with(&self, name: &str, params: DeleteParams) -> Result<(), Error> {
        let request = self.request().delete(name, &DeleteParams { dry_run: self.dry_run, ..params });
        unless_missing::<IgnoredAny>(self.send(request).await).map(drop)
    }
}

fn to_json(body: &impl Serialize) -> Result<Vec<u8>, Error> {
    serde_json::to_vec(body).map_err(Error::unreachable)
}

fn unless_missing<T>(reply: Result<T, Error>) -> Result<Option<T>, Error> {
    match reply {
        Err(error) if error.is(404) => Ok(None),
        reply => reply.map(Some),
    }
}
