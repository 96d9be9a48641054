//! Callers with an OIDC token that Google signed.

use std::time::Duration;

use axum::http::StatusCode;
use google_cloud_auth::credentials::idtoken::verifier::{Builder, Verifier};
use tokio::{sync::Mutex, time::timeout};

use super::{BadRequest, unauthorized};

const KEYS_URL: &str = "https://www.googleapis.com/oauth2/v3/certs";
const KEYS_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Accounts {
    /// The verifier fails a second call while it is fetching keys, so calls take turns.
    verifier: Mutex<Verifier>,
    emails: Vec<String>,
}

impl Accounts {
    pub fn new(audience: &str, emails: &[String], keys_url: Option<&str>) -> Self {
        let verifier = Builder::new([audience]).with_jwks_url(keys_url.unwrap_or(KEYS_URL)).build();
        Self { verifier: verifier.into(), emails: emails.into() }
    }

    pub async fn check(&self, token: &str) -> Result<(), BadRequest> {
        let verify = async { self.verifier.lock().await.verify(token).await };
        let claims = match timeout(KEYS_TIMEOUT, verify).await {
            Ok(Ok(claims)) => serde_json::Value::Object(claims),
            Ok(Err(error)) => return Err(unauthorized(&error.to_string())),
            Err(_) => {
                return Err(BadRequest::new(StatusCode::SERVICE_UNAVAILABLE, "Google's keys did not arrive in time"));
            }
        };
        // The library doesn't require an audience, and its check of the email claims panics if one is missing. So we
        // check both here.
        if claims["aud"].is_null() {
            return Err(unauthorized("the token has no audience"));
        }
        let is_listed = self.emails.iter().any(|email| claims["email"] == **email);
        if is_listed && claims["email_verified"] == true {
            return Ok(());
        }
        Err(BadRequest::new(StatusCode::FORBIDDEN, format!("the account {} is not allowed", claims["email"])))
    }
}
