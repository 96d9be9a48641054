//! Authenticates the callers of `serve`. A caller that passes may send events for any cluster.

#[cfg(feature = "google")]
mod google;

use axum::http::{HeaderMap, StatusCode, header::AUTHORIZATION};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;

use super::BadRequest;

/// How a server checks its callers. There is no default.
pub struct Callers(Check);

enum Check {
    Platform,
    Token(SecretString),
    #[cfg(feature = "google")]
    Google(Box<google::Accounts>),
}

impl Callers {
    /// Checks nothing: only for a service that something else guards, such as Cloud Run's IAM.
    pub fn checked_by_platform() -> Self {
        Self(Check::Platform)
    }

    /// Callers that present this bearer token.
    pub fn with_token(token: &str) -> Self {
        Self(Check::Token(token.into()))
    }

    /// Callers with an OIDC token that Google signed, for this audience and one of these accounts.
    #[cfg(feature = "google")]
    pub fn signed_by_google(audience: &str, emails: &[String], keys_url: Option<&str>) -> Self {
        Self(Check::Google(Box::new(google::Accounts::new(audience, emails, keys_url))))
    }

    #[cfg_attr(not(feature = "google"), expect(clippy::unused_async, reason = "only Google's check waits"))]
    pub(super) async fn check(&self, headers: &HeaderMap) -> Result<(), BadRequest> {
        match &self.0 {
            Check::Platform => Ok(()),
            Check::Token(token) => {
                let is_right = bearer_token(headers)?.as_bytes().ct_eq(token.expose_secret().as_bytes());
                if is_right.into() { Ok(()) } else { Err(unauthorized("the bearer token is wrong")) }
            }
            #[cfg(feature = "google")]
            Check::Google(accounts) => accounts.check(bearer_token(headers)?).await,
        }
    }
}

fn bearer_token(headers: &HeaderMap) -> Result<&str, BadRequest> {
    let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    match header.and_then(|text| text.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Err(unauthorized("there is no bearer token")),
    }
}

fn unauthorized(reason: &str) -> BadRequest {
    BadRequest::new(StatusCode::UNAUTHORIZED, reason)
}
