//! Our calls to EC2.
//!
//! Each call that describes instances or volumes sets `IncludeManagedResources`. Without it, EC2 may hide those that
//! EKS Auto Mode manages, and they would seem to be gone.

use std::{collections::BTreeMap, time::Duration};

use aws_sdk_ec2::{
    Client,
    error::{ProvideErrorMetadata, SdkError},
    types::{Filter, Instance, InstanceStateName, Tag, VolumeState},
};
use tokio::time::timeout;
use watchpost_cloud::aws::describe;
use watchpost_runtime::{Context, Failure};

use crate::{Ec2Resource, Kind, Tags};

/// Calls end this long before the runtime's deadline, which would fail the batch's finished events too.
const TIME_TO_REPORT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cause {
    Throttled,
    /// EC2 is down, or gave no answer in time.
    Unavailable,
    /// The resource is deleted, or too new for EC2 to find.
    NotFound,
    /// EC2 will never take this input.
    Invalid,
    Denied,
    /// EC2's answer to a dry run that it would have carried out.
    WouldSucceed,
    /// EC2 refused the call with an error that we don't know.
    Other,
}

#[derive(Clone, Debug)]
pub(super) struct Error {
    pub cause: Cause,
    pub message: String,
}

impl Error {
    /// Whether one resource of a shared call may be to blame. If not, a call for each would only add to EC2's trouble.
    pub fn may_concern_one_resource(&self) -> bool {
        !matches!(self.cause, Cause::Throttled | Cause::Unavailable)
    }

    pub fn worth_retrying(&self) -> Failure {
        match self.cause {
            Cause::Throttled => Failure::throttled(&self.message),
            _ => Failure::retry(&self.message),
        }
    }
}

fn classify(error: SdkError<impl ProvideErrorMetadata + std::error::Error + Send + Sync + 'static>) -> Error {
    let is_refusal = error.raw_response().is_some_and(|response| response.status().is_client_error());
    let cause = match error.code().unwrap_or_default() {
        "RequestLimitExceeded" | "Throttling" => Cause::Throttled,
        "InvalidInstanceID.NotFound" | "InvalidNetworkInterfaceID.NotFound" | "InvalidVolume.NotFound" => {
            Cause::NotFound
        }
        "InvalidParameterValue"
        | "InvalidInstanceID.Malformed"
        | "InvalidVolumeID.Malformed"
        | "InvalidID"
        | "TagLimitExceeded"
        | "TagPolicyViolation" => Cause::Invalid,
        "UnauthorizedOperation" => Cause::Denied,
        "DryRunOperation" => Cause::WouldSucceed,
        _ if is_refusal => Cause::Other,
        _ => Cause::Unavailable,
    };
    Error { cause, message: describe(error) }
}

/// Tags to delete, by name. With a value, even an empty one, EC2 deletes the tag only if it has that value.
pub(super) type Removals = BTreeMap<String, Option<String>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Write {
    Set(Tags),
    Remove(Removals),
}

impl Write {
    pub fn tags(&self) -> Vec<(&String, Option<&String>)> {
        match self {
            Self::Set(tags) => tags.iter().map(|(key, value)| (key, Some(value))).collect(),
            Self::Remove(tags) => tags.iter().map(|(key, value)| (key, value.as_ref())).collect(),
        }
    }

    pub fn tag_by_tag(&self) -> Vec<Self> {
        match self {
            Self::Set(tags) => tags.clone().into_iter().map(|tag| Self::Set([tag].into())).collect(),
            Self::Remove(tags) => tags.clone().into_iter().map(|tag| Self::Remove([tag].into())).collect(),
        }
    }
}

fn filter(name: &str, values: &[&str]) -> Filter {
    Filter::builder().name(name).set_values(Some(values.iter().map(|&value| value.into()).collect())).build()
}

pub(super) struct Api<'a> {
    pub client: Client,
    pub context: &'a Context,
}

