//! Parses the kinds and objects named on a command line, in the syntax of `kubectl get`.

use anyhow::ensure;

/// A kind as the user typed it, and an object's name. No name means every object of the kind.
#[derive(Debug, PartialEq)]
pub struct Target<'a> {
    pub kind: &'a str,
    pub name: Option<&'a str>,
}

/// `KIND[,KIND…] [NAME…]`, or `KIND/NAME…`
pub fn parse(words: &[String]) -> anyhow::Result<Vec<Target<'_>>> {
    if words.iter().any(|word| word.contains('/')) {
        return words.iter().map(|word| kind_and_name(word)).collect();
    }
    let Some((kinds, names)) = words.split_first() else { return Ok(Vec::new()) };
    let mut targets = Vec::new();
    for kind in kinds.split(',').filter(|kind| !kind.is_empty()) {
        if names.is_empty() {
            targets.push(Target { kind, name: None });
        }
        targets.extend(names.iter().map(|name| Target { kind, name: Some(name) }));
    }
    ensure!(!targets.is_empty(), "give a kind, such as `pods`");
    Ok(targets)
}

fn kind_and_name(word: &str) -> anyhow::Result<Target<'_>> {
    let (kind, name) = word.split_once('/').unwrap_or_default();
    ensure!(
        !kind.is_empty() && !name.is_empty() && !name.contains('/'),
        "write `{word}` as KIND/NAME, and give a namespace with -n"
    );
    Ok(Target { kind, name: Some(name) })
}
