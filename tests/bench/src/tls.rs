//! TLS for the stub in `cloud.rs`, with a CA that each measured program trusts in addition to the system's.

use std::{
    fs,
    sync::{Arc, LazyLock},
};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs::default_provider,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};
use tokio_util::task::AbortOnDropHandle;
use watchpost_lab::{
    Lab,
    pki::{Identity, Unsigned},
};

const SYSTEM_ROOTS: &str = "/etc/ssl/certs";

static AUTHORITY: LazyLock<Identity> = LazyLock::new(|| Unsigned::named("bench").authority().self_signed());

/// Makes the lab's programs trust our CA. They still load the system's bundle and folder, as they would by default, so
/// that startup costs what it does in real use.
pub fn trust_in(lab: &Lab) {
    let bundle = fs::read_to_string(format!("{SYSTEM_ROOTS}/ca-certificates.crt")).unwrap();
    lab.set_env("SSL_CERT_FILE", &lab.write("roots.pem", bundle + &AUTHORITY.certificate));
    lab.set_env("SSL_CERT_DIR", SYSTEM_ROOTS);
}

/// Makes the lab's programs trust only our CA, to show how long they spend loading the system's certificates.
pub fn trust_only_ours_in(lab: &Lab) {
    lab.set_env("SSL_CERT_FILE", &lab.write("root.pem", &AUTHORITY.certificate));
    lab.set_env("SSL_CERT_DIR", "");
}

/// Serves on a free port of loopback, until the handle is dropped.
pub async fn serve(router: Router) -> (String, AbortOnDropHandle<()>) {
    let identity = Unsigned::named("127.0.0.1").signed_by(&AUTHORITY);
    let chain = vec![CertificateDer::from_pem_slice(identity.certificate.as_bytes()).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
    let config = ServerConfig::builder_with_provider(Arc::new(default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let task = tokio::spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            let handshake = acceptor.accept(stream);
            let service = TowerToHyperService::new(router.clone());
            connections.spawn(async move {
                let stream = handshake.await.ok()?;
                http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok()
            });
        }
    });
    (url, AbortOnDropHandle::new(task))
}
