//! The `oidc` auth provider: an id token, and a refresh token that buys the next one.
//!
//! kube has one too, but it ignores the provider's CA and never saves a new refresh token. Many
//! providers take each refresh token only once, so that would sign the user out of kubectl.

use std::{
    collections::HashMap,
    fs,
    io::Write,
    path::Path,
    time::{Duration, SystemTime},
};

use anyhow::{Context, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jiff::Timestamp;
use secrecy::SecretString;
use serde::Deserialize;
use tempfile::NamedTempFile;
use watchpost_http::tls;

use super::{EXPIRY_MARGIN, inline_or_file};
use crate::kubeconfig::Access;

const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";
const TIMEOUT: Duration = Duration::from_secs(15);

/// The provider's `config` in the kubeconfig.
type Settings = HashMap<String, String>;

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    refresh_token: Option<String>,
}

/// A token that is good now, and when it expires.
pub(super) async fn id_token(access: &mut Access) -> anyhow::Result<(SecretString, SystemTime)> {
    let settings = &mut access.user.auth_provider.as_mut().context("the user has no auth provider")?.config;
    if let Some(token) = settings.get(ID_TOKEN)
        && let Some(expires) = expiry_of(token)
        && SystemTime::now() + EXPIRY_MARGIN < expires
    {
        return Ok((token.as_str().into(), expires));
    }

    let tokens = refresh(settings).await.context("can't refresh the OIDC login")?;
    let expires = expiry_of(&tokens.id_token).context("the OIDC provider gave an id token with no expiry")?;
    let before = settings.clone();
    settings.insert(ID_TOKEN.into(), tokens.id_token.clone());
    if let Some(token) = tokens.refresh_token.filter(|token| !token.is_empty()) {
        settings.insert(REFRESH_TOKEN.into(), token);
    }

    if let Some(file) = access.origin.as_ref().and_then(|origin| origin.user_file.as_deref())
        && let Err(error) = save(file, &before, settings)
    {
        tracing::warn!(file = %file.display(), %error, "can't save the refreshed OIDC login, so kubectl may need a new one");
        // The kubeconfig could not be updated, so reading it again would bring back the old tokens.
        access.origin = None;
    }
    Ok((tokens.id_token.into(), expires))
}

fn expiry_of(token: &str) -> Option<SystemTime> {
    #[derive(Deserialize)]
    struct Claims {
        exp: f64,
    }
    let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    let claims: Claims = serde_json::from_slice(&payload).ok()?;
    let since_epoch = Duration::try_from_secs_f64(claims.exp).ok()?;
    Timestamp::UNIX_EPOCH.checked_add(since_epoch).ok().map(Into::into)
}

async fn refresh(settings: &Settings) -> anyhow::Result<Tokens> {
    #[derive(Deserialize)]
    struct Provider {
        token_endpoint: String,
    }
    let optional = |key: &str| settings.get(key).map(String::as_str);
    let required = |key: &str| optional(key).with_context(|| format!("the user has no `{key}`; sign in again"));
    let grant = [("grant_type", "refresh_token"), ("refresh_token", required(REFRESH_TOKEN)?)];
    let client_id = required("client-id")?;
    let client_secret = optional("client-secret");
    let issuer = required("idp-issuer-url")?.trim_end_matches('/');

    let authority = inline_or_file(optional("idp-certificate-authority-data"), optional("idp-certificate-authority"));
    let client = match authority.context("idp-certificate-authority")? {
        Some(pem) => tls::client_trusting(&pem).context("idp-certificate-authority")?,
        None => tls::client(),
    };
    let client = client.timeout(TIMEOUT).build()?;

    let discovered = client.get(format!("{issuer}/.well-known/openid-configuration")).send().await?;
    let provider: Provider = discovered.error_for_status()?.json().await?;

    // OAuth lets a provider ask for the client's name in a header or in the form, and nothing says which.
    let post = || client.post(&provider.token_endpoint);
    let mut reply = post().basic_auth(client_id, client_secret).form(&grant).send().await?;
    if reply.status().is_client_error() {
        let mut form = grant.to_vec();
        form.push(("client_id", client_id));
        form.extend(client_secret.map(|secret| ("client_secret", secret)));
        reply = post().form(&form).send().await?;
    }
    let tokens = reply.error_for_status()?.json().await;
    tokens.ok().context("the provider's answer has no `id_token`")
}

/// Swaps each token for its successor in the file's text, so that comments and layout stay.
fn save(file: &Path, before: &Settings, after: &Settings) -> anyhow::Result<()> {
    let file = file.canonicalize()?;
    let mut text = fs::read_to_string(&file)?;
    for key in [ID_TOKEN, REFRESH_TOKEN] {
        let (Some(old), Some(new)) = (before.get(key), after.get(key)) else { continue };
        ensure!(is_plain(new), "the new {key} would need quoting");
        text =
            replace_value(&text, key, old, new).with_context(|| format!("the file no longer holds the old {key}"))?;
    }
    let mut replacement = NamedTempFile::new_in(file.parent().context("it has no folder")?)?;
    replacement.write_all(text.as_bytes())?;
    replacement.as_file().set_permissions(file.metadata()?.permissions())?;
    replacement.as_file().sync_all()?;
    replacement.persist(&file)?;
    Ok(())
}

/// Replaces `old` wherever it is the value of `key`, in YAML or JSON. `None` if it nowhere is.
fn replace_value(text: &str, key: &str, old: &str, new: &str) -> Option<String> {
    let follows_key =
        |at: &usize| text[..*at].trim_end_matches(|c: char| c.is_whitespace() || ":'\"".contains(c)).ends_with(key);
    let places: Vec<usize> = text.rmatch_indices(old).map(|(at, _)| at).filter(follows_key).collect();
    let mut replaced = text.to_owned();
    for at in &places {
        replaced.replace_range(*at..at + old.len(), new);
    }
    (!places.is_empty()).then_some(replaced)
}

/// Whether a token reads as itself in YAML and JSON, with or without quotes.
fn is_plain(token: &str) -> bool {
    token.chars().all(|c| c.is_ascii_alphanumeric() || "-._~+/=".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_tokens_own_places_are_replaced() {
        let text = "name: old\nid-token: old\n{\"id-token\": \"old\"} # old";
        let expected = "name: old\nid-token: newer\n{\"id-token\": \"newer\"} # old";
        assert_eq!(replace_value(text, ID_TOKEN, "old", "newer").as_deref(), Some(expected));
        assert_eq!(replace_value(text, REFRESH_TOKEN, "old", "newer"), None);
    }
}
