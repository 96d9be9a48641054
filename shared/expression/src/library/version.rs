//! Kubernetes' functions for semantic versions.

use std::cmp::Ordering;

use cel::Value;
use semver::{BuildMetadata, Version};

use super::{Args, Kind, Library};

pub(super) fn add(library: &mut Library) {
    for signature in ["semver(string) -> semver", "semver(string, bool) -> semver"] {
        library.ours(signature, |args| Some(Kind::Version(parse(args)?).written_as(args.text(0))));
    }
    for signature in ["isSemver(string) -> bool", "isSemver(string, bool) -> bool"] {
        library.ours(signature, |args| Some(Value::Bool(parse(args).is_some())));
    }
    library.ours("string(semver) -> string", |args| super::string(args.values[0].clone()).map(Into::into));
    library.ours(".major(semver) -> int", |args| version(args, 0)?.major.try_into().ok().map(Value::Int));
    library.ours(".minor(semver) -> int", |args| version(args, 0)?.minor.try_into().ok().map(Value::Int));
    library.ours(".patch(semver) -> int", |args| version(args, 0)?.patch.try_into().ok().map(Value::Int));
    library.ours(".compareTo(semver, semver) -> int", |args| Some(Value::Int(order(args)? as i64)));
    library.ours(".isLessThan(semver, semver) -> bool", |args| Some(Value::Bool(order(args)?.is_lt())));
    library.ours(".isGreaterThan(semver, semver) -> bool", |args| Some(Value::Bool(order(args)?.is_gt())));
}

/// What follows a `+` plays no part in any comparison, so it is dropped.
fn parse(args: Args) -> Option<Version> {
    let is_lenient = args.values.get(1) == Some(&Value::Bool(true));
    let parsed = if is_lenient { normalized(args.text(0)).parse() } else { args.text(0).parse() };
    parsed.ok().map(|version| Version { build: BuildMetadata::EMPTY, ..version })
}

/// Turns `v1.02` into `1.2.0`.
fn normalized(text: &str) -> String {
    let without_leading_zeros = |part: &str| match part.trim_start_matches('0') {
        rest if rest.starts_with(|first: char| first.is_ascii_digit()) || rest.len() == part.len() => rest.to_owned(),
        rest => format!("0{rest}"),
    };
    let mut parts: Vec<_> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(without_leading_zeros).collect();
    // Don't pad a version such as `1.2-beta`, since the missing part would land after the suffix.
    if !text.contains(['-', '+']) {
        parts.resize(3, "0".into());
    }
    parts.join(".")
}

fn version(args: Args<'_>, place: usize) -> Option<&Version> {
    if let Kind::Version(version) = args.parsed(place)? { Some(version) } else { None }
}

fn order(args: Args) -> Option<Ordering> {
    Some(version(args, 0)?.cmp(version(args, 1)?))
}
