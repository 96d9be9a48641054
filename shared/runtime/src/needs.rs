use serde_json::Value;
use watchpost_config::SecretRef;
use watchpost_kubernetes::Rule;

/// What a function must be allowed to do. `watchpost rbac`, `iam` and `doctor` work from this.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// Whether it can do nothing without a connection.
    pub connection: bool,
    /// In a cluster that it has a connection to.
    pub kubernetes: Vec<Rule>,
    /// IAM statements, in the cluster's AWS account.
    pub aws: Vec<Value>,
    /// IAM permissions, in the cluster's Google project.
    pub google: Vec<&'static str>,
    /// Read under the function's own identity.
    pub secrets: Vec<SecretRef>,
}
