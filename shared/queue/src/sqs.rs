//! Amazon SQS.

mod checkup;
mod inspect;
#[cfg(feature = "lambda")]
mod lambda;
mod receive;
mod send;
mod transport;

use std::time::Duration;

use aws_config::{BehaviorVersion, Region, retry::RetryConfig, timeout::TimeoutConfig};
use aws_sdk_sqs::{Client, error::ProvideErrorMetadata};
use watchpost_config::SqsSink;

pub use inspect::{Attributes, attributes};
pub use receive::SqsSubscription;
pub use send::Sqs;

/// SQS's limit on the messages in one call, sent or received.
const MAX_BATCH: usize = 10;

#[derive(Clone)]
struct Queue {
    client: Client,
    url: String,
}

impl Queue {
    async fn open(settings: &SqsSink, timeout: Duration, retries: RetryConfig) -> Self {
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .retry_config(retries)
            .timeout_config(TimeoutConfig::builder().operation_attempt_timeout(timeout).build());
        if let Some(region) = settings.queue_url.host_str().and_then(region_of) {
            loader = loader.region(Region::new(region.to_owned()));
        }
        Self { client: Client::new(&loader.load().await), url: settings.queue_url.as_str().into() }
    }
}

/// The region in a queue's URL, else in `AWS_REGION`.
pub fn region(settings: &SqsSink) -> Option<String> {
    settings.queue_url.host_str().and_then(region_of).map(Into::into).or_else(|| std::env::var("AWS_REGION").ok())
}

/// A queue's ARN, worked out from its URL.
pub fn arn(settings @ SqsSink { queue_url: url, .. }: &SqsSink) -> String {
    let region = region(settings);
    let region = region.as_deref().unwrap_or("*");
    let partitions = [("cn-", "aws-cn"), ("us-gov-", "aws-us-gov")];
    let partition = partitions.iter().find(|(start, _)| region.starts_with(start)).map_or("aws", |(_, name)| name);
    format!("arn:{partition}:sqs:{region}{}", url.path().trim_end_matches('/').replace('/', ":"))
}

/// A queue's URL names its region, which need not be the cluster's.
fn region_of(host: &str) -> Option<&str> {
    let (region, domain) = host.strip_prefix("sqs.")?.split_once('.')?;
    domain.starts_with("amazonaws.").then_some(region)
}

fn describe(error: impl ProvideErrorMetadata + std::error::Error + Send + Sync + 'static) -> String {
    format!("{:#}", watchpost_cloud::aws::explain(error))
}

#[cfg(test)]
mod tests {
    use super::region_of;

    #[test]
    fn the_region_comes_from_an_aws_queue_url() {
        assert_eq!(region_of("sqs.eu-west-1.amazonaws.com"), Some("eu-west-1"));
        assert_eq!(region_of("sqs.cn-north-1.amazonaws.com.cn"), Some("cn-north-1"));
        assert_eq!(region_of("sqs.example.org"), None);
    }
}