impl Api<'_> {
    /// Repeats a throttled call until the deadline. The SDK paces the calls, but gives up after three attempts.
    async fn retry_if_throttled<T, F: Future<Output = Result<T, Error>>>(
        &self,
        call: impl Fn() -> F,
    ) -> Result<T, Error> {
        let mut last_error = Error { cause: Cause::Unavailable, message: "stopped at the deadline".into() };
        let trying = async {
            loop {
                match call().await {
                    Err(error) if error.cause == Cause::Throttled => last_error = error,
                    result => return result,
                }
            }
        };
        let finished = timeout(self.context.time_left().saturating_sub(TIME_TO_REPORT), Box::pin(trying)).await;
        finished.unwrap_or(Err(last_error))
    }

    /// Returns the tags of each resource, by id. An unknown resource is not an error, and has no entry.
    pub async fn read(&self, ids: &[&str]) -> Result<BTreeMap<String, Tags>, Error> {
        self.retry_if_throttled(|| async {
            let call = self.client.describe_tags().filters(filter("resource-id", ids)).max_results(1000);
            let mut pages = call.into_paginator().items().send();
            let mut found = BTreeMap::<_, Tags>::new();
            while let Some(tag) = pages.try_next().await.map_err(classify)? {
                let tags = found.entry(tag.resource_id.unwrap_or_default()).or_default();
                tags.insert(tag.key.unwrap_or_default(), tag.value.unwrap_or_default());
            }
            Ok(found)
        })
        .await
    }

    /// Returns the instances that exist. The ids go in a filter, because in a list of ids one missing instance fails
    /// the call.
    pub async fn instances(&self, ids: &[&str]) -> Result<Vec<Instance>, Error> {
        self.retry_if_throttled(|| async {
            let call = self.client.describe_instances().include_managed_resources(true);
            let pages = call.filters(filter("instance-id", ids)).max_results(1000).into_paginator().items().send();
            let reservations = pages.try_collect().await.map_err(classify)?;
            Ok(reservations.into_iter().flat_map(|reservation| reservation.instances.unwrap_or_default()).collect())
        })
        .await
    }

    /// Returns any one instance or volume that has this tag. The tags of a deleted one linger for up to an hour, so
    /// each is asked whether it is gone.
    pub async fn find_tagged(&self, kind: Kind, key: &str) -> Result<Option<Ec2Resource>, Error> {
        let call = self.client.describe_tags().filters(filter("resource-type", &[kind.noun()]));
        let mut tags = call.filters(filter("key", &[key])).max_results(1000).into_paginator().items().send();
        while let Some(tag) = tags.try_next().await.map_err(classify)? {
            let resource = tag.resource_id().and_then(|id| Ec2Resource::new(kind, id, None));
            if let Some(resource) = resource
                && !self.is_gone(&resource).await
            {
                return Ok(Some(resource));
            }
        }
        Ok(None)
    }

    /// Whether EC2 reports the resource as deleted or not found.
    pub async fn is_gone(&self, resource: &Ec2Resource) -> bool {
        let answer = match resource.kind {
            Kind::Instance => self.retry_if_throttled(|| self.is_terminated(&resource.id)).await,
            Kind::Volume => self.retry_if_throttled(|| self.is_deleted(&resource.id)).await,
            // Our IAM policy requires no tag on an interface, so deletion can't be why a write was denied.
            Kind::Interface => Ok(false),
        };
        answer.unwrap_or_else(|error| error.cause == Cause::NotFound)
    }

    async fn is_terminated(&self, instance: &str) -> Result<bool, Error> {
        let call = self.client.describe_instance_status().instance_ids(instance).include_all_instances(true);
        let reply = call.include_managed_resources(true).send().await.map_err(classify)?;
        let mut states = reply.instance_statuses().iter().filter_map(|status| status.instance_state()?.name());
        Ok(states.all(|state| *state == InstanceStateName::Terminated))
    }

    async fn is_deleted(&self, volume: &str) -> Result<bool, Error> {
        let call = self.client.describe_volumes().volume_ids(volume);
        let reply = call.include_managed_resources(true).send().await.map_err(classify)?;
        let mut states = reply.volumes().iter().filter_map(|volume| volume.state());
        Ok(states.all(|state| matches!(state, VolumeState::Deleting | VolumeState::Deleted)))
    }

    pub async fn write(&self, ids: &[&str], write: &Write) -> Result<(), Error> {
        self.retry_if_throttled(|| self.send(ids, write, None)).await
    }

    /// Asks EC2 whether a write would be allowed, without making it.
    pub async fn try_dry_run(&self, id: &str, write: &Write) -> Result<(), Error> {
        match self.send(&[id], write, Some(true)).await {
            Err(error) if error.cause != Cause::WouldSucceed => Err(error),
            _ => Ok(()),
        }
    }

    async fn send(&self, ids: &[&str], write: &Write, dry_run: Option<bool>) -> Result<(), Error> {
        // A `DeleteTags` that names no tag deletes every one.
        if write.tags().is_empty() {
            return Ok(());
        }
        let tag = |(key, value): (&String, Option<&String>)| Tag::builder().key(key).set_value(value.cloned()).build();
        let tags = Some(write.tags().into_iter().map(tag).collect());
        let resources = Some(ids.iter().map(|&id| id.into()).collect());
        match write {
            Write::Set(_) => {
                let call = self.client.create_tags().set_resources(resources).set_tags(tags).set_dry_run(dry_run);
                call.send().await.map(drop).map_err(classify)
            }
            Write::Remove(_) => {
                let call = self.client.delete_tags().set_resources(resources).set_tags(tags).set_dry_run(dry_run);
                call.send().await.map(drop).map_err(classify)
            }
        }
    }
}
