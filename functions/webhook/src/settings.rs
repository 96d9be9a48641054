//! `functions.webhook`

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use watchpost_config::{Diagnostic, LOCAL_SINK, Located, Name, Route};
use watchpost_runtime::{
    Context, Failure, Function, InTests, Named, Needs,
    entries::{EntrySecrets, SecretSource},
    facts,
};

use crate::{
    FACTS, NAMING, Webhook,
    channel::{self, Channel, Channels, Choice},
    chat::Piece,
    hook::{Hook, WrittenHook},
    open_alerts::OpenAlerts,
    related,
    request::Request,
    secrets::Secrets,
    send::Sender,
};

/// How long a test message waits out a channel's throttling.
const TIME_FOR_A_TEST: Duration = Duration::from_secs(10);

/// The settings of the function `webhook`.
#[derive(Deserialize, JsonSchema)]
#[serde(from = "WrittenSettings")]
#[schemars(with = "WrittenSettings")]
pub struct Settings {
    sink: Option<Located<String>>,
    channels: Arc<Channels>,
    hooks: BTreeMap<Name, Arc<Hook>>,
}

/// Makes an HTTP request from each event.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct WrittenSettings {
    /// Where its events go.
    sink: Option<Located<String>>,
    /// By name. Each is a chat that hooks can send to.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Channel>")]
    channels: BTreeMap<Name, Channel>,
    /// By name. Each is a route, and the request to make of its events.
    #[serde(deserialize_with = "hooks")]
    #[schemars(with = "BTreeMap<String, WrittenHook>")]
    hooks: BTreeMap<Name, Hook>,
}

fn hooks<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<Name, Hook>, D::Error> {
    let hooks = BTreeMap::<Name, Hook>::deserialize(from)?;
    if hooks.is_empty() {
        return Err(de::Error::custom("there is no hook; `watchpost init` lists some to start from"));
    }
    NAMING.check(&hooks).map_err(de::Error::custom)?;
    Ok(hooks)
}

impl From<WrittenSettings> for Settings {
    fn from(written: WrittenSettings) -> Self {
        let by_name = written.channels.into_iter().map(|(name, channel)| (name.to_string(), channel));
        let channels: Arc<Channels> = Arc::new(by_name.collect());
        let mut hooks = BTreeMap::new();
        for (name, mut hook) in written.hooks {
            hook.channels = channels.clone();
            hooks.insert(name, hook.into());
        }
        Self { sink: written.sink, channels, hooks }
    }
}

impl Settings {
    /// The names of the channels.
    pub fn channels(&self) -> impl Iterator<Item = &str> {
        self.channels.keys().map(String::as_str)
    }

    /// Sends one message to a channel.
    pub async fn notify(&self, channel: &str, text: &str, context: &Context) -> Result<(), Failure> {
        let Channel { service, url } = channel::find(&self.channels, channel).map_err(Failure::reject)?;
        let secrets = Secrets::read(&[url], &context.fleet).await?;
        let pieces = vec![Piece::Value(text.into())];
        let request = Request::to_channel(*service, secrets.get(url).unwrap_or_default().into(), pieces);
        let began = std::time::Instant::now();
        let time_left = || TIME_FOR_A_TEST.saturating_sub(began.elapsed());
        Sender::new(&Arc::default(), true).send(&request, &secrets, None, time_left).await.map(drop)
    }

    fn webhook(&self) -> Webhook {
        let client = Arc::default();
        let with_sender = |(name, hook): (&Name, &Arc<Hook>)| {
            (name.to_string(), (hook.clone(), Sender::new(&client, hook.is_chat())))
        };
        Webhook {
            hooks: self.hooks.iter().map(with_sender).collect(),
            channels: self.channels.clone(),
            senders_by_channel: self.channels().map(|name| (name.into(), Sender::new(&client, true))).collect(),
            reader: related::Reader::default(),
            open_alerts: OpenAlerts::default(),
            is_local: self.sink.as_ref().is_none_or(|sink| **sink == LOCAL_SINK),
        }
    }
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

    fn diagnostics(&self) -> Vec<Diagnostic> {
        let named = self.hooks.values().filter_map(|hook| hook.choice()).map(Choice::written);
        named.filter_map(|name| Some(name.diagnostic(channel::find(&self.channels, name).err()?))).collect()
    }

    fn needs(&self, _cluster: &str) -> Needs {
        let mut needs = facts::needs(FACTS, &serde_json::Value::Null);
        needs.kubernetes = self.hooks.values().flat_map(|hook| hook.rules.clone()).collect();
        needs.connection = !needs.kubernetes.is_empty();
        let of_hooks = self.hooks.values().flat_map(|hook| hook.secret_sources());
        needs.secrets = SecretSource::stored(of_hooks.chain(self.channels.values().map(|channel| &channel.url)));
        needs
    }

    fn secrets(&self) -> Vec<EntrySecrets> {
        self.hooks.iter().map(|(name, hook)| NAMING.secrets(name, hook.secret_sources())).collect()
    }

    fn in_tests(&self) -> InTests {
        InTests::DryRun
    }

    fn start(&self) -> Box<dyn Function> {
        Box::new(self.webhook())
    }
}
