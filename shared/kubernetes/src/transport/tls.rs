//! Which servers are trusted, and which certificate we show. The rules are Go's, and so kubectl's.

use std::sync::Arc;

use anyhow::{Context, ensure};
use http::Uri;
use kube::{client::ConfigExt, config::Cluster};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::{self, CryptoProvider},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};
use secrecy::ExposeSecret;
use x509_cert::{
    Certificate, TbsCertificate, Version,
    der::{Decode, Encode, oid::ObjectIdentifier},
    ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage},
};

use crate::sign_in::{ClientCertificate, authority};

const SERVER_AUTHENTICATION: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.3.1");
const ANY_PURPOSE: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.29.37.0");

pub(super) fn config(url: &Uri, cluster: &Cluster, ours: Option<&ClientCertificate>) -> anyhow::Result<ClientConfig> {
    // Installing fails only if the program has already chosen a provider.
    crypto::aws_lc_rs::default_provider().install_default().ok();

    let authority = authority(cluster)?;
    let is_insecure = cluster.insecure_skip_tls_verify == Some(true);
    ensure!(
        !is_insecure || authority.is_none() || url.scheme_str() == Some("http"),
        "the cluster has both `insecure-skip-tls-verify` and a certificate authority; remove one"
    );

    let mut base = kube::Config::new(url.clone());
    base.accept_invalid_certs = is_insecure;
    // The system's roots are slow to load, so they are loaded only where they will be asked.
    let needs_system_roots = url.scheme_str() == Some("https") && !is_insecure && authority.is_none();
    base.root_cert = (!needs_system_roots).then(Vec::new);
    let mut config = base.rustls_client_config()?;

    let provider = config.crypto_provider().clone();
    if let Some(pem) = authority {
        config.dangerous().set_certificate_verifier(Arc::new(Authorities::new(&pem, provider.clone())?));
    }
    if let Some(ours) = ours {
        config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certified_key(ours, &provider)?));
    }
    Ok(config)
}

/// rustls' own pairing of certificate and key refuses X.509 version 1, which MicroK8s issues.
fn certified_key(ours: &ClientCertificate, provider: &CryptoProvider) -> anyhow::Result<CertifiedKey> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&ours.chain).flatten().collect();
    let first = chain.first().context("the client certificate is not PEM")?;
    let certificate = Certificate::from_der(first).context("the client certificate is damaged")?;

    let key = PrivateKeyDer::from_pem_slice(ours.key.expose_secret().as_bytes());
    let key = key.ok().context("the client key is not PEM, or is encrypted")?;
    let key = provider.key_provider.load_private_key(key);
    let key = key.ok().context("the client key is none of RSA with 2048 bits or more, ECDSA and Ed25519")?;

    let certified = certificate.tbs_certificate.subject_public_key_info.to_der()?;
    let is_its_key = key.public_key().is_none_or(|public| *public == certified);
    ensure!(is_its_key, "the client key does not belong to the client certificate");
    Ok(CertifiedKey::new(chain, key))
}

/// A cluster's `certificate-authority`.
///
/// rustls' own verifier decides, with two of Go's rules around it. A signer in the bundle counts only if it is a CA and
/// has not expired. A server that rustls refuses is still trusted if its own certificate is in the bundle.
#[derive(Debug)]
struct Authorities {
    bundle: Vec<(CertificateDer<'static>, TbsCertificate)>,
    provider: Arc<CryptoProvider>,
}

impl Authorities {
    fn new(pem: &[u8], provider: Arc<CryptoProvider>) -> anyhow::Result<Self> {
        let mut bundle = Vec::new();
        for der in CertificateDer::pem_slice_iter(pem).flatten() {
            if let Ok(parsed) = Certificate::from_der(&der) {
                bundle.push((der, parsed.tbs_certificate));
            }
        }
        ensure!(!bundle.is_empty(), "the certificate authority holds no PEM certificate");
        Ok(Self { bundle, provider })
    }

    /// rustls' verifier, for the signers that are good at this time.
    fn stock_verifier(&self, now: UnixTime) -> Result<Arc<WebPkiServerVerifier>, rustls::Error> {
        let usable = self.bundle.iter().filter(|(_, parsed)| may_sign(parsed) && check_dates(parsed, now).is_ok());
        let mut signers = RootCertStore::empty();
        signers.add_parsable_certificates(usable.map(|(der, _)| der.clone()));
        let verifier = WebPkiServerVerifier::builder_with_provider(signers.into(), self.provider.clone()).build();
        // Building fails only if there is no signer.
        verifier.map_err(|_| CertificateError::UnknownIssuer.into())
    }
}

fn check_dates(certificate: &TbsCertificate, now: UnixTime) -> Result<(), CertificateError> {
    let validity = &certificate.validity;
    if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet);
    }
    if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
        return Err(CertificateError::Expired);
    }
    Ok(())
}

fn may_sign(certificate: &TbsCertificate) -> bool {
    let is_ca = match certificate.get::<BasicConstraints>() {
        Ok(Some((_, constraints))) => constraints.ca,
        // A certificate before X.509 version 3 can't say whether it is an authority.
        _ => certificate.version != Version::V3,
    };
    let usage = certificate.get::<KeyUsage>();
    is_ca && usage.is_ok_and(|usage| usage.is_none_or(|(_, usage)| usage.key_cert_sign()))
}

fn check_purpose(certificate: &TbsCertificate) -> Result<(), CertificateError> {
    match certificate.get::<ExtendedKeyUsage>() {
        Ok(None) => Ok(()),
        Ok(Some((_, uses))) if uses.0.contains(&SERVER_AUTHENTICATION) || uses.0.contains(&ANY_PURPOSE) => Ok(()),
        _ => Err(CertificateError::InvalidPurpose),
    }
}

impl ServerCertVerifier for Authorities {
    fn verify_server_cert(
        &self,
        theirs: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let stock = self.stock_verifier(now);
        let refusal = match stock.and_then(|it| it.verify_server_cert(theirs, intermediates, name, ocsp_response, now))
        {
            Ok(verified) => return Ok(verified),
            Err(refusal) => refusal,
        };
        let (_, listed) = self.bundle.iter().find(|(der, _)| der == theirs).ok_or(refusal)?;
        check_dates(listed, now)?;
        check_purpose(listed)?;
        verify_server_name(&ParsedCertificate::try_from(theirs)?, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        theirs: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, theirs, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        theirs: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, theirs, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
