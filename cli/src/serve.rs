//! `watchpost serve`

use std::{
    env,
    net::{Ipv4Addr, SocketAddr},
};

use anyhow::Context;
use tokio::net::TcpListener;
use watchpost_runtime::host::{self, Callers};

use crate::{
    args::{Auth, ServeArgs},
    setup::{Setup, stop_on_signal},
};

pub async fn run(setup: &Setup, args: &ServeArgs) -> anyhow::Result<()> {
    let (callers, runner, stop) = (callers(args)?, setup.runner(&args.function).await?, stop_on_signal()?);
    let address = args.listen.map_or_else(from_port, Ok)?;
    let listener = TcpListener::bind(address).await.with_context(|| format!("can't listen on {address}"))?;
    tracing::info!(function = args.function.name, address = %listener.local_addr()?, "listening");
    Ok(host::serve(runner, callers, listener, *setup.config.tuning.function_timeout, &stop).await?)
}

/// Cloud Run's contract: every interface, at `$PORT`.
fn from_port() -> anyhow::Result<SocketAddr> {
    let port = env::var("PORT")
        .ok()
        .and_then(|port| port.parse().ok())
        .context("set PORT to a port's number, or give --listen")?;
    Ok((Ipv4Addr::UNSPECIFIED, port).into())
}

fn callers(args: &ServeArgs) -> anyhow::Result<Callers> {
    Ok(match args.auth {
        Auth::Platform => Callers::checked_by_platform(),
        Auth::Token => {
            let token = env::var("WATCHPOST_TOKEN").unwrap_or_default();
            anyhow::ensure!(!token.trim().is_empty(), "--auth token needs the token in WATCHPOST_TOKEN");
            Callers::with_token(token.trim())
        }
        Auth::Google => {
            let audience = args
                .audience
                .as_deref()
                .filter(|_| !args.email.is_empty())
                .context("--auth google needs --audience and --email")?;
            Callers::signed_by_google(audience, &args.email, args.keys_url.as_deref())
        }
    })
}
