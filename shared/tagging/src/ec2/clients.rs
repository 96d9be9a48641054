//! One EC2 client for each cluster and region, which slows down when EC2 asks it to.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use aws_sdk_ec2::{
    Client,
    config::{
        Builder, Region,
        retry::{RetryConfig, RetryPartition},
    },
};
use watchpost_cloud::aws::SdkConfig;
use watchpost_runtime::Context;

use super::api::Api;

/// The longest wait between attempts. EC2's rate limit refills long before the SDK's default of 20 s is over.
const MAX_BACKOFF: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Scope {
    pub cluster: String,
    /// `None` means the cluster's own region.
    pub region: Option<String>,
}

/// The EC2 clients. They are kept between invocations to reuse their connections, credentials and rate limiters.
#[derive(Default)]
pub(crate) struct Clients(Mutex<HashMap<Scope, Client>>);

impl Clients {
    pub(super) async fn api<'a>(&self, scope: Scope, context: &'a Context) -> Api<'a> {
        let account = context.fleet.aws(&scope.cluster).await;
        let mut clients = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let client = clients.entry(scope).or_insert_with_key(|scope| client(account, scope));
        Api { client: client.clone(), context }
    }
}

fn client(account: &SdkConfig, scope: &Scope) -> Client {
    let region = scope.region.clone().map(Region::new).or_else(|| account.region().cloned());
    // EC2 limits each account separately, but by default the SDK would share one rate limiter across accounts.
    let own_pace = RetryPartition::new(format!("{}/{}", scope.cluster, region.as_ref().map_or("", Region::as_ref)));
    let mut config = Builder::from(account).region(region).retry_partition(own_pace);
    config.set_retry_config(Some(RetryConfig::adaptive().with_max_backoff(MAX_BACKOFF)));
    // A call may wait long on the rate limiter, so drop the overall timeout. Each attempt still has its own.
    let timeouts = account.timeout_config().map(|timeouts| timeouts.to_builder().disable_operation_timeout().build());
    config.set_timeout_config(timeouts);
    Client::from_conf(config.build())
}
