//! `watchpost releases`

use std::{
    collections::BTreeSet,
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use anyhow::Context;
use tabwriter::TabWriter;
use watchpost_cluster::Connection;
use watchpost_release_report::{Condition, Report, Snapshot};

use crate::args::{Output, ReleasesArgs};

const HAS_FINDINGS: u8 = 2;

pub async fn run(args: &ReleasesArgs, kube_context: Option<&str>) -> anyhow::Result<ExitCode> {
    let connection =
        Connection::from_environment(kube_context).await?.context("there is no cluster; set KUBECONFIG")?;
    let namespace = (!args.all_namespaces).then(|| args.namespace.as_deref().unwrap_or(connection.default_namespace()));
    let reports = Report::gather(&connection, namespace, args.name.as_deref(), *args.grace).await?;
    if let Some(name) = args.name.as_ref().filter(|_| reports.is_empty()) {
        anyhow::bail!("there is no HelmRelease {}/{name}", namespace.unwrap_or_default());
    }

    let output = args.output.unwrap_or(if io::stdout().is_terminal() { Output::Table } else { Output::Json });
    let text = match (output, &args.name) {
        (Output::Json, Some(_)) => serde_json::to_string_pretty(&reports[0])? + "\n",
        (Output::Json, None) => serde_json::to_string_pretty(&reports)? + "\n",
        (Output::Table, Some(_)) => details(&reports[0])?,
        (Output::Table, None) => overview(&reports)?,
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ if args.exit_code && reports.iter().any(|report| !report.findings.is_empty()) => Ok(HAS_FINDINGS.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

fn overview(reports: &[Report]) -> anyhow::Result<String> {
    let row = |report: &Report| {
        let (snapshot, stored) = (report.history.first(), report.stored.as_ref().map(|revisions| revisions.first()));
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
        let (flux, helm) = (
            snapshot.map(|snapshot| &snapshot.status),
            stored().find(|revision| revision.version == version).map(|revision| &revision.status),
        );
        [Some(version.to_string()), flux.cloned(), helm.cloned(), snapshot.map(chart), snapshot.and_then(tests)]
            .map(Option::unwrap_or_default)
    };
    let history = [["REVISION", "FLUX", "HELM", "CHART", "TESTS"].map(String::from)]
        .into_iter()
        .chain(versions.into_iter().rev().map(row));
    Ok(format!("{}\n{}", table(facts.into_iter().map(|(label, fact)| [label.into(), fact]))?, table(history)?))
}

fn chart(snapshot: &Snapshot) -> String {
    format!("{}@{}", snapshot.chart_name, snapshot.chart_version)
}

fn tests(snapshot: &Snapshot) -> Option<String> {
    let results: Vec<_> =
        snapshot.test_hooks.as_ref()?.iter().map(|(name, hook)| format!("{name}={}", hook.phase)).collect();
    Some(if results.is_empty() { "no hooks".into() } else { results.join(",") })
}

fn table<const COLUMNS: usize>(rows: impl Iterator<Item = [String; COLUMNS]>) -> anyhow::Result<String> {
    let mut table = TabWriter::new(Vec::new()).padding(3);
    for row in rows {
        // A message from the cluster must not break the table, or speak to the terminal.
        let cells =
            row.map(|cell| if cell.is_empty() { "-".into() } else { cell.trim().replace(char::is_control, " ") });
        writeln!(table, "{}", cells.join("\t"))?;
    }
    Ok(String::from_utf8(table.into_inner()?)?)
}
