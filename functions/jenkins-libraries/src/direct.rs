//! Direct mode: runs the script through Jenkins' `/scriptText`.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use reqwest::{
    Client, RequestBuilder, Response, StatusCode,
    header::{COOKIE, SET_COOKIE},
};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use tokio::sync::OnceCell;
use url::Url;
use watchpost_cloud::Fleet;
use watchpost_http::tls;
use watchpost_kubernetes::{Connection, Error};

use watchpost_runtime::Failure;

use crate::{
    script::{Document, Report},
    settings::{Credentials, Direct, SecretLocation},
};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 8 << 20;

/// A Jenkins login. The password may be an API token.
#[derive(Deserialize)]
pub(crate) struct Login {
    username: String,
    password: SecretString,
}

impl Login {
    pub async fn read(credentials: &Credentials, connection: &Connection, fleet: &Fleet) -> Result<Self, Failure> {
        let reference = match credentials.secret_location() {
            SecretLocation::Cluster(secret) => {
                return Self::from_secret(connection, &secret.namespace, &secret.name).await;
            }
            SecretLocation::Outside(reference) => reference,
        };
        Self::parse(fleet.secret(&reference).await?.expose_secret()).ok_or_else(|| {
            Failure::retry(r#"the Jenkins login is neither USER:TOKEN nor {"username": …, "password": …}"#)
        })
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.starts_with('{') {
            return serde_json::from_str(text).ok();
        }
        text.split_once(':').map(|(username, password)| Self { username: username.into(), password: password.into() })
    }

    pub async fn from_secret(connection: &Connection, namespace: &str, name: &str) -> Result<Self, Failure> {
        let secret: Option<Secret> = connection.api("v1", "secrets").within(namespace).get(name).await?;
        let data = secret
            .ok_or_else(|| Failure::retry(format!("there is no Secret {namespace}/{name}")))?
            .data
            .unwrap_or_default();
        let value = |key| {
            let text = data.get(key).and_then(|value| str::from_utf8(&value.0).ok());
            text.map(|text| text.trim_end_matches(['\r', '\n']))
                .ok_or_else(|| Failure::retry(format!("the Secret {namespace}/{name} has no {key}")))
        };
        Ok(Self { username: value("username")?.into(), password: value("password")?.into() })
    }
}

/// The client for Jenkins' script console. Its HTTP client is created on first use and then reused.
#[derive(Default)]
pub(crate) struct Console(OnceCell<Client>);

impl Console {
    async fn client(&self, settings: &Direct) -> Result<&Client, Failure> {
        let make = || async {
            let client = match &settings.ca_file {
                Some(path) => tls::client_trusting(&tokio::fs::read(path).await?)?,
                None => tls::client(),
            };
            anyhow::Ok(client.timeout(TIMEOUT).build()?)
        };
        self.0.get_or_try_init(make).await.map_err(|error| Failure::retry(format!("can't use caFile: {error:#}")))
    }

    /// Runs the document's script on Jenkins. A password needs a CSRF crumb and an API token doesn't, but we can't tell
    /// which we have, so we always ask for a crumb.
    pub async fn run(
        &self,
        settings: &Direct,
        url: &Url,
        login: &Login,
        document: &Document,
    ) -> Result<Report, Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Crumb {
            crumb: String,
            crumb_request_field: String,
        }
        let client = self.client(settings).await?;
        let request = |method, path| {
            let mut url = url.clone();
            url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
            client.request(method, url).basic_auth(&login.username, Some(login.password.expose_secret()))
        };

        let mut post = request(reqwest::Method::POST, "scriptText").form(&[("script", document.script())]);
        let issued = send(request(reqwest::Method::GET, "crumbIssuer/api/json")).await?;
        if issued.status() != StatusCode::NOT_FOUND {
            // A crumb is good only in the session that it was issued to.
            let cookies = issued
                .headers()
                .get_all(SET_COOKIE)
                .iter()
                .filter_map(|cookie| cookie.to_str().ok()?.split(';').next());
            post = post.header(COOKIE, cookies.collect::<Vec<_>>().join("; "));
            let crumb: Crumb = serde_json::from_str(&read(issued).await?)
                .map_err(|_| Failure::retry("Jenkins' crumb issuer gave no crumb"))?;
            post = post.header(crumb.crumb_request_field, crumb.crumb);
        }
        Report::from_output(&read(send(post).await?).await?).map_err(Failure::retry)
    }
}

fn unreachable(error: reqwest::Error) -> Failure {
    Failure::retry(Error::unreachable(error)).about("can't reach Jenkins")
}

async fn send(request: RequestBuilder) -> Result<Response, Failure> {
    request.send().await.map_err(unreachable)
}

async fn read(mut response: Response) -> Result<String, Failure> {
    let status = response.status();
    let hint = match status.as_u16() {
        200 => None,
        _ if status.is_redirection() => Some("; redirects are not followed, so give the final URL"),
        401 | 403 => Some("; the login needs Overall/Administer"),
        _ => Some(""),
    };
    if let Some(hint) = hint {
        return Err(Failure::retry(format!("Jenkins answered {status} to {}{hint}", response.url().path())));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        body.extend(chunk);
        if body.len() > MAX_REPLY_BYTES {
            return Err(Failure::retry("Jenkins' answer is past the limit of 8 MiB"));
        }
    }
    Ok(String::from_utf8_lossy(&body).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_json_or_split_at_its_first_colon() {
        for text in ["\u{feff}bot:a:b\r\n", r#" {"username": "bot", "password": "a:b"}"#] {
            let login = Login::parse(text).unwrap();
            assert_eq!((login.username.as_str(), login.password.expose_secret()), ("bot", "a:b"));
        }
        assert!(Login::parse(r#"{"user": "bot"}"#).is_none() && Login::parse("token").is_none());
    }
}
