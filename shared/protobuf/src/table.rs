//! Reads `table.txt`, which `../generate` writes from Kubernetes' Go types.
//!
//! Each paragraph is a message: its name, and then a line for each field, in order of their numbers.
//!
//! ```text
//! NUMBER NAME TYPE [FIRST-LAST]
//! ```
//!
//! | Part | Meaning |
//! | --- | --- |
//! | `NAME?` | JSON leaves the field out when it is empty |
//! | The name `-` | JSON has the field's own fields in its place |
//! | `*TYPE`, `[]TYPE`, `{}TYPE` | A pointer, a list, or a map with text for keys |
//! | `FIRST-LAST` | The minor versions that have the field in this form, unless all do |

use std::{collections::HashMap, ops::RangeInclusive, sync::LazyLock};

const TEXT: &str = include_str!("table.txt");

/// Each message's lines, by its name.
static MESSAGES: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
    // A message may have no fields.
    let split = |paragraph: &'static str| paragraph.split_once('\n').unwrap_or((paragraph, ""));
    TEXT.split("\n\n").skip(1).map(split).collect()
});

/// One field, in one release.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub number: u64,
    /// `None` for a field that is inline.
    pub name: Option<&'static str>,
    pub omits_empty: bool,
    pub shape: Shape,
    /// A word for a scalar, or the name of a message.
    pub kind: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shape {
    Single,
    Pointer,
    List,
    Map,
}

/// The minor versions of Kubernetes 1 that the table covers.
pub fn releases() -> RangeInclusive<u32> {
    TEXT.lines().find_map(|line| range(line.strip_prefix("releases ")?)).expect("the table names its releases")
}

/// Whether any release in the table has a stable kind.
pub fn has_kind(api_version: &str, kind: &str) -> bool {
    MESSAGES.contains_key(format!("{api_version}/{kind}").as_str())
}

/// A message's name as the table keeps it, and its fields in one release. `None` if the table has no such message.
pub(crate) fn message(name: &str, minor: u32) -> Option<(&'static str, Vec<Row>)> {
    let (name, lines) = MESSAGES.get_key_value(name)?;
    Some((name, lines.lines().filter_map(|line| row(line, minor)).collect()))
}

fn row(line: &'static str, minor: u32) -> Option<Row> {
    let mut words = line.split(' ');
    let (number, name, kind) = (words.next()?.parse().ok()?, words.next()?, words.next()?);
    if words.next().and_then(range).is_some_and(|releases| !releases.contains(&minor)) {
        return None;
    }
    let shapes = [("*", Shape::Pointer), ("[]", Shape::List), ("{}", Shape::Map), ("", Shape::Single)];
    let (kind, shape) = shapes.into_iter().find_map(|(prefix, shape)| Some((kind.strip_prefix(prefix)?, shape)))?;
    let bare_name = name.trim_end_matches('?');
    Some(Row { number, name: (bare_name != "-").then_some(bare_name), omits_empty: bare_name != name, shape, kind })
}

fn range(text: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = text.split_once('-')?;
    Some(first.parse().ok()?..=last.parse().ok()?)
}
