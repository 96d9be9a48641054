//! The `clusters:` section, which tells a function outside a cluster how to reach that cluster and its cloud.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::Name;

/// One entry of `clusters:`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cluster {
    /// Serves the cluster's EC2 and EKS calls.
    #[serde(default)]
    pub aws: Aws,
    /// Where its VMs are, on Google Cloud.
    pub google: Option<Google>,
    /// The connection to its API server.
    pub api: Option<Api>,
}

impl Cluster {
    /// The cluster's name in AWS, if the configuration gives one.
    pub fn name_in_aws(&self) -> Option<&Name> {
        match (&self.aws.cluster_name, &self.api) {
            (Some(name), _) | (None, Some(Api::Eks { name })) => Some(name),
            _ => None,
        }
    }

    /// Whether the cluster has any setting that applies only to AWS.
    pub fn is_in_aws(&self) -> bool {
        self.aws.region.is_some() || self.aws.role_arn.is_some() || self.name_in_aws().is_some()
    }

    /// The cluster's Google Cloud project, if the configuration gives one.
    pub fn google_project(&self) -> Option<&Name> {
        match (&self.google, &self.api) {
            (Some(Google { project }), _) | (None, Some(Api::Gke(Gke { project, .. }))) => Some(project),
            _ => None,
        }
    }
}

/// Where a cluster lives on Google Cloud.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Google {
    /// The project's id, for `watchpost iam` and a function's self-check.
    pub project: Name,
}

/// Where a cluster lives in AWS.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Aws {
    /// In place of the SDK's region.
    pub region: Option<Name>,
    /// A role to assume, in the cluster's account.
    pub role_arn: Option<String>,
    /// The name in its instances' tag `kubernetes.io/cluster/NAME`, for `watchpost iam` and the tagger's self-check.
    pub cluster_name: Option<Name>,
}

/// A way to reach an API server.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub enum Api {
    /// Ask EKS for the address, and sign in with the cluster's AWS identity.
    Eks {
        /// The cluster's name in EKS.
        name: Name,
    },
    /// Ask GKE for the address, and sign in with the function's Google identity.
    Gke(Gke),
    /// The current context of a kubeconfig.
    Kubeconfig(SecretRef),
}

/// A GKE cluster.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Gke {
    /// The project's id.
    pub project: Name,
    /// A region or zone.
    pub location: Name,
    /// The cluster's name in GKE.
    pub name: Name,
    /// Whether to use the DNS endpoint in place of the IP one.
    #[serde(default)]
    pub dns_endpoint: bool,
    /// Whether to use the private IP endpoint, from inside the cluster's network.
    #[serde(default)]
    pub private_endpoint: bool,
}

/// Where a credential is kept. The configuration itself holds none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum SecretRef {
    /// In a file.
    File(PathBuf),
    /// In AWS Secrets Manager, by name or ARN.
    AwsSecret(String),
    /// In Google Secret Manager, as `projects/PROJECT/secrets/NAME`, optionally with `/versions/N`.
    GcpSecret(String),
}
