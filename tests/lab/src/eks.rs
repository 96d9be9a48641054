//! Makes the lab's API server act as an EKS cluster. A token webhook stands in for EKS and STS: it recomputes a token's
//! signature, with no AWS library, and names the role that signed it.

use std::collections::BTreeMap;

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use hmac::{Hmac, KeyInit, Mac};
use jiff::{SignedDuration, Timestamp, civil::DateTime};
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use crate::{
    Fault, InjectedFault, Lab, Proxy, Reply,
    ec2::{Ec2, Sessions},
    kube::Kube,
};

pub struct Eks {
    pub kube: Kube,
    /// Counts the `DescribeCluster` calls.
    pub described: InjectedFault,
    _webhook: Proxy,
}

impl Eks {
    /// Starts a cluster called `name`. A caller's Kubernetes user name is the ARN of its IAM role.
    pub async fn start(lab: &Lab, aws: &Ec2, name: &'static str) -> Self {
        let sessions = aws.sessions.clone();
        let (kube, webhook) = Kube::start_with_webhook(lab, move |token| signer(token, name, &sessions)).await;
        let cluster = json!({"name": name, "endpoint": kube.url, "certificateAuthority": {"data": BASE64_STANDARD.encode(&kube.certificate)}});
        let described = aws.proxy.inject(
            move |call| call.path() == format!("/clusters/{name}"),
            Fault::Answer(Reply::json(200, &json!({"cluster": cluster}))),
        );
        Self { kube, described, _webhook: webhook }
    }
}

fn signer(token: &str, cluster: &str, sessions: &Sessions) -> Option<String> {
    let url =
        Url::parse(str::from_utf8(&BASE64_URL_SAFE_NO_PAD.decode(token.strip_prefix("k8s-aws-v1.")?).ok()?).ok()?)
            .ok()?;
    let mut query: BTreeMap<_, _> = url.query_pairs().into_owned().collect();
    let signature = query.remove("X-Amz-Signature")?;
    let (date, (access_key, scope)) = (query.get("X-Amz-Date")?, query.get("X-Amz-Credential")?.split_once('/')?);
    let (secret, role) = sessions.lock().unwrap().get(access_key)?.clone();

    let signed_at = jiff::tz::Offset::UTC.to_timestamp(DateTime::strptime("%Y%m%dT%H%M%SZ", date).ok()?).ok()?;
    let host = format!("sts.{}.amazonaws.com", scope.split('/').nth(1)?);
    let follows_the_rules = token.len() <= 4096
        && url.host_str()? == host
        && scope.ends_with("/sts/aws4_request")
        && query.get("Action")? == "GetCallerIdentity"
        && query.get("X-Amz-SignedHeaders")? == "host;x-k8s-aws-id"
        && query.contains_key("X-Amz-Security-Token")
        && query.get("X-Amz-Expires")?.parse::<u16>().ok()? <= 900
        && Timestamp::now().duration_since(signed_at).abs() < SignedDuration::from_mins(15);

    let encode = |text: &str| -> String {
        text.bytes()
            .map(|byte| {
                if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) {
                    char::from(byte).into()
                } else {
                    format!("%{byte:02X}")
                }
            })
            .collect()
    };
    let sorted_query =
        query.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value))).collect::<Vec<_>>().join("&");
    let request = format!(
        "GET\n/\n{sorted_query}\nhost:{host}\nx-k8s-aws-id:{cluster}\n\nhost;x-k8s-aws-id\n{}",
        hex::encode(Sha256::digest(""))
    );
    let to_sign = format!("AWS4-HMAC-SHA256\n{date}\n{scope}\n{}", hex::encode(Sha256::digest(request)));
    let sign = |key: Vec<u8>, text: &str| {
        Hmac::<Sha256>::new_from_slice(&key).unwrap().chain_update(text).finalize().into_bytes().to_vec()
    };
    let expected = scope.split('/').chain([to_sign.as_str()]).fold(format!("AWS4{secret}").into_bytes(), sign);
    (follows_the_rules && hex::encode(expected) == signature).then_some(role)
}
