use serde_json::Value;
use watchpost_cluster::Rule;
use watchpost_config::SecretRef;

/// What a function must be allowed to do. `watchpost rbac`, `iam` and `doctor` work from this.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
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

impl Needs {
    /// A connection, with these rights.
    pub fn connection(rules: impl IntoIterator<Item = Rule>) -> Self {
        Self { connection: true, kubernetes: rules.into_iter().collect(), ..Self::default() }
    }
}
