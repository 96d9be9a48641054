//! AWS identities, Secrets Manager, and signing in to EKS.

mod transport;

use std::{
    collections::BTreeMap,
    env, iter,
    time::{Duration, SystemTime},
};

use anyhow::Context;
pub use aws_config::SdkConfig;
use aws_config::{BehaviorVersion, ConfigLoader, Region, sts::AssumeRoleProvider, timeout::TimeoutConfig};
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider, error::CredentialsError},
};
use aws_sdk_sts::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
pub use aws_sdk_sts::error::ProvideErrorMetadata;
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign},
    sign::v4::SigningParams,
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use secrecy::SecretString;
use tokio::sync::OnceCell;
use url::Url;
use watchpost_config::{Aws, Cluster};
pub use watchpost_http::tls::read_roots_early;
use watchpost_kubernetes::{Connection, Error};

use transport::Transport;

/// EKS sets one of the first two in a Pod that has an identity. People set the others.
const IDENTITY_VARIABLES: [&str; 4] =
    ["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ACCESS_KEY_ID", "AWS_PROFILE"];
const POD_HAS_NO_IDENTITY: &str = "this Pod has no AWS identity, which EKS adds only as a Pod is made; \
    check its service account's Pod Identity association or IRSA annotation, and then run `kubectl rollout restart`";
const NOT_SIGNED_IN: &str = "there are no AWS credentials; sign in, so that `aws sts get-caller-identity` works";

/// The program's own identity, and one for each cluster. Each is made on first use.
#[derive(Default)]
pub(crate) struct Identities {
    ours: OnceCell<SdkConfig>,
    by_cluster: BTreeMap<String, (Aws, OnceCell<SdkConfig>)>,
}

impl Identities {
    pub fn new(clusters: &BTreeMap<String, Cluster>) -> Self {
        let unmade = clusters.iter().map(|(name, cluster)| (name.clone(), (cluster.aws.clone(), OnceCell::new())));
        Self { ours: OnceCell::new(), by_cluster: unmade.collect() }
    }

    pub async fn ours(&self) -> &SdkConfig {
        // Boxed, so that this large future doesn't enlarge the future of every caller.
        self.ours.get_or_init(|| Box::pin(load())).await
    }

    pub async fn of(&self, cluster: &str) -> &SdkConfig {
        let ours = self.ours().await;
        match self.by_cluster.get(cluster) {
            Some((settings, theirs)) => theirs.get_or_init(|| for_cluster(ours, settings)).await,
            None => ours,
        }
    }
}

/// An AWS error as one line, without the raw reply.
pub fn describe(error: impl ProvideErrorMetadata + std::error::Error + Send + Sync + 'static) -> String {
    Error::unreachable(explain(error)).to_string()
}

/// An AWS error's code and message, or else its chain of causes.
fn explain(error: impl ProvideErrorMetadata + std::error::Error + Send + Sync + 'static) -> anyhow::Error {
    let lacks_credentials = lacks_credentials(&error);
    // A Pod with no identity may get its node's, and is then denied.
    let is_denied = error.code().is_some_and(|code| code.contains("AccessDenied") || code == "UnauthorizedOperation");
    let explained = match error.code() {
        Some(code) => anyhow::anyhow!("{code}: {}", error.message().unwrap_or_default()),
        None => error.into(),
    };
    if (lacks_credentials || is_denied) && is_pod_without_identity() {
        explained.context(POD_HAS_NO_IDENTITY)
    } else if lacks_credentials {
        explained.context(NOT_SIGNED_IN)
    } else {
        explained
    }
}

