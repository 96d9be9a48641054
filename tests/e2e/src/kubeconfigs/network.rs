//! Which servers are trusted, and the way to them.

use serde_json::{Value, json};
use watchpost_lab::{Lab, kube::Kube, pki::Unsigned, tunnel::Tunnel};

use super::{Case, admin, base64, cluster, with};

#[tokio::test]
async fn a_server_is_never_trusted_more_than_kubectl_trusts_it() {
    let lab = Lab::default();
    let authority = Unsigned::named("ca").authority().self_signed();
    let old_authority = Unsigned::named("old-ca").authority().expired().self_signed();
    let signed = Unsigned::named("signed.test").signed_by(&authority);
    let own = Unsigned::named("own.test").authority().self_signed();
    let expired = Unsigned::named("expired.test").expired().signed_by(&authority);
    let orphan = Unsigned::named("orphan.test").signed_by(&old_authority);
    let deputy = Unsigned::named("deputy.test").authority().signed_by(&authority);
    let forged = Unsigned::named("forged.test").signed_by(&signed);

    // The server shows the certificate for the name that it is asked for.
    let served = [
        ("signed.test,wrong.test", &signed),
        ("own.test", &own),
        ("expired.test", &expired),
        ("orphan.test", &orphan),
        ("forged.test", &forged),
        ("deputy.test", &deputy),
    ];
    let flags = served.map(|(names, identity)| {
        format!(
            "--tls-sni-cert-key={},{}:{names}",
            lab.write("crt", &identity.certificate),
            lab.write("key", &identity.key)
        )
    });
    let kube = Kube::start_with(&lab, &flags.each_ref().map(String::as_str)).await;
    let case = |name: &str, bundle: &str, more: Value| {
        let cluster =
            json!({"server": kube.url, "tls-server-name": name, "certificate-authority-data": base64(bundle)});
        Case::of(&lab, &with(&cluster, &more), &admin(&kube))
    };

    let untidy = format!("Subject: ca\n{}{}{}trailing text", own.key, old_authority.certificate, authority.certificate);
    for (about, name, bundle) in [
        ("its CA", "signed.test", &authority.certificate),
        ("its CA among other things", "signed.test", &untidy),
        ("its own certificate, which a CA signed", "signed.test", &signed.certificate),
        ("its own certificate, which says that it is a CA", "own.test", &own.certificate),
    ] {
        case(name, bundle, json!({})).signs_in_as("admin", about).await;
    }
    let insecure = || json!({"insecure-skip-tls-verify": true});
    case("expired.test", "", insecure()).signs_in_as("admin", "no check at all").await;

    for (name, bundle, cause) in [
        ("signed.test", own.certificate.as_str(), "UnknownIssuer"),
        ("signed.test", "", "UnknownIssuer"),
        ("wrong.test", &signed.certificate, "not valid for name"),
        ("expired.test", &expired.certificate, "Expired"),
        ("orphan.test", &old_authority.certificate, "UnknownIssuer"),
        ("forged.test", &signed.certificate, "UnknownIssuer"),
        ("signed.test", "no PEM", "holds no PEM certificate"),
    ] {
        case(name, bundle, json!({})).is_refused(cause).await;
    }
    case("signed.test", &authority.certificate, insecure()).is_refused("remove one").await;

    // The difference that the manual names.
    let stricter = case("deputy.test", &authority.certificate, json!({}));
    assert!(stricter.kubectl().await.is_ok() && stricter.watchpost().await.unwrap_err().contains("CaUsedAsEndEntity"));
    case("deputy.test", &deputy.certificate, json!({})).signs_in_as("admin", "its fix").await;
}

#[tokio::test]
async fn a_proxy_is_used_exactly_when_kubectl_uses_it() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let tunnel = Tunnel::to(&kube.url).await;
    let address = &tunnel.address;
    let through = |url: String| Case::of(&lab, &with(&cluster(&kube), &json!({"proxy-url": url})), &admin(&kube));
    // Only the proxy is asked for this name.
    let remote = with(&cluster(&kube), &json!({"server": "https://cluster.invalid", "tls-server-name": "127.0.0.1"}));

    for (about, case, login) in [
        ("http", through(format!("http://{address}")), Some("")),
        ("http with a login", through(format!("http://me:p%40ss@{address}")), Some("me:p@ss")),
        ("socks5", through(format!("socks5://{address}")), Some("")),
        ("socks5 with a login", through(format!("socks5://me:pass@{address}")), Some("me:pass")),
        ("proxy-url despite NO_PROXY", through(format!("http://{address}")).with_env("NO_PROXY", "*"), Some("")),
        (
            "https_proxy with no scheme, and an untidy NO_PROXY",
            Case::of(&lab, &remote, &admin(&kube)).with_env("https_proxy", address).with_env("NO_PROXY", "a.test, ,"),
            Some(""),
        ),
        ("loopback", Case::of(&lab, &cluster(&kube), &admin(&kube)).with_env("HTTPS_PROXY", address), None),
    ] {
        assert_eq!(case.kubectl().await.as_deref(), Ok("admin"), "kubectl: {about}");
        assert_eq!(tunnel.take_logins().pop().as_deref(), login, "kubectl: {about}");
        assert_eq!(case.watchpost().await.as_deref(), Ok("admin"), "watchpost: {about}");
        assert_eq!(tunnel.take_logins().pop().as_deref(), login, "watchpost: {about}");
    }
    through(format!("ftp://me:hunter2@{address}")).is_refused("`proxy-url`: expected a URL").await;
}

#[tokio::test]
async fn a_local_kubectl_proxy_needs_no_scheme_and_no_working_user() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let port = watchpost_lab::free_port();
    let mut command = lab.command(watchpost_lab::tool("kubectl"));
    command.args(["proxy", "--address=127.0.0.1", &format!("--port={port}")]);
    let mut proxy =
        watchpost_lab::Process::start(&lab, command.env("KUBECONFIG", lab.write("direct", kube.direct_kubeconfig())));
    proxy.serves(&format!("http://127.0.0.1:{port}/version")).await;

    let user = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "not-installed"}});
    Case::of(&lab, &json!({"server": format!("127.0.0.1:{port}")}), &user).signs_in_as("admin", "kubectl proxy").await;
}
