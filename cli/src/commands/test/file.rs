//! A file of tests, as it is written.

use std::path::Path;

use anyhow::ensure;
use jiff::Timestamp;
use serde::Deserialize;
use watchpost_config::{Diagnostic, Located, Period, Source};

use super::{
    expectation::Expectation,
    manifest::{Manifests, Patch, Reference},
    scope,
};
use crate::setup::Setup;

/// The name of a route or a function.
pub type RouteName = Located<String>;

pub struct TestFile {
    pub source: Source,
    only: Option<Vec<RouteName>>,
    pub tests: Vec<Test>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    /// For the tests that have no `only` of their own.
    only: Option<Vec<RouteName>>,
    #[serde(default)]
    tests: Vec<Test>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Test {
    pub name: Located<String>,
    /// The routes that run. By default, all do.
    only: Option<Vec<RouteName>>,
    /// The time at which the made-up clock starts.
    pub start: Option<Timestamp>,
    /// The objects that exist before the forwarder first starts.
    #[serde(default)]
    pub given: Vec<Manifests>,
    #[serde(default)]
    pub steps: Vec<Located<Step>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    Put(Manifests),
    Patch(Patch),
    Delete(Reference),
    Wait(Period),
    /// All that was sent since the last `expect`, in any order.
    Expect(Vec<Expectation>),
    Forwarder(ForwarderStep),
    /// The route's target takes nothing, until `up`.
    Down(RouteName),
    Up(RouteName),
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ForwarderStep {
    Restart,
    /// Like `Restart`, with no last save.
    Crash,
    Stop,
    Start,
}

impl TestFile {
    pub fn read(path: &Path, setup: &Setup) -> anyhow::Result<Self> {
        let source = Source::read_file(path)?;
        let Written { only, tests } =
            source.parse::<Option<Written>>()?.unwrap_or(Written { only: None, tests: Vec::new() });
        ensure!(!tests.is_empty(), "{} has no `tests`", path.display());

        let mut diagnostics: Vec<_> = tests.iter().filter_map(Test::lack).collect();
        for name in only.iter().flatten().chain(tests.iter().flat_map(Test::route_names)) {
            diagnostics.extend(scope::full_names(setup, name).err().map(|problem| name.diagnostic(problem)));
        }
        ensure!(diagnostics.is_empty(), source.errors(diagnostics));
        Ok(Self { source, only, tests })
    }

    pub fn only_for<'a>(&'a self, test: &'a Test) -> Option<&'a [RouteName]> {
        test.only.as_deref().or(self.only.as_deref())
    }
}

impl Test {
    fn lack(&self) -> Option<Diagnostic> {
        let expects = self.steps.iter().any(|step| matches!(**step, Step::Expect(_)));
        (!expects).then(|| self.name.diagnostic("this test has no `expect`; `expect: []` says that nothing is sent"))
    }

    fn route_names(&self) -> Vec<&RouteName> {
        let mut names: Vec<_> = self.only.iter().flatten().collect();
        for step in &self.steps {
            match &**step {
                Step::Expect(expected) => names.extend(expected.iter().map(|expectation| &expectation.route)),
                Step::Down(name) | Step::Up(name) => names.push(name),
                _ => {}
            }
        }
        names
    }
}
