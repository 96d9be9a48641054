use serde_json::Value;
use watchpost_config::SecretRef;
use watchpost_kubernetes::Rule;

/// What a function must be allowed to do. `watchpost rbac`, `iam` and `doctor` work from this.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// Whether the function requires a connection to the cluster.
    pub connection: bool,
    /// RBAC rules, in each cluster that the function connects to.
    pub kubernetes: Vec<Rule>,
    /// IAM statements, in the cluster's AWS account.
    pub aws: Vec<Value>,
    /// IAM permissions, in the cluster's Google project.
    pub google: Vec<&'static str>,
    /// The secrets that the function reads with its own identity.
    pub secrets: Vec<SecretRef>,
}
