//! `oci://REGISTRY/REPOSITORY[:TAG][@DIGEST]`
//!
//! oci-client has a parser too, but compiling its regular expression takes ten times as long as a cold start.

use std::{fmt, str::FromStr};

use oci_client::Reference;

const OFFICIAL: &str = "oci://ghcr.io/controlplaneio-fluxcd/flux-operator-manifests:latest";

#[derive(Clone, Debug)]
pub(crate) struct Artifact(pub Reference);

watchpost_config::deserialize_from_str!(Artifact);

impl Artifact {
    pub fn official() -> Self {
        OFFICIAL.parse().expect("a valid reference")
    }

    pub fn shares_repository_with(&self, other: &Self) -> bool {
        (self.0.registry(), self.0.repository()) == (other.0.registry(), other.0.repository())
    }
}

impl FromStr for Artifact {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text.trim().trim_start_matches("oci://"))
            .map(Self)
            .ok_or_else(|| format!("`{text}` is no OCI reference; write oci://REGISTRY/REPOSITORY[:TAG][@sha256:HEX]"))
    }
}

impl fmt::Display for Artifact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "oci://{}", self.0)
    }
}

/// Parses a reference. Its parts go into URLs unescaped, so any character that is URL syntax is refused.
fn parse(text: &str) -> Option<Reference> {
    let (registry, rest) = text.split_once('/')?;
    let (rest, digest) = rest.split_once('@').map_or((rest, None), |(rest, digest)| (rest, Some(digest)));
    let (repository, tag) = rest.split_once(':').unwrap_or((rest, "latest"));
    let is_valid = is_word(registry, ".-:")
        && repository.split('/').chain([tag]).all(|part| is_word(part, "._-"))
        && digest.is_none_or(is_digest);
    let registry = registry.into();
    let repository = repository.into();
    let tag = tag.into();
    is_valid.then(|| match digest {
        Some(digest) if rest.contains(':') => Reference::with_tag_and_digest(registry, repository, tag, digest.into()),
        Some(digest) => Reference::with_digest(registry, repository, digest.into()),
        None => Reference::with_tag(registry, repository, tag),
    })
}

fn is_word(text: &str, punctuation: &str) -> bool {
    text.starts_with(|first| first != '.') && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn is_digest(text: &str) -> bool {
    text.split_once(':').is_some_and(|(algorithm, hex)| {
        matches!((algorithm, hex.len()), ("sha256", 64) | ("sha512", 128)) && hex.chars().all(|c| c.is_ascii_hexdigit())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_is_read_as_oci_client_reads_it() {
        let digest = format!("@sha256:{}", "0a".repeat(32));
        for name in ["ghcr.io/a/b-c.d_e", "127.0.0.1:5000/flux"] {
            for ending in ["", ":v1.2_x-y", &digest, &format!(":v1{digest}")] {
                let text = format!("{name}{ending}");
                assert_eq!(format!(" oci://{text}\n").parse::<Artifact>().unwrap().0, text.parse().unwrap());
            }
        }
    }

    #[test]
    fn nothing_that_a_url_would_read_as_syntax_is_let_through() {
        let wrong = ["", "flux", "r/", "r//a", "r/a/../b", "r/a:..", "r/a:../b", "r/a:v?x", "r/a#", "r/%2e", "me@r/a"];
        for text in wrong.into_iter().chain(["r/a:", "r/a@", "r/a@sha256:00", "r/a b", "https://r/a"]) {
            assert!(text.parse::<Artifact>().unwrap_err().contains("is no OCI reference"), "{text}");
        }
    }
}
