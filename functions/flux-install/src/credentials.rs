//! Builds the Secret that Flux uses to pull its source. No error message here quotes a secret value.

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Map, Value, json};
use watchpost_runtime::Failure;

use crate::{
    NAMESPACE,
    yaml::{map_at, text, title},
};

const OPAQUE: &str = "Opaque";
const BASIC_AUTH: &str = "kubernetes.io/basic-auth";
const GITHUB_APP: [&str; 5] =
    ["githubAppID", "githubAppPrivateKey", "githubAppInstallationID", "githubAppInstallationOwner", "githubAppBaseURL"];

/// Builds the pull Secret from the user's Secret, in the form that the instance's sync URL needs.
pub(crate) fn pull_secret(source: &Secret, instance: &Value) -> Result<Value, Failure> {
    let value = |key: &str| source.data.as_ref()?.get(key).and_then(|value| str::from_utf8(&value.0).ok());
    let app: Vec<_> = GITHUB_APP.into_iter().filter_map(|key| Some((key, value(key)?.to_owned()))).collect();

    let (kind, data) = match value("credentials") {
        Some(_) if !app.is_empty() => {
            return Err(Failure::reject("it has both `credentials` and a GitHub App; keep one"));
        }
        Some(login) => {
            let login = login.trim().split_once(':').filter(|(user, token)| !user.is_empty() && !token.is_empty());
            basic_login(
                login.ok_or_else(|| Failure::reject("`credentials` is not USER:TOKEN"))?,
                text(instance, "/spec/sync/url"),
            )
        }
        None if GITHUB_APP[..2].iter().all(|key| value(key).is_some()) => (OPAQUE, app),
        None => {
            return Err(Failure::reject(
                "it needs the key `credentials`, or both `githubAppID` and `githubAppPrivateKey`",
            ));
        }
    };
    // Use `data`, because server-side apply never removes a key that it set through `stringData`.
    let data: Map<_, _> =
        data.into_iter().map(|(key, value)| (key.into(), BASE64_STANDARD.encode(value).into())).collect();
    let metadata = json!({"name": text(instance, "/spec/sync/pullSecret"), "namespace": NAMESPACE});
    Ok(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kind, "data": data}))
}

/// Flux reads a GitHub App's keys only from a source whose provider is `github`.
pub(crate) fn fill_in_provider(instance: &mut Value, pull_secret: &Value) -> Result<(), Failure> {
    let is_app = pull_secret["data"].get(GITHUB_APP[0]).is_some();
    if is_app && text(instance, "/spec/sync/provider").is_empty() {
        map_at(instance, &["spec", "sync"])?.insert("provider".into(), "github".into());
    }
    Ok(())
}

/// Keeps an existing Secret's type, which is immutable, or fails if that type won't work. Flux accepts a Git login in
/// an Opaque Secret, as `flux bootstrap` creates it, but a registry login must be in a `dockerconfigjson` Secret.
pub(crate) fn keep_live_type(object: &mut Value, live: &Value) -> Result<(), Failure> {
    let wanted = text(object, "/type");
    let present = text(live, "/type");
    if object["kind"] != "Secret" || wanted.is_empty() || wanted == present {
        return Ok(());
    }
    if (wanted, present) != (BASIC_AUTH, OPAQUE) {
        let fix = "delete it, or give another name in `spec.sync.pullSecret`";
        return Err(Failure::reject(format!("{} has the type {present}, and must have {wanted}; {fix}", title(live))));
    }
    object["type"] = OPAQUE.into();
    Ok(())
}

fn basic_login((username, password): (&str, &str), url: &str) -> (&'static str, Vec<(&'static str, String)>) {
    let Some(host) = url.strip_prefix("oci://").and_then(|rest| rest.split('/').next()) else {
        return (BASIC_AUTH, vec![("username", username.into()), ("password", password.into())]);
    };
    let login = json!({"username": username, "password": password, "auth": BASE64_STANDARD.encode(format!("{username}:{password}"))});
    ("kubernetes.io/dockerconfigjson", vec![(".dockerconfigjson", json!({"auths": {host: login}}).to_string())])
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;

    fn made(data: &[(&str, &str)], url: &str) -> Result<Value, Failure> {
        let data = data.iter().map(|(key, value)| ((*key).into(), ByteString(value.as_bytes().into()))).collect();
        let secret =
            pull_secret(&Secret { data: Some(data), ..Secret::default() }, &json!({"spec": {"sync": {"url": url}}}))?;
        let decode =
            |value: &Value| String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap();
        let data: Value = secret["data"].as_object().unwrap().iter().map(|(key, value)| (key, decode(value))).collect();
        Ok(json!([secret["type"], data]))
    }

    #[test]
    fn the_secrets_form_follows_the_url() {
        let login = [("credentials", "bot:a:b\n")];
        let docker =
            json!({"auths": {"reg.example.org": {"username": "bot", "password": "a:b", "auth": "Ym90OmE6Yg=="}}})
                .to_string();
        assert_eq!(
            made(&login, "oci://reg.example.org/x"),
            Ok(json!(["kubernetes.io/dockerconfigjson", {".dockerconfigjson": docker}]))
        );
        assert_eq!(
            made(&login, "https://git.example.org/x"),
            Ok(json!(["kubernetes.io/basic-auth", {"username": "bot", "password": "a:b"}]))
        );
        let app = [("githubAppID", "1"), ("githubAppPrivateKey", "k"), ("unrelated", "x")];
        assert_eq!(made(&app, ""), Ok(json!(["Opaque", {"githubAppID": "1", "githubAppPrivateKey": "k"}])));
    }

    #[test]
    fn incomplete_or_mixed_credentials_are_refused() {
        for data in [
            &[("credentials", "bot:")][..],
            &[("credentials", "token")],
            &[("githubAppID", "1")],
            &[("credentials", "a:b"), ("githubAppID", "1")],
        ] {
            assert!(made(data, "").is_err_and(|failure| !failure.is_worth_retrying()), "{data:?}");
        }
    }
}
