//! TLS for the stub in `cloud.rs`, with a CA that each measured program trusts in addition to the system's.

use std::{fs, sync::LazyLock};

use axum::Router;
use tokio_util::task::AbortOnDropHandle;
use watchpost_lab::{
    Lab,
    pki::{Identity, Unsigned},
    tls,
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
    let (port, task) = tls::serve(router, &identity).await;
    (format!("https://127.0.0.1:{port}"), task)
}
