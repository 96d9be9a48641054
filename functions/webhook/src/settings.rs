//! `functions.webhook`

use std::{collections::BTreeMap, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use watchpost_config::{Located, Name, Route};
use watchpost_runtime::{
    Function, Named, Needs,
    entries::{EntrySecrets, SecretSource},
    facts,
};

use crate::{
    NAMING, Webhook,
    hook::{Hook, WrittenHook},
    send::Sender,
};

/// Makes an HTTP request from each event.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Where its events go.
    sink: Option<Located<String>>,
    /// By name. Each is a route, and the request to make of its events.
    #[serde(deserialize_with = "hooks")]
    #[schemars(with = "BTreeMap<String, WrittenHook>")]
    hooks: BTreeMap<Name, Arc<Hook>>,
}

fn hooks<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<Name, Arc<Hook>>, D::Error> {
    let hooks = BTreeMap::<Name, Arc<Hook>>::deserialize(from)?;
    if hooks.is_empty() {
        return Err(de::Error::custom("there is no hook; `watchpost init --help` lists some to start from"));
    }
    NAMING.check(&hooks).map_err(de::Error::custom)?;
    Ok(hooks)
}

impl Named for Settings {
    const NAME: &str = "webhook";
}

impl watchpost_runtime::Settings for Settings {
    fn sink(&self) -> Option<&Located<String>> {
        self.sink.as_ref()
    }

    fn routes(&self) -> Vec<Route> {
        self.hooks.iter().map(|(name, hook)| NAMING.route(name, &hook.route)).collect()
    }

    fn needs(&self, _cluster: &str) -> Needs {
        let mut needs = facts::needs(include_str!("../facts.yaml"), &serde_json::Value::Null);
        needs.secrets = SecretSource::stored(self.hooks.values().flat_map(|hook| hook.secret_sources()));
        needs
    }

    fn secrets(&self) -> Vec<EntrySecrets> {
        self.hooks.iter().map(|(name, hook)| NAMING.secrets(name, hook.secret_sources())).collect()
    }

    fn start(&self) -> Box<dyn Function> {
        let client = Arc::default();
        let start = |(name, hook): (&Name, &Arc<Hook>)| {
            (name.to_string(), (hook.clone(), Sender::new(&client, hook.is_chat())))
        };
        Box::new(Webhook(self.hooks.iter().map(start).collect()))
    }
}
