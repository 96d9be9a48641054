//! `watchpost releases`

use std::{collections::BTreeSet, process::ExitCode, time::Duration};

use watchpost_config::Period;
use watchpost_release_report::{Condition, Report, Snapshot};

use crate::output::{self, Output, table};

#[derive(clap::Args)]
pub struct Args {
    /// One release, to show with its history, tests and findings
    #[arg(conflicts_with = "all_namespaces")]
    pub name: Option<String>,

    /// The namespace [default: the kubeconfig context's]
    #[arg(short, long)]
    pub namespace: Option<String>,

    /// The whole cluster
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub all_namespaces: bool,

    /// The format [default: a table on a terminal, JSON elsewhere]
    #[arg(short, long)]
    pub output: Option<Output>,

    /// Exit with 2 if there is any finding
    #[arg(long)]
    pub exit_code: bool,

    /// Report a mismatch only after it has lasted this long
    #[arg(long, default_value = "2m", value_parser = period_or_zero)]
    pub grace: Duration,
}

fn period_or_zero(text: &str) -> Result<Duration, String> {
    if humantime::parse_duration(text) == Ok(Duration::ZERO) {
        return Ok(Duration::ZERO);
    }
    text.parse::<Period>().map(|period| *period)
}

pub async fn run(args: &Args, kube_context: Option<&str>) -> anyhow::Result<ExitCode> {
    let connection = crate::setup::connect(kube_context).await?;
    let namespace = (!args.all_namespaces).then(|| args.namespace.as_deref().unwrap_or(connection.default_namespace()));
    let reports = Report::gather(&connection, namespace, args.name.as_deref(), args.grace).await?;
    if let Some(name) = args.name.as_ref().filter(|_| reports.is_empty()) {
        anyhow::bail!("there is no HelmRelease {}/{name}", namespace.unwrap_or_default());
    }
    if let Some(namespace) = namespace.filter(|_| reports.is_empty())
        && let Ok(None) = connection.api("v1", "namespaces").metadata(namespace).await
    {
        anyhow::bail!("there is no namespace {namespace}");
    }

    let output = Output::chosen(args.output);
    let text = match (output, &args.name) {
        (Output::Json, Some(_)) => serde_json::to_string_pretty(&reports[0])?,
        (Output::Json, None) => serde_json::to_string_pretty(&reports)?,
        (Output::Text, Some(_)) => details(&reports[0])?,
        (Output::Text, None) => overview(&reports)?,
    };
    let has_findings = reports.iter().any(|report| !report.findings.is_empty());
    output::conclude(&text, if args.exit_code && has_findings { output::DIFFERS.into() } else { ExitCode::SUCCESS })
}

fn overview(reports: &[Report]) -> anyhow::Result<String> {
    let row = |report: &Report| {
        let snapshot = report.history.first();
        let stored = report.stored.as_ref().map(|revisions| revisions.first());
        [
            report.namespace.clone(),
            report.name.clone(),
            report.ready.as_ref().map(|ready| ready.status.clone()).unwrap_or_default(),
            report.summary.status.clone(),
            snapshot.map(chart).unwrap_or_default(),
            snapshot.map(|snapshot| format!("v{} {}", snapshot.version, snapshot.status)).unwrap_or_default(),
            stored.map_or("unchecked".into(), |latest| {
                latest.map(|latest| format!("v{} {}", latest.version, latest.status)).unwrap_or_default()
            }),
            report.findings.iter().map(|finding| finding.kind.to_string()).collect::<Vec<_>>().join(","),
        ]
    };
    table(
        [["NAMESPACE", "NAME", "READY", "SUMMARY", "CHART", "FLUX", "HELM", "FINDINGS"].map(String::from)]
            .into_iter()
            .chain(reports.iter().map(row)),
    )
}

fn details(report: &Report) -> anyhow::Result<String> {
    let condition = |condition: &Condition| format!("{} {} {}", condition.status, condition.reason, condition.message);
    let mut facts = vec![
        ("Release:", format!("{}/{}", report.namespace, report.name)),
        ("Ready:", report.ready.as_ref().map(condition).unwrap_or_default()),
        ("Summary:", condition(&report.summary)),
    ];
    facts.extend(report.stalled.iter().map(|reason| ("Stalled:", reason.clone())));
    for (label, findings) in [("Finding:", &report.findings), ("Unconfirmed:", &report.unconfirmed)] {
        facts.extend(findings.iter().map(|finding| (label, format!("{}: {}", finding.kind, finding.message))));
    }
    facts.extend(report.notes.iter().map(|note| ("Note:", note.clone())));

    let stored = || report.stored.iter().flatten();
    let versions: BTreeSet<_> = report
        .history
        .iter()
        .map(|snapshot| snapshot.version)
        .chain(stored().map(|revision| revision.version))
        .collect();
    let row = |version: u64| {
        let snapshot = report.history.iter().find(|snapshot| snapshot.version == version);
        let flux = snapshot.map(|snapshot| &snapshot.status);
        let helm = stored().find(|revision| revision.version == version).map(|revision| &revision.status);
        [Some(version.to_string()), flux.cloned(), helm.cloned(), snapshot.map(chart), snapshot.and_then(tests)]
            .map(Option::unwrap_or_default)
    };
    let history = [["REVISION", "FLUX", "HELM", "CHART", "TESTS"].map(String::from)]
        .into_iter()
        .chain(versions.into_iter().rev().map(row));
    Ok(format!("{}\n\n{}", table(facts.into_iter().map(|(label, fact)| [label.into(), fact]))?, table(history)?))
}

fn chart(snapshot: &Snapshot) -> String {
    format!("{}@{}", snapshot.chart_name, snapshot.chart_version)
}

fn tests(snapshot: &Snapshot) -> Option<String> {
    let results: Vec<_> =
        snapshot.test_hooks.as_ref()?.iter().map(|(name, hook)| format!("{name}={}", hook.phase)).collect();
    Some(if results.is_empty() { "no hooks".into() } else { results.join(",") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grace_may_be_zero() {
        assert_eq!(period_or_zero("0s"), Ok(Duration::ZERO));
        assert_eq!(period_or_zero("2m"), Ok(Duration::from_mins(2)));
        assert!(period_or_zero("soon").unwrap_err().contains("is no length of time"));
    }
}
