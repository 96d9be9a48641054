//! Who may send us events. Whoever can may speak for any cluster.

use std::time::Duration;

use axum::http::{HeaderMap, StatusCode, header::AUTHORIZATION};
use google_cloud_auth::credentials::idtoken::verifier::{Builder, Verifier};
use secrecy::{ExposeSecret, SecretString};
use subtle::ConstantTimeEq;
use tokio::{sync::Mutex, time::timeout};

use super::Refusal;

const KEYS_TIMEOUT: Duration = Duration::from_secs(10);

/// How a server checks its callers. There is no default.
pub struct Callers(Check);

enum Check {
    Platform,
    Token(SecretString),
    /// The verifier fails a second call while it is fetching keys, so calls take turns.
    Google {
        verifier: Box<Mutex<Verifier>>,
        emails: Vec<String>,
    },
}

impl Callers {
    /// Checks nothing: only for a service that the platform's own IAM guards.
    pub fn checked_by_platform() -> Self {
        Self(Check::Platform)
    }

    /// Callers that present this bearer token.
    pub fn with_token(token: &str) -> Self {
        Self(Check::Token(token.into()))
    }

    /// Callers with an OIDC token that Google signed, for this audience and one of these accounts.
    pub fn signed_by_google(audience: &str, emails: &[String], keys_url: Option<&str>) -> Self {
        let verifier =
            Builder::new([audience]).with_jwks_url(keys_url.unwrap_or("https://www.googleapis.com/oauth2/v3/certs"));
        Self(Check::Google { verifier: Box::new(verifier.build().into()), emails: emails.into() })
    }

    pub(super) async fn check(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let unauthorized = |reason: &str| Refusal::new(StatusCode::UNAUTHORIZED, reason);
        let presented = || {
            let (scheme, token) =
                headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' ')).unwrap_or_default();
            scheme
                .eq_ignore_ascii_case("bearer")
                .then_some(token.trim())
                .ok_or_else(|| unauthorized("there is no bearer token"))
        };
        match &self.0 {
            Check::Platform => Ok(()),
            Check::Token(token) => {
                let matches: bool = presented()?.as_bytes().ct_eq(token.expose_secret().as_bytes()).into();
                matches.then_some(()).ok_or_else(|| unauthorized("the bearer token is wrong"))
            }
            Check::Google { verifier, emails } => {
                let token = presented()?;
                let claims = timeout(KEYS_TIMEOUT, async { verifier.lock().await.verify(token).await }).await;
                let claims = claims.map_err(|_| {
                    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "Google's keys did not arrive in time")
                })?;
                let claims = serde_json::Value::Object(claims.map_err(|error| unauthorized(&error.to_string()))?);
                // The library's own check of these panics where one is missing. Nor does it insist on an audience.
                if claims["aud"].is_null() {
                    return Err(unauthorized("the token has no audience"));
                }
                let is_allowed =
                    claims["email_verified"] == true && emails.iter().any(|email| claims["email"] == **email);
                is_allowed.then_some(()).ok_or_else(|| {
                    Refusal::new(StatusCode::FORBIDDEN, format!("the account {} is not allowed", claims["email"]))
                })
            }
        }
    }
}
