//! One object that a command line names.

use std::fmt;

use anyhow::{bail, ensure};
use watchpost_checkup::Shell;
use watchpost_config::{Name, Route, Watch, did_you_mean};
use watchpost_event::Identity;
use watchpost_kubernetes::{Api, Connection, Meta, Resource};

use crate::targets::{self, Target};

/// A reference to a Kubernetes object, which may not exist.
pub struct Object {
    pub resource: Resource,
    /// `None` for a cluster-scoped kind.
    pub namespace: Option<Name>,
    pub name: String,
}

impl Object {
    /// Parses `KIND/NAME` or `KIND NAME`. The namespace defaults to that of the kubeconfig context.
    pub async fn named(connection: &Connection, words: &[String], namespace: Option<&str>) -> anyhow::Result<Self> {
        let [Target { kind, name: Some(name) }] = targets::parse(words)?[..] else {
            bail!("name one object, as in node/worker-1");
        };
        let mut resources = connection.resolve_all(kind).await?;
        ensure!(resources.len() == 1, "`{kind}` stands for several kinds; name one");
        let resource = resources.remove(0);

        let namespace = resource.namespaced.then(|| namespace.unwrap_or(connection.default_namespace()));
        let namespace = namespace.map(str::parse).transpose().map_err(anyhow::Error::msg)?;
        Ok(Self { resource, namespace, name: name.into() })
    }

    /// The API for the object's collection, at `api_version`.
    pub fn api(&self, connection: &Connection, api_version: &str) -> Api {
        connection.api(api_version, &self.resource.plural).within(self.namespace.as_deref())
    }

    pub async fn metadata(&self, connection: &Connection) -> anyhow::Result<Option<Meta>> {
        Ok(self.api(connection, &self.resource.api_version).metadata(&self.name).await?)
    }

    pub async fn must_exist(&self, connection: &Connection) -> anyhow::Result<()> {
        match self.metadata(connection).await? {
            Some(_) => Ok(()),
            None => Err(self.not_found(connection).await),
        }
    }

    /// Builds the error for a missing object. It suggests an object with the same name in another namespace, or else
    /// one with a similar name in the same namespace.
    pub async fn not_found(&self, connection: &Connection) -> anyhow::Error {
        let Resource { api_version, plural, .. } = &self.resource;
        let listed = match connection.api(api_version, plural).list_metadata("").await {
            Ok(everywhere) => everywhere,
            Err(_) => self.api(connection, api_version).list_metadata("").await.unwrap_or_default(),
        };
        let elsewhere = listed.iter().find(|other| other.name == self.name).and_then(|other| other.namespace.as_ref());
        let neighbours = listed.iter().filter(|other| other.namespace.as_deref() == self.namespace.as_deref());
        let fix = match elsewhere {
            Some(namespace) => Some(format!("did you mean the one in `-n {namespace}`?")),
            None => did_you_mean(&self.name, neighbours.map(|other| other.name.as_str())),
        };
        anyhow::anyhow!("there is no {self}{}", fix.map(|fix| format!("; {fix}")).unwrap_or_default())
    }

    /// Appends the object's `KIND/NAME` and namespace to a command that we suggest to the user.
    pub fn after(&self, command: Shell) -> Shell {
        let kind = self.resource.kind.to_lowercase();
        command.value(format_args!("{kind}/{}", self.name)).option("-n", self.namespace.as_ref())
    }

    /// Whether `other` has this object's kind, namespace and name. The uid is ignored, so a deleted predecessor
    /// matches.
    pub fn is(&self, other: &Identity) -> bool {
        other.kind == self.resource.kind
            && other.namespace.as_deref() == self.namespace.as_deref()
            && other.name == self.name
    }

    /// Whether `watch` is for this object's group and kind, in any version.
    pub fn has_kind_of(&self, watch: &Watch) -> bool {
        watch.kind == self.resource.kind && group(&watch.api_version) == group(&self.resource.api_version)
    }

    /// Restricts a route to this one object. `None` if the route doesn't watch the object's kind or namespace.
    pub fn narrow(&self, route: &Route) -> Option<Route> {
        if !self.has_kind_of(&route.watch) || !route.watch.covers(self.namespace.as_deref()) {
            return None;
        }
        let mut route = route.clone();
        route.watch.namespaces = self.namespace.iter().cloned().collect();
        route.watch.field_selector = route.watch.field_selector.and_named(&self.name);
        Some(route)
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [Some(&*self.resource.kind), self.namespace.as_deref(), Some(&self.name)];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join("/"))
    }
}

pub fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}