fn lacks_credentials(error: &(dyn std::error::Error + 'static)) -> bool {
    let mut causes = iter::successors(Some(error), |error| error.source());
    causes.any(|cause| matches!(cause.downcast_ref(), Some(CredentialsError::CredentialsNotLoaded(_))))
}

fn is_pod_without_identity() -> bool {
    let is_set = |name: &str| env::var_os(name).is_some();
    is_set("KUBERNETES_SERVICE_HOST") && !IDENTITY_VARIABLES.into_iter().any(is_set)
}

/// The program's own identity and region, from the SDK's usual sources.
pub async fn load() -> SdkConfig {
    let deadlines = TimeoutConfig::builder()
        .operation_attempt_timeout(Duration::from_secs(5))
        .operation_timeout(Duration::from_secs(15));
    loader().timeout_config(deadlines.build()).load().await
}

/// The SDK's defaults, with our transport.
pub fn loader() -> ConfigLoader {
    aws_config::defaults(BehaviorVersion::latest()).http_client(Transport::default())
}

/// The ARN that AWS knows an identity by.
pub async fn caller(config: &SdkConfig) -> anyhow::Result<String> {
    let reply = aws_sdk_sts::Client::new(config).get_caller_identity().send().await.map_err(explain)?;
    Ok(reply.arn.unwrap_or_default())
}

/// Our identity, with a cluster's region and role where it has them.
async fn for_cluster(ours: &SdkConfig, Aws { region, role_arn, .. }: &Aws) -> SdkConfig {
    let mut theirs = ours.to_builder();
    if let Some(region) = region {
        theirs.set_region(Region::new(region.to_string()));
    }
    let theirs = theirs.build();
    let Some(arn) = role_arn else { return theirs };
    // Call STS in our own region. In the cluster's, it refuses us unless both accounts have opted in to that region.
    let asking_from = if ours.region().is_some() { ours } else { &theirs };
    let role = AssumeRoleProvider::builder(arn).session_name("watchpost").configure(asking_from).build().await;
    theirs.into_builder().credentials_provider(SharedCredentialsProvider::new(role)).build()
}

/// Reads a secret from Secrets Manager, by name or ARN.
pub(crate) async fn secret(config: &SdkConfig, id: &str) -> anyhow::Result<SecretString> {
    let mut config = aws_sdk_secretsmanager::config::Builder::from(config);
    // arn:PARTITION:secretsmanager:REGION:…
    if let Some(region) = id.strip_prefix("arn:").and_then(|arn| arn.split(':').nth(2)) {
        config.set_region(Some(Region::new(region.to_owned())));
    }
    let reply = aws_sdk_secretsmanager::Client::from_conf(config.build()).get_secret_value().secret_id(id).send().await;
    let text = reply.map_err(explain).and_then(|reply| reply.secret_string.context("it is binary, not text"));
    Ok(text.with_context(|| format!("can't read the AWS secret {id}"))?.into())
}

/// Connects to an EKS cluster. Also returns when the credentials that signed its token expire.
pub(crate) async fn connect_to_eks(config: &SdkConfig, name: &str) -> anyhow::Result<(Connection, Option<SystemTime>)> {
    let region = config.region().context("no AWS region is known; set aws.region")?;
    let provider = config.credentials_provider().context("no AWS credentials")?;
    let credentials = provider.provide_credentials().await?;

    let eks = aws_sdk_eks::config::Builder::from(config).credentials_provider(credentials.clone()).build();
    let reply = aws_sdk_eks::Client::from_conf(eks).describe_cluster().name(name).send().await;
    let cluster = reply.map_err(explain).context("eks:DescribeCluster")?.cluster.context("EKS described no cluster")?;
    let server = cluster.endpoint.context("the EKS cluster has no endpoint yet")?;
    let authority = cluster.certificate_authority.and_then(|authority| authority.data);
    let token = eks_token(&credentials, region.as_ref(), name, SystemTime::now()).await?;
    Ok((Connection::from_token(&server, authority.as_deref(), &token).await?, credentials.expiry()))
}

/// Builds an EKS token, which is a presigned `GetCallerIdentity` call. EKS makes that call to learn who we are.
async fn eks_token(credentials: &Credentials, region: &str, cluster: &str, now: SystemTime) -> anyhow::Result<String> {
    let mut url = sts_endpoint(region).await?;
    url.set_query(Some("Action=GetCallerIdentity&Version=2011-06-15"));

    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(Duration::from_mins(1));
    let identity = credentials.clone().into();
    let params = SigningParams::builder().identity(&identity).region(region).name("sts").time(now).settings(settings);
    let request =
        SignableRequest::new("GET", url.as_str(), [("x-k8s-aws-id", cluster)].into_iter(), SignableBody::empty())?;
    let (signature, _) = sign(request, &params.build()?.into())?.into_parts();

    url.query_pairs_mut().extend_pairs(signature.params());
    Ok(format!("k8s-aws-v1.{}", BASE64_URL_SAFE_NO_PAD.encode(url.as_str())))
}

/// The region's public STS endpoint. EKS accepts no other, so any endpoint override is ignored.
async fn sts_endpoint(region: &str) -> anyhow::Result<Url> {
    let resolver = DefaultResolver::new();
    let params = Params::builder().region(region).build()?;
    let endpoint = ResolveEndpoint::resolve_endpoint(&resolver, &params).await.map_err(anyhow::Error::from_boxed)?;
    Ok(endpoint.url().parse()?)
}

#[cfg(test)]
mod tests {
    #[tokio::test]
    async fn each_partition_has_its_own_sts() {
        for (region, domain) in [
            ("us-east-1", "amazonaws.com"),
            ("cn-north-1", "amazonaws.com.cn"),
            ("eusc-de-east-1", "amazonaws.eu"),
            ("us-isob-east-1", "sc2s.sgov.gov"),
        ] {
            let found = super::sts_endpoint(region).await.unwrap();
            assert_eq!(found.as_str(), format!("https://sts.{region}.{domain}/"));
        }
    }
}
