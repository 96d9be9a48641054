//! The chats that the configuration names, and how a hook picks one for an event.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use watchpost_config::{Located, Name, did_you_mean};
use watchpost_runtime::entries::SecretSource;

use crate::{
    chat::Service,
    open_alerts::Fate,
    template::{Template, as_text},
    variables::Variables,
};

pub(crate) type Channels = BTreeMap<String, Channel>;

/// A chat's incoming webhook.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "WrittenChannel")]
#[schemars(with = "WrittenChannel")]
pub(crate) struct Channel {
    pub service: Service,
    pub url: SecretSource,
}

/// A chat, and where the URL of its webhook is kept. Give one of these keys.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "Channel")]
struct WrittenChannel {
    /// A Slack incoming webhook.
    slack: Option<SecretSource>,
    /// A Microsoft Teams Workflow that takes a webhook request.
    teams: Option<SecretSource>,
    /// A Discord webhook.
    discord: Option<SecretSource>,
    /// A Google Chat incoming webhook.
    google_chat: Option<SecretSource>,
}

impl TryFrom<WrittenChannel> for Channel {
    type Error = &'static str;

    fn try_from(WrittenChannel { slack, teams, discord, google_chat }: WrittenChannel) -> Result<Self, Self::Error> {
        let urls = [
            (Service::Slack, slack),
            (Service::Teams, teams),
            (Service::Discord, discord),
            (Service::GoogleChat, google_chat),
        ];
        let mut given = urls.into_iter().filter_map(|(service, url)| Some(Self { service, url: url? }));
        match (given.next(), given.next()) {
            (Some(only), None) => Ok(only),
            _ => Err("a channel has one of `slack`, `teams`, `discord` and `googleChat`"),
        }
    }
}

/// A hook's `to` and `fallback`.
#[derive(Clone)]
pub(crate) enum Choice {
    Always(Located<String>),
    /// The event names the channel.
    ByEvent {
        to: Template,
        fallback: Located<String>,
    },
}

impl Choice {
    pub fn new(to: &Located<Template>, fallback: Option<Located<Name>>) -> Result<Self, &'static str> {
        let is_fixed = to.expressions().next().is_none();
        match (is_fixed, fallback) {
            (true, None) => Ok(Self::Always(to.converted(|to| to.source().trim().into()))),
            (true, Some(_)) => Err("`to` names one channel, so `fallback` would never be used; remove it"),
            (false, Some(fallback)) => {
                Ok(Self::ByEvent { to: Template::clone(to), fallback: fallback.converted(Name::to_string) })
            }
            (false, None) => Err("`to` may name no channel; add `fallback`, with the channel for those messages"),
        }
    }

    /// The channel that the configuration itself names, and so must define.
    pub fn written(&self) -> &Located<String> {
        let (Self::Always(name) | Self::ByEvent { fallback: name, .. }) = self;
        name
    }

    pub fn template(&self) -> Option<&Template> {
        if let Self::ByEvent { to, .. } = self { Some(to) } else { None }
    }

    /// The name of the channel for one event. Whatever goes wrong with `to`, the message goes to the fallback.
    pub fn pick<'a>(&'a self, channels: &'a Channels, variables: &Variables) -> &'a str {
        let filled = |to: &Template| to.fill(|_, expression| expression.value(&variables.all()).map(as_text)).ok();
        let named = match &variables.alert {
            Some(Fate::Sent { channel }) => channel.clone(),
            _ => self.template().and_then(filled),
        };
        let known = named.and_then(|name| channels.get_key_value(name.trim()));
        known.map_or(self.written().as_str(), |(name, _)| name)
    }
}

/// Finds a channel, or says what to write instead.
pub(crate) fn find<'a>(channels: &'a Channels, name: &str) -> Result<&'a Channel, String> {
    channels.get(name).ok_or_else(|| {
        let fix = did_you_mean(name, channels.keys().map(String::as_str));
        let fix =
            fix.unwrap_or_else(|| format!("add it under `channels`, as in {name}: {{slack: {{env: SLACK_URL}}}}"));
        format!("there is no channel `{name}`; {fix}")
    })
}
