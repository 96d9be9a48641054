use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;
use watchpost_config::{List, Located, Name, NamespacedName, OrderBy, Period, Route, SecretRef, WebUrl};
use watchpost_runtime::{Function, Named, Needs, facts};

use crate::{JenkinsLibraries, config_maps::LABEL, operator::API};

/// `functions.jenkins-libraries`
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
#[schemars(with = "Written")]
pub struct Settings {
    sink: Option<Located<String>>,
    pub(crate) source: DeclaredBy,
    /// `None` in relay mode.
    pub(crate) direct: Option<Direct>,
    /// Empty under `allNamespaces: true`.
    pub(crate) namespaces: List<Name>,
    resync: Period,
}

/// What declares the libraries.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum DeclaredBy {
    Operator,
    ConfigMaps,
}

#[derive(Clone, Debug)]
pub(crate) struct Direct {
    pub url: Option<WebUrl>,
    allowed_urls: List<WebUrl>,
    pub credentials: Option<Credentials>,
    pub ca_file: Option<PathBuf>,
}

/// Where the login is kept.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Credentials {
    /// In the event's cluster.
    Secret(NamespacedName),
    File(PathBuf),
    AwsSecret(String),
    GcpSecret(String),
}

pub(crate) enum SecretLocation<'a> {
    Cluster(&'a NamespacedName),
    Outside(SecretRef),
}

impl Credentials {
    pub fn secret_location(&self) -> SecretLocation<'_> {
        match self {
            Self::Secret(secret) => SecretLocation::Cluster(secret),
            Self::File(path) => SecretLocation::Outside(SecretRef::File(path.clone())),
            Self::AwsSecret(id) => SecretLocation::Outside(SecretRef::AwsSecret(id.clone())),
            Self::GcpSecret(id) => SecretLocation::Outside(SecretRef::GcpSecret(id.clone())),
        }
    }
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Relay,
    Direct,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Written {
    sink: Option<Located<String>>,
    mode: Mode,
    source: Option<DeclaredBy>,
    url: Option<WebUrl>,
    #[serde(default)]
    allowed_urls: List<WebUrl>,
    credentials: Option<Credentials>,
    ca_file: Option<PathBuf>,
    /// The trusted ones. Declaring a library is as good as Jenkins admin.
    #[serde(default)]
    namespaces: List<Name>,
    /// In place of `namespaces`, for the operator's objects: trust every namespace.
    #[serde(default)]
    all_namespaces: bool,
    resync: Option<Period>,
}

impl TryFrom<Written> for Settings {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        let Written { sink, mode, source, url, allowed_urls, credentials, ca_file, namespaces, all_namespaces, resync } =
            written;
        let names_a_url = url.is_some() || !allowed_urls.is_empty();
        let stands_alone = url.is_some() && credentials.is_some();
        let source = source.unwrap_or(if stands_alone { DeclaredBy::ConfigMaps } else { DeclaredBy::Operator });
        match (&mode, source) {
            (Mode::Relay, _)
                if names_a_url || credentials.is_some() || ca_file.is_some() || source == DeclaredBy::ConfigMaps =>
            {
                Err(
                    "relay mode leaves Jenkins to the operator, so it takes no URL, credentials or ConfigMaps; use `mode: direct`",
                )
            }
            (Mode::Direct, DeclaredBy::Operator) if !names_a_url => {
                Err("direct mode sends credentials only where you allow; give `url` or `allowedUrls`")
            }
            (_, DeclaredBy::ConfigMaps) if !stands_alone => {
                Err("without the operator, give both `url` and `credentials`")
            }
            (_, DeclaredBy::ConfigMaps) if namespaces.is_empty() => {
                Err("give the trusted `namespaces`: declaring a library is as good as Jenkins admin")
            }
            _ if all_namespaces && !namespaces.is_empty() => {
                Err("give either `namespaces` or `allNamespaces: true`, and not both")
            }
            _ if namespaces.is_empty() && !all_namespaces => {
                Err("give the trusted `namespaces`: declaring a library is as good as Jenkins admin. \
                If every namespace is trusted, write `allNamespaces: true`")
            }
            _ => {
                let namespaces = if all_namespaces { List::default() } else { namespaces };
                let direct = (mode == Mode::Direct).then_some(Direct { url, allowed_urls, credentials, ca_file });
                Ok(Self { sink, source, direct, namespaces, resync: resync.unwrap_or(Period::seconds(3600)) })
            }
        }
    }
}

