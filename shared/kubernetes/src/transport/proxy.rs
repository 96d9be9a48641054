//! Which proxy, if any, leads to an API server. The rules are Go's, and so kubectl's.

use anyhow::Context;
use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::is_loopback;

/// `configured` is the cluster's `proxy-url`, and `variable` reads the environment.
pub(super) fn choose(
    server: &Uri,
    configured: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> anyhow::Result<Option<Intercept>> {
    if let Some(url) = configured {
        return parse(url, server).map(Some).context("`proxy-url`");
    }
    let in_either_case = |name: &str| {
        let values = [variable(name), variable(&name.to_lowercase())];
        values.into_iter().flatten().find(|value| !value.is_empty())
    };
    let name = if server.scheme_str() == Some("https") { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let Some(url) = in_either_case(name) else { return Ok(None) };
    let exemptions = in_either_case("NO_PROXY").unwrap_or_default();
    if is_loopback(server) || exemptions.split(',').any(|entry| exempts(entry.trim(), server)) {
        return Ok(None);
    }
    parse(&url, server).map(Some).context(name)
}

/// The error doesn't quote the URL, which may hold a password.
fn parse(url: &str, server: &Uri) -> anyhow::Result<Intercept> {
    let proxy = Matcher::builder().all(url).build().intercept(server);
    let proxy = proxy.filter(|proxy| matches!(proxy.uri().scheme_str(), Some("http" | "https" | "socks5" | "socks5h")));
    proxy.context("expected a URL that begins with http://, https:// or socks5://")
}

/// hyper matches hosts, domains and address ranges. Go also takes `*`, `*.DOMAIN` and `HOST:PORT`.
fn exempts(entry: &str, server: &Uri) -> bool {
    if entry == "*" {
        return true;
    }
    let default_port = if server.scheme_str() == Some("https") { 443 } else { 80 };
    let port = format!(":{}", server.port_u16().unwrap_or(default_port));
    let host = entry.strip_suffix(&port).unwrap_or(entry).trim_start_matches('*').trim_matches(['[', ']']);
    Matcher::builder().all("any-proxy").no(host).build().intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `variables` reads like `A=1 B=2`.
    fn chosen(server: &str, configured: Option<&str>, variables: &str) -> Option<String> {
        let variable = |name: &str| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|(known, _)| *known == name).map(|(_, value)| value.to_owned())
        };
        let proxy = choose(&server.parse().unwrap(), configured, variable).unwrap();
        proxy.map(|proxy| proxy.uri().to_string())
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, exemptions, is_exempt) in [
            ("https://api.example.org", "example.org", true),
            ("https://api.example.org", ".example.org", true),
            ("https://api.example.org", "*.example.org", true),
            ("https://api.example.org", "other.org,,api.example.org:443,", true),
            ("https://api.example.org", "api.example.org:6443", false),
            ("https://api.example.org", "ample.org", false),
            ("https://api.example.org", "", false),
            ("https://10.1.2.3:6443", "10.0.0.0/8", true),
            ("https://10.1.2.3:6443", "10.1.2.3:6443", true),
            ("https://10.1.2.3:6443", "*", true),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", true),
            ("https://127.0.0.1:6443", "", true),
            ("https://localhost:6443", "", true),
        ] {
            let proxy = chosen(server, None, &format!("HTTPS_PROXY=proxy:3128 no_proxy={exemptions}"));
            assert_eq!(proxy.as_deref(), (!is_exempt).then_some("http://proxy:3128/"), "{server} with {exemptions}");
        }
    }

    #[test]
    fn the_kubeconfigs_proxy_outranks_every_variable_and_each_scheme_has_its_own() {
        let configured = chosen("https://127.0.0.1", Some("socks5://own:1080"), "HTTPS_PROXY=other NO_PROXY=*");
        assert_eq!(configured.as_deref(), Some("socks5://own:1080/"));
        assert_eq!(chosen("http://api.example.org", None, "HTTPS_PROXY=proxy"), None);
    }
}
