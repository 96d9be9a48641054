//! The `serve` command.

use std::{
    env,
    net::{Ipv4Addr, SocketAddr},
};

use anyhow::Context;
use tokio::net::TcpListener;
use watchpost_config::Tuning;

use super::stop_on_signal;
use crate::{
    Runner,
    host::{self, Callers},
};

/// The flags of `serve`.
#[derive(clap::Args)]
pub struct Serving {
    /// How callers are checked
    #[arg(long, value_name = "HOW")]
    auth: Auth,

    /// With --auth google: the token's audience, by default the push endpoint's URL in Pub/Sub
    #[arg(long)]
    audience: Option<String>,

    /// With --auth google: the service accounts that may call
    #[arg(long, value_delimiter = ',')]
    email: Vec<String>,

    /// With --auth google: where the signing keys are [default: Google's]
    #[arg(long, value_name = "URL")]
    keys_url: Option<String>,

    /// Where to listen [default: every interface, at $PORT]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Auth {
    /// An OIDC token that Google signed, as Pub/Sub push sends
    Google,
    /// The bearer token in $WATCHPOST_TOKEN
    Token,
    /// By Cloud Run, whose IAM guards this service. It is refused elsewhere
    Platform,
    /// Not at all: whoever can reach the port may send events
    None,
}

impl Serving {
    /// Serves until a signal comes.
    pub async fn run(&self, runner: Runner, tuning: &Tuning) -> anyhow::Result<()> {
        let callers = self.callers()?;
        let stop = stop_on_signal()?;
        let address = self.listen.map_or_else(from_port, Ok)?;
        let listener = TcpListener::bind(address).await.with_context(|| format!("can't listen on {address}"))?;
        tracing::info!(function = runner.name(), address = %listener.local_addr()?, "listening");
        Ok(host::serve(runner, callers, listener, *tuning.function_timeout, &stop).await?)
    }

    fn callers(&self) -> anyhow::Result<Callers> {
        Ok(match self.auth {
            Auth::Platform => {
                anyhow::ensure!(
                    is_on_cloud_run(),
                    "--auth platform leaves the check of callers to Cloud Run, and this is not Cloud Run, so anyone \
                    could call; use --auth token or --auth google, or --auth none if something else guards the port"
                );
                Callers::checked_by_platform()
            }
            Auth::None => Callers::checked_by_platform(),
            Auth::Token => {
                let token = env::var("WATCHPOST_TOKEN").unwrap_or_default();
                anyhow::ensure!(!token.trim().is_empty(), "--auth token needs the token in WATCHPOST_TOKEN");
                Callers::with_token(token.trim())
            }
            #[cfg(not(feature = "google"))]
            Auth::Google => anyhow::bail!("--auth google needs a program built with the feature `google`"),
            #[cfg(feature = "google")]
            Auth::Google => {
                let audience = self.audience.as_deref().filter(|_| !self.email.is_empty());
                let audience = audience.context("--auth google needs --audience and --email")?;
                Callers::signed_by_google(audience, &self.email, self.keys_url.as_deref())
            }
        })
    }
}

/// Knative sets `K_SERVICE` too, and checks no caller. Unlike Cloud Run, it runs us in a Kubernetes Pod.
fn is_on_cloud_run() -> bool {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    is_set("K_SERVICE") && !is_set("KUBERNETES_SERVICE_HOST")
}

/// Cloud Run's contract: every interface, at `$PORT`.
fn from_port() -> anyhow::Result<SocketAddr> {
    let port = env::var("PORT").ok().and_then(|port| port.parse().ok());
    Ok((Ipv4Addr::UNSPECIFIED, port.context("set PORT to a port's number, or give --listen")?).into())
}
