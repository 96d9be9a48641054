use std::time::SystemTime;

use secrecy::SecretString;

/// Where a managed cluster's API server is, and a token to sign in with.
#[non_exhaustive]
pub struct ManagedCluster {
    /// Its URL.
    pub server: String,
    /// Base64 of a PEM bundle, or `None` for a public certificate.
    pub authority: Option<String>,
    /// A bearer token.
    pub token: SecretString,
    /// When the token may stop working, if that is known.
    pub expires: Option<SystemTime>,
}
