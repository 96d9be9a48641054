//! Makes certificates of the kinds that real clusters have, including unusual ones.

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, SigningKey, date_time_ymd};
use x509_cert::{
    Version,
    der::{Decode, Encode, asn1::BitString},
};

/// A certificate and its key, both as PEM.
pub struct Identity {
    pub certificate: String,
    pub key: String,
    params: CertificateParams,
    der: Vec<u8>,
}

/// A certificate that has yet to be signed. Its name is both its common name and its host name.
pub struct Unsigned(CertificateParams);

impl Unsigned {
    pub fn named(name: &str) -> Self {
        let mut params = CertificateParams::new([name.into()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        Self(params)
    }

    pub fn authority(mut self) -> Self {
        self.0.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        self
    }

    pub fn expired(mut self) -> Self {
        self.0.not_after = date_time_ymd(2001, 1, 1);
        self
    }

    /// Puts the subject in `system:masters`, so that a client with this certificate is a cluster administrator.
    pub fn administrator(mut self) -> Self {
        self.0.distinguished_name.push(DnType::OrganizationName, "system:masters");
        self
    }

    pub fn self_signed(self) -> Identity {
        let key = KeyPair::generate().unwrap();
        Identity::new(self.0.self_signed(&key).unwrap().der(), key.serialize_pem(), self.0)
    }

    pub fn signed_by(self, signer: &Identity) -> Identity {
        let key = KeyPair::generate().unwrap();
        let issuer = Issuer::from_params(&signer.params, signer.key_pair());
        Identity::new(self.0.signed_by(&key, &issuer).unwrap().der(), key.serialize_pem(), self.0)
    }
}

impl Identity {
    fn new(der: &[u8], key: String, params: CertificateParams) -> Self {
        let base64 = BASE64_STANDARD.encode(der);
        let lines: Vec<_> = base64.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
        let certificate = format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"));
        Self { certificate, key, params, der: der.into() }
    }

    fn key_pair(&self) -> KeyPair {
        KeyPair::from_pem(&self.key).unwrap()
    }

    /// The same certificate as X.509 version 1, which older `openssl x509 -req` made when given no extensions.
    pub fn as_version_1(&self, signer: &Self) -> Self {
        let mut certificate = x509_cert::Certificate::from_der(&self.der).unwrap();
        certificate.tbs_certificate.version = Version::V1;
        certificate.tbs_certificate.extensions = None;
        let signature = signer.key_pair().sign(&certificate.tbs_certificate.to_der().unwrap()).unwrap();
        certificate.signature = BitString::from_bytes(&signature).unwrap();
        Self::new(&certificate.to_der().unwrap(), self.key.clone(), self.params.clone())
    }
}
