//! `functions.restart`

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use watchpost_config::{List, Located, Name, Route};
use watchpost_runtime::{Function, InTests, Named, Needs, facts};

use crate::{Restart, source};

/// The settings of the function `restart`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
#[schemars(with = "Written")]
pub struct Settings {
    sink: Option<Located<String>>,
    /// Empty for all.
    namespaces: List<Name>,
}

/// Rolls workloads when a ConfigMap or a Secret that they use changes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(inline)]
struct Written {
    /// Where its events go.
    sink: Option<Located<String>>,
    /// Where workloads may ask to be restarted.
    #[serde(default)]
    namespaces: List<Name>,
    /// In place of `namespaces`: everywhere.
    #[serde(default)]
    all_namespaces: bool,
}

impl TryFrom<Written> for Settings {
    type Error = &'static str;

    fn try_from(Written { sink, namespaces, all_namespaces }: Written) -> Result<Self, Self::Error> {
        if all_namespaces != namespaces.is_empty() {
            return Err(
                "give either `namespaces` or `allNamespaces: true`: the forwarder will be able to read their Secrets",
            );
        }
        Ok(Self { sink, namespaces })
    }
}

impl Settings {
    pub(crate) fn covers(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|listed| **listed == *namespace)
    }
}

impl Named for Settings {
    const NAME: &str = "restart";
}

impl watchpost_runtime::Settings for Settings {
    fn sink(&self) -> Option<&Located<String>> {
        self.sink.as_ref()
    }

    fn routes(&self) -> Vec<Route> {
        let config_maps = Route::new("restart.configmaps", "v1", "ConfigMap", &["data", "binaryData"]);
        let mut secrets = Route::new("restart.secrets", "v1", "Secret", &["data"]);
        // Helm's own records are large and many, and no Pod uses one.
        secrets.watch.field_selector = "type!=helm.sh/release.v1".parse().expect("a valid selector");
        let mut routes = vec![config_maps, secrets];
        for route in &mut routes {
            route.watch.namespaces = self.namespaces.clone();
            route.changes_only = true;
            route.carried.hides_fields = true;
            route.carried.extras = source::paths();
        }
        routes
    }

    fn needs(&self, _: &str) -> Needs {
        let namespaces: Vec<_> = self.namespaces.iter().map(Name::to_string).collect();
        facts::needs(include_str!("../facts.yaml"), &json!({"namespaces": namespaces}))
    }

    fn in_tests(&self) -> InTests {
        InTests::Run
    }

    fn start(&self) -> Box<dyn Function> {
        Box::new(Restart(self.clone()))
    }
}
