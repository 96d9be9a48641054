//! Writes a kubeconfig for another program, which needs no file, plugin or cloud identity to use it.

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::config::{AuthInfo, Cluster};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::Access;
use crate::{
    sign_in::{Credentials, authority},
    transport::Server,
};

/// The name of the file's one cluster, user and context.
const NAME: &str = "watchpost";

/// With no `credentials`, the file holds nothing of the user's.
pub(crate) fn export(access: &Access, credentials: Option<&Credentials>) -> anyhow::Result<SecretString> {
    let cluster = cluster(&access.cluster)?;
    let user = credentials.map(|credentials| user(&access.user, credentials)).unwrap_or_default();
    let namespace = access.namespace.as_deref().unwrap_or("default");
    let file = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": NAME,
        "contexts": [{"name": NAME, "context": {"cluster": NAME, "user": NAME, "namespace": namespace}}],
        "clusters": [{"name": NAME, "cluster": cluster}],
        "users": [{"name": NAME, "user": user}],
    });
    Ok(file.to_string().into())
}

fn cluster(cluster: &Cluster) -> anyhow::Result<Cluster> {
    // Some clients append a path to this as text, so it has a scheme and no closing slash.
    let server = Server::of(cluster)?.url().to_string().trim_end_matches('/').to_owned();
    let authority = authority(cluster)?;
    Ok(Cluster {
        server: Some(server),
        certificate_authority: None,
        certificate_authority_data: authority.map(|pem| BASE64_STANDARD.encode(pem)),
        ..cluster.clone()
    })
}

/// What signing in gave takes the place of the means of signing in. Impersonation stays.
fn user(user: &AuthInfo, credentials: &Credentials) -> AuthInfo {
    let certificate = credentials.certificate.as_ref();
    let mut exported = AuthInfo {
        token: credentials.token.as_ref().map(|token| token.expose_secret().trim().into()),
        token_file: None,
        client_certificate: None,
        client_certificate_data: certificate.map(|ours| BASE64_STANDARD.encode(&ours.chain)),
        client_key: None,
        client_key_data: certificate.map(|ours| BASE64_STANDARD.encode(ours.key.expose_secret()).into()),
        exec: None,
        ..user.clone()
    };
    if exported.token.is_some() {
        exported.username = None;
        exported.password = None;
        exported.auth_provider = None;
    }
    exported
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::{kubeconfig::Kubeconfig, sign_in::ClientCertificate};

    fn exported(cluster: &Value, user: &Value, credentials: Option<&Credentials>) -> [Value; 2] {
        let file = json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": cluster}],
            "users": [{"name": "a", "user": user}, {"name": "other", "user": {"token": "not for scripts"}}],
        });
        let access = Kubeconfig::from_text(&file.to_string()).unwrap().current_access().unwrap();
        let file: Value = serde_json::from_str(export(&access, credentials).unwrap().expose_secret()).unwrap();
        assert!(!file.to_string().contains("not for scripts"));
        [file["clusters"][0]["cluster"].clone(), file["users"][0]["user"].clone()]
    }

    #[test]
    fn it_names_no_file_or_plugin_and_keeps_impersonation() {
        let authority = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&authority, "ca").unwrap();
        let cluster =
            json!({"server": "https://a/", "certificate-authority": authority.path(), "tls-server-name": "b"});
        let user = json!({"tokenFile": "/token", "client-key": "/key", "exec": {"command": "aws"}, "as": "reader"});
        let certificate = ClientCertificate { chain: b"crt".into(), key: "key".into() };
        let credentials = Credentials { token: Some("fresh\n".into()), certificate: Some(certificate), expires: None };
        assert_eq!(
            exported(&cluster, &user, Some(&credentials)),
            [
                json!({"server": "https://a", "certificate-authority-data": "Y2E=", "tls-server-name": "b"}),
                json!({"token": "fresh", "client-certificate-data": "Y3J0", "client-key-data": "a2V5", "as": "reader"}),
            ]
        );
    }

    #[test]
    fn credentials_that_we_would_not_send_are_not_handed_on() {
        let found = exported(&json!({"server": "10.0.0.1:8080"}), &json!({"token": "secret"}), None);
        assert_eq!(found, [json!({"server": "http://10.0.0.1:8080"}), json!({})]);
    }
}
