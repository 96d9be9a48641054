//! Credential plugins, such as `aws eks get-token`.

use std::{
    io::{self, IsTerminal},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use jiff::Timestamp;
use kube::config::{Cluster, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::json;
use tokio::{process::Command, time::timeout};

use super::{ClientCertificate, Credentials};

/// Long enough for a person to sign in through a browser.
const TIMEOUT: Duration = Duration::from_mins(5);

#[derive(Deserialize)]
struct Answer {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<SecretString>,
    expiration_timestamp: Option<Timestamp>,
}

/// No error here quotes the plugin's standard output, which holds the credentials.
pub(super) async fn run(plugin: &ExecConfig, cluster: &Cluster) -> anyhow::Result<Credentials> {
    let program = plugin.command.as_deref().context("the user's `exec` has no `command`")?;
    let child = command(program, plugin, cluster)?.spawn().map_err(|error| {
        let hint = plugin.install_hint.as_ref().map(|hint| format!("; {}", hint.trim())).unwrap_or_default();
        anyhow!("can't start the credential plugin {program}: {error}{hint}")
    })?;
    let output = timeout(TIMEOUT, child.wait_with_output()).await;
    let output = output.ok().with_context(|| format!("the credential plugin {program} did not finish"))??;
    ensure!(output.status.success(), "the credential plugin {program} ended with {}", output.status);

    let answer = serde_saphyr::from_slice(&output.stdout).ok();
    let Answer { status } = answer.with_context(|| format!("{program} printed no ExecCredential"))?;
    let chain = status.client_certificate_data.filter(|chain| !chain.is_empty());
    let certificate = chain.zip(status.client_key_data);
    let token = status.token.filter(|token| !token.is_empty());
    ensure!(token.is_some() || certificate.is_some(), "{program} gave neither a token nor a certificate with its key");
    Ok(Credentials {
        token: token.map(Into::into),
        certificate: certificate.map(|(chain, key)| ClientCertificate { chain: chain.into(), key }),
        expires: status.expiration_timestamp.map(Into::into),
    })
}

fn command(program: &str, plugin: &ExecConfig, cluster: &Cluster) -> anyhow::Result<Command> {
    // Standard input that is no terminal may hold events, which a plugin must not consume.
    let is_interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
    let mut spec = json!({"interactive": is_interactive});
    if plugin.provide_cluster_info {
        spec["cluster"] = json!(ExecAuthCluster::try_from(cluster)?);
    }
    let request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec});

    let mut command = Command::new(program);
    command.args(plugin.args.iter().flatten());
    for variable in plugin.env.iter().flatten() {
        let name = variable.get("name").context("an entry of the plugin's `env` has no name")?;
        command.env(name, variable.get("value").map_or("", String::as_str));
    }
    command.env("KUBERNETES_EXEC_INFO", request.to_string());
    command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() });
    command.stdout(Stdio::piped()).kill_on_drop(true);
    Ok(command)
}
