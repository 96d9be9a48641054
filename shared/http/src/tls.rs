//! The system's root certificates, read once for all of the HTTP clients that we build.
//!
//! Reading them is the largest part of a Lambda's cold start, and reqwest and the AWS SDK would each do it for
//! themselves. They are not needed until a server shows its certificate, so [`read_roots_early`] can hide the time.

use std::{
    sync::{Arc, LazyLock},
    thread,
};

use anyhow::{Context, ensure};
use reqwest::{Certificate, Client, ClientBuilder, redirect};
use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use rustls_platform_verifier::Verifier;

static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| aws_lc_rs::default_provider().into());
/// The verifier that reqwest would make by default.
static VERIFIER: LazyLock<Result<Verifier, Error>> = LazyLock::new(|| Verifier::new(PROVIDER.clone()));

/// Begins a client that trusts the system's roots. It follows no redirect, which would take its headers elsewhere.
pub fn client() -> ClientBuilder {
    let mut config = ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_safe_default_protocol_versions()
        .expect("the default provider has the default versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(SystemRoots))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Client::builder().tls_backend_preconfigured(config).redirect(redirect::Policy::none())
}

/// Like [`client`], but it trusts only the authorities in a PEM file.
pub fn client_trusting(pem: &[u8]) -> anyhow::Result<ClientBuilder> {
    let roots = Certificate::from_pem_bundle(pem)?;
    ensure!(!roots.is_empty(), "it holds no PEM certificate");
    // reqwest would find a broken certificate only as it builds the client, and seem to blame the server.
    for root in CertificateDer::pem_slice_iter(pem) {
        RootCertStore::empty().add(root?).ok().context("it holds a certificate that is damaged")?;
    }
    Ok(Client::builder().tls_certs_only(roots).redirect(redirect::Policy::none()))
}

/// Reads the roots on another thread, while the program goes on starting.
pub fn read_roots_early() {
    // If there is no thread to be had, the first handshake reads them.
    thread::Builder::new().spawn(|| LazyLock::force(&VERIFIER)).ok();
}

/// Leaves every decision to [`VERIFIER`], and waits for that only when it has a certificate to judge.
#[derive(Debug)]
struct SystemRoots;

fn verifier() -> Result<&'static Verifier, Error> {
    VERIFIER.as_ref().map_err(Error::clone)
}

impl ServerCertVerifier for SystemRoots {
    fn verify_server_cert(
        &self,
        theirs: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        verifier()?.verify_server_cert(theirs, intermediates, name, ocsp_response, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        theirs: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verifier()?.verify_tls12_signature(message, theirs, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        theirs: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verifier()?.verify_tls13_signature(message, theirs, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::client_trusting;

    #[test]
    fn a_ca_file_that_can_vouch_for_nothing_is_refused_with_the_reason() {
        let damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        for (pem, reason) in [("", "it holds no PEM certificate"), (damaged, "it holds a certificate that is damaged")]
        {
            assert_eq!(client_trusting(pem.as_bytes()).unwrap_err().to_string(), reason);
        }
    }
}
