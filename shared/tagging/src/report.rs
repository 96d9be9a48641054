//! The result of one task, and how an event's reports combine into its outcome.

use watchpost_checkup::Coverage;
use watchpost_runtime::{Edit, Failure, Outcome};

#[derive(Default)]
pub(crate) struct Report {
    /// The index of the task's event in the batch.
    pub position: usize,
    pub edits: Vec<Edit>,
    pub failures: Vec<Failure>,
    /// Why the resource was skipped, if it was.
    pub skipped: Option<String>,
    /// `None` unless the resource's tags are known.
    pub coverage: Option<Coverage>,
}

/// An event is skipped only if all of its resources are.
pub(crate) fn outcome(reports: Vec<Report>) -> Outcome {
    let reasons: Option<Vec<_>> = reports.iter().map(|report| report.skipped.as_deref()).collect();
    if let Some([reason, ..]) = reasons.as_deref() {
        return Outcome::skipped(reason);
    }
    let mut edits = Vec::new();
    let mut failures = Vec::new();
    let mut coverage = Vec::new();
    for report in reports {
        edits.extend(report.edits);
        coverage.extend(report.coverage);
        // A shared call that fails gives every resource the same failure, so keep only one copy.
        for failure in report.failures {
            if !failures.contains(&failure) {
                failures.push(failure);
            }
        }
    }
    let mut outcome = Outcome::partly(edits, &failures);
    outcome.details = coverage.iter().map(|resource| serde_json::json!(resource)).collect();
    outcome
}
