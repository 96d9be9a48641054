//! `watchpost test`: runs the real tracker and functions on a made-up cluster and clock.
//!
//! | Module | Its job |
//! | --- | --- |
//! | `file`, `manifest` | A file of tests, and the objects in it |
//! | `cluster` | The made-up cluster, and its API for functions |
//! | `built_in` | What a real server would refuse of Kubernetes' own kinds |
//! | `scope` | The routes that a test runs |
//! | `targets` | Hands each event to its function, and notes what that sends |
//! | `story` | Takes one test's steps |
//! | `expectation`, `silence` | Compares what was sent, and says why an object sent nothing |

mod built_in;
mod cluster;
mod expectation;
mod file;
mod manifest;
mod scope;
mod silence;
mod story;
mod targets;

use std::{path::PathBuf, process::ExitCode};

use anyhow::ensure;
use watchpost_config::Source;

use crate::{
    lint,
    output::{self, BOLD, GREEN, RED, paint, plain},
    routes,
    setup::Setup,
};
use file::TestFile;
use scope::Scopes;

pub async fn run(setup: &Setup, files: &[PathBuf]) -> anyhow::Result<ExitCode> {
    routes::require_some(setup)?;
    lint::check_metadata(&setup.source, &setup.config)?;

    let mut paths = if files.is_empty() { setup.source.test_files()? } else { Vec::new() };
    for path in files {
        paths.extend(Source::test_files_at(path)?);
    }
    ensure!(!paths.is_empty(), "there is no *.test.yaml to run; write one beside the configuration, or name one");
    let files = paths.iter().map(|path| TestFile::read(path, setup)).collect::<anyhow::Result<Vec<_>>>()?;

    let mut scopes = Scopes::new(setup);
    let mut lines = Vec::new();
    let (mut passed, mut failed) = (0, 0);
    for (path, file) in paths.iter().zip(&files) {
        lines.push(paint(BOLD, path.display()));
        for test in &file.tests {
            let scope = scopes.of(file.only_for(test))?;
            match story::run(scope, &file.source, test).await {
                Ok(()) => {
                    passed += 1;
                    lines.push(format!("  {} {}", paint(GREEN, "✔"), plain(&*test.name)));
                }
                Err(report) => {
                    failed += 1;
                    lines.push(format!("  {}", paint(RED, format_args!("✗ {}", *test.name))));
                    lines.extend(format!("{report:#}").lines().map(|line| format!("    {line}")));
                }
            }
        }
    }
    lines.push(format!("\n{passed} passed, {failed} failed"));
    output::conclude(&lines.join("\n"), if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