impl Direct {
    /// Whether credentials may be sent to a URL that was read from an object in the cluster.
    pub fn allows(&self, url: &Url) -> bool {
        // Some servers treat `..;` or a percent-encoded `..` as the parent folder.
        let is_plain = !url.path().contains([';', '%']);
        let is_under = |allowed: &WebUrl| {
            let rest = url.path().strip_prefix(allowed.path().trim_end_matches('/'));
            allowed.origin() == url.origin() && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        is_plain && self.allowed_urls.iter().any(is_under)
    }
}

impl Settings {
    pub(crate) fn trusts(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|trusted| **trusted == *namespace)
    }
}

impl Named for Settings {
    const NAME: &str = "jenkins-libraries";
}

impl watchpost_runtime::Settings for Settings {
    fn sink(&self) -> Option<&Located<String>> {
        self.sink.as_ref()
    }

    // The routes send a generation or a version in place of the content, since a Git URL may contain a token.
    fn routes(&self) -> Vec<Route> {
        let mut routes = match self.source {
            DeclaredBy::Operator => {
                let library = ["metadata.generation", "metadata.deletionTimestamp", "metadata.ownerReferences"];
                let jenkins =
                    ["metadata.generation", "metadata.deletionTimestamp", "status.status", "status.adminSecretName"];
                let mut servers = Route::new("jenkins-libraries.servers", API, "Jenkins", &jenkins);
                servers.watch.resource = "jenkins".parse().ok();
                vec![servers, Route::new("jenkins-libraries.libraries", API, "JenkinsSharedLibrary", &library)]
            }
            DeclaredBy::ConfigMaps => {
                let mut maps =
                    Route::new("jenkins-libraries.configmaps", "v1", "ConfigMap", &["metadata.resourceVersion"]);
                maps.watch.label_selector = LABEL.parse().expect("a label is a selector");
                vec![maps]
            }
        };
        for route in &mut routes {
            route.watch.namespaces = self.namespaces.clone();
            route.order_by = OrderBy::Namespace;
        }
        // Any event reconciles its whole namespace, so one route's resync is enough.
        routes[0].resync = Some(self.resync);
        routes
    }

    fn needs(&self, _: &str) -> Needs {
        let direct = self.direct.as_ref();
        let credentials = direct.and_then(|direct| direct.credentials.as_ref()).map(|credentials| match credentials {
            Credentials::Secret(secret) => json!({"secret": secret.to_string()}),
            Credentials::File(path) => json!({"file": path}),
            Credentials::AwsSecret(id) => json!({"awsSecret": id}),
            Credentials::GcpSecret(name) => json!({"gcpSecret": name}),
        });
        let settings = json!({
            "mode": if direct.is_some() { "direct" } else { "relay" },
            "source": self.source,
            "url": direct.is_some_and(|direct| direct.url.is_some()),
            "credentials": credentials,
            "namespaces": self.namespaces.iter().map(Name::to_string).collect::<Vec<_>>(),
        });
        facts::needs(include_str!("../facts.yaml"), &settings)
    }

    fn start(&self) -> Box<dyn Function> {
        Box::new(JenkinsLibraries::new(self.clone()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn settings_that_would_trust_too_much_are_refused() {
        let login = json!({"file": "login"});
        for (written, fix) in [
            (json!({"mode": "direct"}), "give `url` or `allowedUrls`"),
            (json!({"mode": "direct", "url": "https://ci", "credentials": login}), "give the trusted `namespaces`"),
            (json!({"mode": "direct", "source": "configMaps", "url": "https://ci"}), "give both"),
            (json!({"mode": "relay", "url": "https://ci"}), "use `mode: direct`"),
            (json!({"mode": "relay"}), "write `allNamespaces: true`"),
            (json!({"mode": "relay", "namespaces": []}), "write `allNamespaces: true`"),
            (json!({"mode": "relay", "namespaces": "", "allNamespaces": false}), "write `allNamespaces: true`"),
            (json!({"mode": "direct", "allowedUrls": "https://ci", "credentials": login}), "give the trusted"),
            (json!({"mode": "relay", "namespaces": "ci", "allNamespaces": true}), "not both"),
        ] {
            assert!(Settings::deserialize(written).unwrap_err().to_string().contains(fix), "{fix}");
        }
    }

    #[test]
    fn only_urls_under_an_allowed_one_are_allowed() {
        let written = json!({"mode": "direct", "allowedUrls": ["https://ci.example.org/team/"], "allNamespaces": true});
        let settings = Settings::deserialize(written).unwrap();
        for (url, allowed) in [
            ("https://CI.example.org:443/team", true),
            ("https://ci.example.org/team/a", true),
            ("https://ci.example.org/teams", false),
            ("https://ci.example.org/team/../other", false),
            ("https://ci.example.org/team/..;/other", false),
            ("http://ci.example.org/team", false),
            ("https://ci.example.org.example.net/team", false),
        ] {
            assert_eq!(settings.direct.as_ref().unwrap().allows(&url.parse().unwrap()), allowed, "{url}");
        }
    }
}
