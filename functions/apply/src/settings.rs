//! `functions.apply`

use std::{collections::BTreeMap, sync::Arc};

use schemars::JsonSchema;
use serde::Deserialize;
use watchpost_config::{Located, Name, Route};
use watchpost_runtime::{Function, InTests, Named, Needs, facts};

use crate::{
    Apply, NAMING,
    limits::{Limits, Pace},
    loops,
    rule::{Rule, WrittenRule},
    run::Kinds,
};

/// The settings of the function `apply`.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
#[schemars(with = "Written")]
pub struct Settings {
    sink: Option<Located<String>>,
    pace: Pace,
    rules: Arc<BTreeMap<String, Rule>>,
}

/// Creates, patches and deletes objects by rules.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct Written {
    /// Where its events go.
    sink: Option<Located<String>>,
    /// How fast each rule may remove things.
    #[serde(default)]
    pace: Pace,
    /// By name. Each is a route, with one of `create`, `patch` and `delete`.
    #[schemars(with = "BTreeMap<String, WrittenRule>")]
    rules: BTreeMap<Name, Rule>,
}

impl TryFrom<Written> for Settings {
    type Error = String;

    fn try_from(Written { sink, pace, rules }: Written) -> Result<Self, String> {
        if rules.is_empty() {
            return Err("there is no rule; `watchpost init` lists some to start from".into());
        }
        NAMING.check(&rules)?;
        if let Some(name) = rules.keys().find(|name| name.contains('.')) {
            return Err(format!("a rule's name can't have a dot, as `{name}` does"));
        }
        let mut rules = rules.into_iter().map(|(name, rule)| (name.to_string(), rule)).collect();
        loops::prevent(&mut rules)?;
        Ok(Self { sink, pace, rules: rules.into() })
    }
}

impl Named for Settings {
    const NAME: &str = "apply";
}

impl watchpost_runtime::Settings for Settings {
    fn sink(&self) -> Option<&Located<String>> {
        self.sink.as_ref()
    }

    fn routes(&self) -> Vec<Route> {
        self.rules.iter().flat_map(|(name, rule)| rule.routes(name)).collect()
    }

    fn needs(&self, _: &str) -> Needs {
        let mut needs = facts::needs(include_str!("../facts.yaml"), &serde_json::Value::Null);
        needs.kubernetes = self.rules.values().flat_map(Rule::rights).collect();
        needs
    }

    fn in_tests(&self) -> InTests {
        InTests::Run
    }

    fn start(&self) -> Box<dyn Function> {
        Box::new(Apply { rules: self.rules.clone(), limits: Limits::new(self.pace), kinds: Kinds::default() })
    }
}
