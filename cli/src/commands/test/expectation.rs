//! What a test expects, and how that compares with what was sent.

use std::{collections::BTreeSet, fmt, num::NonZeroUsize};

use serde::Deserialize;
use serde_json::Value;
use watchpost_event::{Change, Verbatim};

use super::{file::RouteName, targets::Sent};
use crate::output::plain;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    pub route: RouteName,
    change: Option<Change>,
    /// `KIND/NAMESPACE/NAME`, or an end of that.
    object: Option<String>,
    /// The channel.
    to: Option<String>,
    #[serde(default)]
    contains: Texts,
    #[serde(default)]
    lacks: Texts,
    /// Expects a failure, with this in its reason.
    fails: Option<String>,
    #[serde(default = "once")]
    times: NonZeroUsize,
}

fn once() -> NonZeroUsize {
    NonZeroUsize::MIN
}

/// One text, or a list of them.
#[derive(Default, Deserialize)]
#[serde(try_from = "Verbatim")]
struct Texts(Vec<String>);

impl TryFrom<Verbatim> for Texts {
    type Error = &'static str;

    fn try_from(Verbatim(written): Verbatim) -> Result<Self, Self::Error> {
        let items = if let Value::Array(items) = written { items } else { vec![written] };
        let text = |item| match item {
            Value::String(text) if text.trim().is_empty() => Err("this text is empty, so it would match anything"),
            // A block of text in YAML ends with a line break, and a message does not.
            Value::String(text) => Ok(text.trim_end_matches('\n').to_owned()),
            _ => Err("this must be text, or a list of texts; put quotes around a number, or a text with `: `"),
        };
        items.into_iter().map(text).collect::<Result<_, _>>().map(Self)
    }
}

impl Expectation {
    /// Whether an object, written as `KIND/NAMESPACE/NAME`, may be the expected one.
    pub fn is_about(&self, object: &str) -> bool {
        self.object.as_ref().is_none_or(|end| object == end || object.ends_with(&format!("/{end}")))
    }

    fn is_met_by(&self, routes: &BTreeSet<String>, sent: &Sent) -> bool {
        let has = |text: &String| holds(&sent.text, text);
        routes.contains(&sent.route)
            && self.change.is_none_or(|change| change == sent.change)
            && self.is_about(&sent.object)
            && (self.to.is_none() || self.to == sent.channel)
            && self.fails.is_some() == sent.has_failed
            && self.contains.0.iter().chain(&self.fails).all(has)
            && !self.lacks.0.iter().any(has)
    }
}

/// Whether a text holds a part, without cutting a number in two. So `pods: 100` does not hold `pods: 10`.
fn holds(text: &str, part: &str) -> bool {
    let is_digit = |character: char| character.is_ascii_digit();
    let joins = |left: &str, right: &str| left.ends_with(is_digit) && right.starts_with(is_digit);
    text.match_indices(part).any(|(at, _)| !joins(&text[..at], part) && !joins(part, &text[at + part.len()..]))
}

/// What is left once each expectation has been paired with something that was sent.
pub struct Mismatch<'a> {
    /// Each with the number of times that it is still wanted.
    pub unmet: Vec<(&'a Expectation, usize)>,
    pub unexpected: Vec<&'a Sent>,
}

/// Each expectation comes with the full names of its routes.
pub fn compare<'a>(expected: &[(&'a Expectation, BTreeSet<String>)], sent: &'a [Sent]) -> Mismatch<'a> {
    let fitting = |(expectation, routes): &(&Expectation, _)| {
        (0..sent.len()).filter(|&index| expectation.is_met_by(routes, &sent[index])).collect()
    };
    let mut pairing = Pairing { fits: expected.iter().map(fitting).collect(), taken_by: vec![None; sent.len()] };
    let mut unmet = Vec::new();
    for (index, (expectation, _)) in expected.iter().enumerate() {
        let met = (0..expectation.times.get()).take_while(|_| pairing.pair(index, &mut BTreeSet::new())).count();
        unmet.extend((met < expectation.times.get()).then(|| (*expectation, expectation.times.get() - met)));
    }
    let unexpected = sent.iter().zip(pairing.taken_by).filter(|(_, taker)| taker.is_none()).map(|(sent, _)| sent);
    Mismatch { unmet, unexpected: unexpected.collect() }
}

/// A matching of expectations with what was sent, both by index.
struct Pairing {
    /// For each expectation: what would meet it.
    fits: Vec<Vec<usize>>,
    taken_by: Vec<Option<usize>>,
}

impl Pairing {
    /// Finds one more partner for an expectation. A loose expectation gives its partner up if it can have another.
    fn pair(&mut self, expectation: usize, asked: &mut BTreeSet<usize>) -> bool {
        asked.insert(expectation);
        let mut partner = self.fits[expectation].iter().copied().find(|&sent| self.taken_by[sent].is_none());
        if partner.is_none() {
            partner = self.fits[expectation].clone().into_iter().find(|&sent| {
                self.taken_by[sent].is_some_and(|holder| !asked.contains(&holder) && self.pair(holder, asked))
            });
        }
        partner.inspect(|&sent| self.taken_by[sent] = Some(expectation)).is_some()
    }
}

impl fmt::Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = vec![self.route.to_string()];
        parts.extend(self.change.map(|change| change.as_str().into()));
        parts.extend(self.object.clone());
        parts.extend(self.to.as_ref().map(|channel| format!("to {channel}")));
        parts.extend(self.contains.0.iter().map(|text| format!("contains {text:?}")));
        parts.extend(self.lacks.0.iter().map(|text| format!("lacks {text:?}")));
        parts.extend(self.fails.as_ref().map(|text| format!("fails with {text:?}")));
        f.write_str(&plain(parts.join(", ")))
    }
}

impl fmt::Display for Sent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let channel = self.channel.as_ref().map(|channel| format!(", to {channel}")).unwrap_or_default();
        let failure = if self.has_failed { ", fails" } else { "" };
        write!(f, "{}, {}, {}{channel}{failure}", self.route, self.change.as_str(), plain(&self.object))?;
        self.text.lines().try_for_each(|line| write!(f, "\n    | {}", plain(line)))
    }
}
