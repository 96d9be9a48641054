//! Amazon SQS.

mod checkup;
mod inspect;
#[cfg(feature = "lambda")]
mod lambda;
mod receive;
#[cfg(feature = "lambda")]
mod self_check;
mod send;
mod transport;

use std::time::Duration;

use aws_config::{Region, SdkConfig, retry::RetryConfig, timeout::TimeoutConfig};
use aws_sdk_sqs::{
    Client,
    config::{
        endpoint::{DefaultResolver, Params, ResolveEndpoint},
        http::HttpResponse,
    },
    error::{ProvideErrorMetadata, SdkError},
};
use futures::FutureExt;
use watchpost_config::SqsSink;

pub use inspect::{Attributes, attributes};
pub use receive::SqsSubscription;
pub use send::Sqs;

/// SQS's limit on the messages in one call, sent or received.
const MAX_BATCH: usize = 10;

/// The region prefix of each partition other than `aws`. The SDK has this table too, but doesn't expose it.
const PARTITIONS: [(&str, &str); 7] = [
    ("cn-", "aws-cn"),
    ("eu-isoe-", "aws-iso-e"),
    ("eusc-", "aws-eusc"),
    ("us-gov-", "aws-us-gov"),
    ("us-iso-", "aws-iso"),
    ("us-isob-", "aws-iso-b"),
    ("us-isof-", "aws-iso-f"),
];

#[derive(Clone)]
struct Queue {
    client: Client,
    url: String,
}

impl Queue {
    async fn open(settings: &SqsSink, timeout: Duration, retries: RetryConfig) -> Self {
        let mut loader = watchpost_cloud::aws::loader()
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

/// Our own identity, in a queue's region.
async fn sdk_config(settings: &SqsSink) -> SdkConfig {
    let ours = watchpost_cloud::aws::load().await;
    let region = region(settings).map(Region::new).or_else(|| ours.region().cloned());
    ours.into_builder().region(region).build()
}

/// A queue's ARN, worked out from its URL.
pub fn arn(settings @ SqsSink { queue_url: url, .. }: &SqsSink) -> String {
    let region = region(settings);
    let region = region.as_deref().unwrap_or("*");
    let partition = PARTITIONS.iter().find(|(start, _)| region.starts_with(start)).map_or("aws", |(_, name)| name);
    format!("arn:{partition}:sqs:{region}{}", url.path().trim_end_matches('/').replace('/', ":"))
}

/// A queue's URL names its region, which need not be the cluster's.
fn region_of(host: &str) -> Option<&str> {
    let (region, domain) = host.strip_prefix("sqs.")?.split_once('.')?;
    let is_aws = domain.starts_with("amazonaws.") || usual_endpoint(region)? == format!("https://{host}");
    is_aws.then_some(region)
}

fn usual_endpoint(region: &str) -> Option<String> {
    let resolver = DefaultResolver::new();
    let params = Params::builder().region(region).build().ok()?;
    // The resolver only looks in a table, so its future is ready at once.
    let endpoint = ResolveEndpoint::resolve_endpoint(&resolver, &params).now_or_never()?;
    Some(endpoint.ok()?.url().into())
}

fn describe(error: SdkError<impl ProvideErrorMetadata + std::error::Error + Send + Sync + 'static>) -> String {
    // An answer with no error code is from a proxy or a load balancer, and its status is all that it tells.
    let status = error.raw_response().filter(|_| error.code().is_none()).map(HttpResponse::status);
    let described = watchpost_cloud::aws::describe(error);
    match status {
        Some(status) => format!("HTTP {status}: {described}"),
        None => described,
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_sqs::{error::ErrorMetadata, operation::send_message_batch::SendMessageBatchError};

    use super::*;

    #[test]
    fn an_answer_with_no_error_code_is_described_by_its_status() {
        let described = |metadata: ErrorMetadata| {
            let response = HttpResponse::new(503.try_into().unwrap(), "".into());
            describe(SdkError::service_error(SendMessageBatchError::generic(metadata), response))
        };
        assert!(described(ErrorMetadata::builder().build()).starts_with("HTTP 503: "));
        assert_eq!(described(ErrorMetadata::builder().code("Busy").message("wait").build()), "Busy: wait");
    }

    #[test]
    fn the_region_comes_from_an_aws_queue_url() {
        assert_eq!(region_of("sqs.eu-west-1.amazonaws.com"), Some("eu-west-1"));
        assert_eq!(region_of("sqs.cn-north-1.amazonaws.com.cn"), Some("cn-north-1"));
        assert_eq!(region_of("sqs.example.org"), None);
    }

    #[test]
    fn an_arn_names_the_queues_partition() {
        for (region, domain, partition) in [
            ("us-gov-west-1", "amazonaws.com", "aws-us-gov"),
            ("eusc-de-east-1", "amazonaws.eu", "aws-eusc"),
            ("us-iso-east-1", "c2s.ic.gov", "aws-iso"),
            ("us-isob-east-1", "sc2s.sgov.gov", "aws-iso-b"),
            ("eu-isoe-west-1", "cloud.adc-e.uk", "aws-iso-e"),
            ("us-isof-south-1", "csp.hci.ic.gov", "aws-iso-f"),
        ] {
            let settings = serde_json::json!({"queueUrl": format!("https://sqs.{region}.{domain}/1/q.fifo")});
            let found = arn(&serde_json::from_value(settings).unwrap());
            assert_eq!(found, format!("arn:{partition}:sqs:{region}:1:q.fifo"));
        }
    }
}
