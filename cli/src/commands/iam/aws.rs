//! A policy document for each AWS identity.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use watchpost_config::{Api, SecretRef};
use watchpost_queue::Grant;

use super::{FORWARDER, FunctionDeployment};

fn allow(actions: &[&str], resource: &str) -> Value {
    json!({"Effect": "Allow", "Action": actions, "Resource": [resource]})
}

/// Allows decrypting one secret through Secrets Manager, in case it uses a customer-managed KMS key. We don't know
/// which key, so the resource is `*`.
fn decrypt_secret(arn: &str) -> Value {
    let mut statement = allow(&["kms:Decrypt"], "*");
    statement["Condition"] =
        json!({"StringLike": {"kms:ViaService": "secretsmanager.*", "kms:EncryptionContext:SecretARN": arn}});
    statement
}

/// Returns a policy for each identity. A role that a function assumes for a cluster is listed as `FUNCTION@CLUSTER`.
pub(super) fn policies(to_send: &[Grant], functions: &[FunctionDeployment]) -> BTreeMap<String, Value> {
    let mut statements = BTreeMap::<String, Vec<Value>>::new();
    let mut add = |identity: &str, statement| {
        let known = statements.entry(identity.into()).or_default();
        if !known.contains(&statement) {
            known.push(statement);
        }
    };
    for grant in to_send {
        if let Grant::Aws(actions, arn) = grant {
            add(FORWARDER, allow(actions, arn));
        }
    }
    for function @ FunctionDeployment { settings, identity, queue_grant, clusters } in functions {
        if let Some(Grant::Aws(actions, arn)) = queue_grant {
            add(identity, allow(actions, arn));
        }
        for secret in function.secrets() {
            if let SecretRef::AwsSecret(id) = secret {
                // Secrets Manager appends six random characters to the name in a secret's ARN.
                let arn =
                    if id.starts_with("arn:") { id } else { format!("arn:*:secretsmanager:*:*:secret:{id}-??????") };
                add(identity, allow(&["secretsmanager:GetSecretValue"], &arn));
                add(identity, decrypt_secret(&arn));
            }
        }
        for (name, cluster) in clusters {
            let mut there = settings.needs(cluster.name_in_aws().map_or(name, |name| name)).aws;
            if let Some(Api::Eks { name }) = &cluster.api {
                let region = cluster.aws.region.as_deref().unwrap_or("*");
                there.push(allow(&["eks:DescribeCluster"], &format!("arn:*:eks:{region}:*:cluster/{name}")));
            }
            let acting = match &cluster.aws.role_arn {
                Some(role) if !there.is_empty() => {
                    // EKS Pod Identity's session tags pass on to each assumed role, which requires `sts:TagSession`.
                    add(identity, allow(&["sts:AssumeRole", "sts:TagSession"], role));
                    &format!("{identity}@{name}")
                }
                _ => *identity,
            };
            for statement in there {
                add(acting, statement);
            }
        }
    }
    let document = |(identity, all)| (identity, json!({"Version": "2012-10-17", "Statement": all}));
    statements.into_iter().map(document).collect()
}
