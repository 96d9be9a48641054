//! Our calls to EC2.

use std::collections::BTreeMap;

use aws_sdk_ec2::{
    Client,
    error::ProvideErrorMetadata,
    types::{Filter, InstanceStateName, Tag},
};
use watchpost_cluster::aws::describe;

use crate::keys::Tags;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cause {
    /// Splitting the call would only make it worse.
    Throttled,
    /// Too new, or gone.
    NotFound,
    /// EC2 will never take this input.
    Invalid,
    Denied,
    /// EC2's answer to a dry run that it would have carried out.
    WouldSucceed,
    /// Down, slow or unknown.
    Other,
}

#[derive(Clone, Debug)]
pub(super) struct Error {
    pub cause: Cause,
    pub message: String,
}

fn classify(error: impl ProvideErrorMetadata + std::error::Error + Send + Sync + 'static) -> Error {
    let cause = match error.code().unwrap_or_default() {
        "RequestLimitExceeded" | "Throttling" => Cause::Throttled,
        "InvalidInstanceID.NotFound" => Cause::NotFound,
        "InvalidParameterValue"
        | "InvalidInstanceID.Malformed"
        | "InvalidID"
        | "TagLimitExceeded"
        | "TagPolicyViolation" => Cause::Invalid,
        "UnauthorizedOperation" => Cause::Denied,
        "DryRunOperation" => Cause::WouldSucceed,
        _ => Cause::Other,
    };
    Error { cause, message: describe(error) }
}

/// A removal gives the key alone: with a value, even an empty one, EC2 deletes only on a match.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Write {
    Set(Tags),
    Remove(Vec<String>),
}

impl Write {
    pub fn tags(&self) -> Vec<(&String, Option<&String>)> {
        match self {
            Self::Set(tags) => tags.iter().map(|(key, value)| (key, Some(value))).collect(),
            Self::Remove(keys) => keys.iter().map(|key| (key, None)).collect(),
        }
    }

    pub fn tag_by_tag(&self) -> Vec<Self> {
        match self {
            Self::Set(tags) => tags.clone().into_iter().map(|tag| Self::Set([tag].into())).collect(),
            Self::Remove(keys) => keys.chunks(1).map(|key| Self::Remove(key.into())).collect(),
        }
    }
}

/// Tags by instance. An unknown instance simply has none.
pub(super) async fn read(client: &Client, instances: &[&str]) -> Result<BTreeMap<String, Tags>, Error> {
    let filter =
        Filter::builder().name("resource-id").set_values(Some(instances.iter().map(|&id| id.into()).collect()));
    let mut pages = client.describe_tags().filters(filter.build()).max_results(1000).into_paginator().items().send();
    let mut found = BTreeMap::<_, Tags>::new();
    while let Some(tag) = pages.try_next().await.map_err(classify)? {
        let tags = found.entry(tag.resource_id.unwrap_or_default()).or_default();
        tags.insert(tag.key.unwrap_or_default(), tag.value.unwrap_or_default());
    }
    Ok(found)
}

/// Any one instance that has this tag.
pub(super) async fn find_tagged(client: &Client, key: &str) -> Result<Option<String>, Error> {
    let filter = |name: &str, value: &str| Filter::builder().name(name).values(value).build();
    let call = client.describe_tags().filters(filter("resource-type", "instance")).filters(filter("key", key));
    let first = call.max_results(1000).into_paginator().items().send().try_next().await.map_err(classify)?;
    Ok(first.and_then(|tag| tag.resource_id))
}

/// Whether EC2 says that an instance is terminated, or has never heard of it.
pub(super) async fn is_gone(client: &Client, instance: &str) -> bool {
    let call = client.describe_instance_status().instance_ids(instance).include_all_instances(true);
    match call.send().await.map_err(classify) {
        Ok(reply) => {
            let mut states = reply.instance_statuses().iter().filter_map(|status| status.instance_state()?.name());
            states.all(|state| *state == InstanceStateName::Terminated)
        }
        Err(error) => error.cause == Cause::NotFound,
    }
}

pub(super) async fn write(client: &Client, instances: &[&str], write: &Write) -> Result<(), Error> {
    send(client, instances, write, None).await
}

/// Has EC2 judge a write, and not make it.
pub(super) async fn rehearse(client: &Client, instance: &str, write: &Write) -> Result<(), Error> {
    match send(client, &[instance], write, Some(true)).await {
        Err(error) if error.cause != Cause::WouldSucceed => Err(error),
        _ => Ok(()),
    }
}

async fn send(client: &Client, instances: &[&str], write: &Write, dry_run: Option<bool>) -> Result<(), Error> {
    let tags: Vec<_> = write
        .tags()
        .into_iter()
        .map(|(key, value)| Tag::builder().key(key).set_value(value.cloned()).build())
        .collect();
    // A `DeleteTags` that names no tag deletes every one.
    if tags.is_empty() {
        return Ok(());
    }
    let resources = Some(instances.iter().map(|&id| id.into()).collect());
    let tags = Some(tags);
    match write {
        Write::Set(_) => {
            let call = client.create_tags().set_resources(resources).set_tags(tags).set_dry_run(dry_run);
            call.send().await.map(drop).map_err(classify)
        }
        Write::Remove(_) => {
            let call = client.delete_tags().set_resources(resources).set_tags(tags).set_dry_run(dry_run);
            call.send().await.map(drop).map_err(classify)
        }
    }
}
