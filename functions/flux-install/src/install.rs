//! The steps of an install. Every run starts from the first step, and stops at the first one that isn't ready.

use k8s_openapi::api::core::v1::Secret;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use watchpost_kubernetes::Connection;
use watchpost_runtime::Failure;

use crate::{
    CRD_API, FLUX_API, FluxInstall, NAMESPACE, OPERATOR,
    apply::{Applier, Halt},
    credentials,
    holder::manager_of,
    manifest,
    readiness::{Blocker, blocker},
    request::{ConfigMap, Manifest, PINNED, Request},
    yaml,
};

pub(crate) struct Install<'a> {
    pub function: &'a FluxInstall,
    pub connection: &'a Connection,
    pub map: &'a ConfigMap,
    pub dry_run: bool,
    pub applier: Applier<'a>,
}

impl Install<'_> {
    pub async fn run(&mut self) -> Result<(), Halt> {
        let mut request = self.map.request(&self.function.settings.repositories)?;
        let operator: Option<Value> =
            self.connection.api("apps/v1", "deployments").within(NAMESPACE).get(OPERATOR).await?;
        let holder = self.holder_of(operator.as_ref()).await?;
        if holder.is_none() {
            self.refuse_if_helm_installed_it().await?;
        }
        // Read the credentials first, so that bad ones stop the install before anything is written.
        let pull_secret = self.pull_secret(&request).await?;
        if let Some(secret) = &pull_secret {
            credentials::fill_in_provider(&mut request.instance, secret)?;
        }

        if let Some(holder) = holder {
            self.applier.left_alone.push(holder);
            operator.as_ref().and_then(blocker).map_or(Ok(()), |blocker| Err(Halt::Waiting(blocker)))?;
        } else {
            self.install_operator(&request).await?;
        }

        match (request.credentials_secret, pull_secret) {
            (Some(name), None) => {
                let message = format!("the Secret {}/{name} does not exist", self.function.settings.request.namespace);
                return Err(Halt::Waiting(Blocker { message, since: self.map.metadata.creation_timestamp }));
            }
            (_, secret) => self.applier.apply(secret.into_iter().collect()).await?,
        }
        self.applier.apply(vec![request.instance]).await
    }

    /// Says which Flux object keeps the operator up to date, or returns `None` if that is our job.
    async fn holder_of(&self, operator: Option<&Value>) -> Result<Option<String>, Failure> {
        let sets = self.connection.api(FLUX_API, "resourcesets").within(NAMESPACE);
        if sets.metadata(OPERATOR).await?.is_some() {
            return Ok(Some(format!("the ResourceSet {NAMESPACE}/{OPERATOR} is in charge of the operator")));
        }
        Ok(operator.and_then(manager_of))
    }

    async fn refuse_if_helm_installed_it(&self) -> Result<(), Failure> {
        let crds = self.connection.api(CRD_API, "customresourcedefinitions");
        let labels = crds.metadata("fluxinstances.fluxcd.controlplane.io").await?.unwrap_or_default().labels;
        if labels.get("app.kubernetes.io/managed-by").is_some_and(|manager| manager == "Helm") {
            return Err(Failure::reject("Helm manages this Flux Operator, so upgrade it with Helm"));
        }
        Ok(())
    }

    async fn pull_secret(&self, request: &Request<'_>) -> Result<Option<Value>, Failure> {
        let Some(name) = request.credentials_secret else { return Ok(None) };
        let source: Option<Secret> =
            self.connection.api("v1", "secrets").within(&*self.function.settings.request.namespace).get(name).await?;
        let secret = source.map(|source| credentials::pull_secret(&source, &request.instance)).transpose();
        secret.map_err(|failure| failure.about(format_args!("the Secret {name}")))
    }

    async fn install_operator(&mut self, request: &Request<'_>) -> Result<(), Halt> {
        let (yaml, pin) = match &request.source {
            Manifest::Inline(manifest) => ((*manifest).to_owned(), None),
            Manifest::Artifact(artifact) => {
                let pinned = self.map.pinned(artifact);
                let pulled = self.function.puller.pull(artifact, pinned).await?;
                (pulled.manifest, pinned.is_none().then(|| format!("{artifact}@{}", pulled.digest)))
            }
        };
        let multitenant = request.instance["spec"]["cluster"]["multitenant"] == true;
        let [first, classes, rest] = manifest::stages(yaml::objects(&yaml, "the manifest")?, multitenant)?;

        let first = self.applier.try_dry_run(first).await?;
        // Pin the digest before writing any object, so that every later run installs the same version.
        if let Some(pin) = pin.filter(|_| !self.dry_run) {
            let metadata = &self.map.metadata;
            let api = self.connection.api("v1", "configmaps");
            let patch =
                json!({"metadata": {"resourceVersion": metadata.resource_version, "annotations": {PINNED: pin}}});
            api.within(metadata.namespace.as_deref()).patch::<IgnoredAny>(&metadata.name, &patch).await?;
        }
        self.applier.write(first).await?;
        self.applier.apply(classes).await?;
        self.applier.apply(rest).await
    }
}
