//! The result of each of `explain`'s checks, and the verdict that a route's results add up to.

use std::fmt::Display;

use serde::Serialize;

use crate::output::{BOLD, GREEN, RED, YELLOW, paint, plain};

/// The checks, in the order in which an object goes through them. `Explanation::new` relies on this order.
#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Check {
    Kind,
    Namespace,
    LabelSelector,
    When,
    FieldSelector,
    Fields,
    Forwarder,
    Group,
    For,
    Cooldown,
    Backlog,
    Events,
    DeadLetter,
    DryRun,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Mark {
    Pass,
    Note,
    /// A possible cause, which is reported as the cause if no finding is a `Stop`.
    #[serde(rename = "doubt")]
    PossibleCause,
    Stop,
}

#[derive(Clone, Serialize)]
pub struct Finding {
    check: Check,
    mark: Mark,
    text: String,
}

impl Check {
    fn finding(self, mark: Mark, text: impl Display) -> Finding {
        Finding { check: self, mark, text: format!("{text:#}") }
    }

    pub fn pass(self, text: impl Display) -> Finding {
        self.finding(Mark::Pass, text)
    }

    pub fn note(self, text: impl Display) -> Finding {
        self.finding(Mark::Note, text)
    }

    pub fn possible_cause(self, text: impl Display) -> Finding {
        self.finding(Mark::PossibleCause, text)
    }

    pub fn stop(self, text: impl Display) -> Finding {
        self.finding(Mark::Stop, text)
    }
}

impl Finding {
    pub fn is_stop(&self) -> bool {
        self.mark == Mark::Stop
    }

    fn render(&self) -> String {
        let text = &self.text;
        match self.mark {
            Mark::Pass => format!("  {} {}", paint(GREEN, "✔"), plain(text)),
            Mark::Note => format!("  - {}", plain(text)),
            Mark::PossibleCause => format!("  {}", paint(YELLOW, format_args!("? {text}"))),
            Mark::Stop => format!("  {}", paint(RED, format_args!("✗ {text}"))),
        }
    }
}

#[derive(Serialize)]
pub struct Explanation {
    route: String,
    function: Option<String>,
    verdict: &'static str,
    /// The first `Stop` finding, or else the first `PossibleCause`.
    cause: Option<Finding>,
    findings: Vec<Finding>,
}

impl Explanation {
    pub fn new(route: &str, function: Option<&str>, findings: Vec<Finding>) -> Self {
        let first = |mark| findings.iter().find(|finding| finding.mark == mark);
        let cause = first(Mark::Stop).or_else(|| first(Mark::PossibleCause)).cloned();
        let verdict = match &cause {
            None => "nothing stops it",
            Some(Finding { mark: Mark::PossibleCause, .. }) => "worth a look",
            Some(Finding { check, .. }) if *check < Check::Fields => "not selected",
            Some(Finding { check, .. }) if *check < Check::DeadLetter => "not sent",
            Some(_) => "not handled",
        };
        Self { route: route.into(), function: function.map(Into::into), verdict, cause, findings }
    }

    pub fn render(&self, object: &str) -> String {
        let title = paint(BOLD, format_args!("{object}, on route {}: {}", self.route, self.verdict));
        let lines: Vec<_> = [title].into_iter().chain(self.findings.iter().map(Finding::render)).collect();
        lines.join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_stop_decides_the_verdict_and_outranks_any_possible_cause() {
        let hint = Check::When.possible_cause("");
        for (findings, verdict) in [
            (vec![Check::When.pass(""), Check::Fields.note("")], "nothing stops it"),
            (vec![hint.clone()], "worth a look"),
            (vec![Check::FieldSelector.stop(""), Check::DeadLetter.stop("")], "not selected"),
            (vec![hint, Check::Cooldown.stop("")], "not sent"),
            (vec![Check::Fields.stop("")], "not sent"),
            (vec![Check::DeadLetter.stop("")], "not handled"),
        ] {
            assert_eq!(Explanation::new("route", None, findings).verdict, verdict);
        }
    }
}
