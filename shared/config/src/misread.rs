//! Refuses YAML that is valid, but is not read as its author meant it.
//!
//! serde can't see these errors: by the time it runs, a tag or a comment has been cut from its text, `1.10` is `1.1`,
//! and a key with no value looks like one that was left out. So this module makes a separate pass over the text, which
//! covers every function's settings too.

mod placeholder;
#[cfg(test)]
mod tests;

use serde_saphyr::granit_parser::ScalarStyle;
use watchpost_event::Verbatim;

use crate::{
    Diagnostic,
    tree::{Content, Node, Scalar, Tree},
    yaml,
};

const PUT_IN_QUOTES: &str = "put it in quotes";
/// The tags that say no more than which of JSON's types a value has.
const TYPE_TAGS: [&str; 7] = ["!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq"];

/// Finds the values that YAML would misread. Invalid YAML gives no diagnostics here, since deserializing reports it.
pub(crate) fn find(text: &str) -> Vec<Diagnostic> {
    let Some(tree) = Tree::parse(text) else { return Vec::new() };
    let mut search = Search { tree: &tree, values_left: yaml::MAX_VALUES, diagnostics: Vec::new() };
    search.visit(&tree.root, &mut Vec::new(), tree.root.offset);
    // An anchor's content is visited once for each alias.
    search.diagnostics.sort_by_key(|diagnostic| diagnostic.offset);
    search.diagnostics.dedup_by_key(|diagnostic| diagnostic.offset);
    search.diagnostics
}

struct Search<'a> {
    tree: &'a Tree<'a>,
    values_left: usize,
    diagnostics: Vec<Diagnostic>,
}

impl<'a> Search<'a> {
    /// `path` has `-` for an item of a list. `key_offset` is where the node's entry begins.
    fn visit(&mut self, node: &'a Node, path: &mut Vec<&'a str>, key_offset: usize) {
        if self.values_left == 0 || path.len() > yaml::MAX_DEPTH {
            return;
        }
        self.values_left -= 1;
        if let Some(problem) = self.problem_with(node, path) {
            let offset = if node.is_null() { key_offset } else { node.offset };
            self.diagnostics.push(Diagnostic { problem, offset: Some(offset) });
            return;
        }
        match &node.content {
            Content::Scalar(_) => {}
            Content::List(items) => {
                for item in items {
                    self.visit_under("-", item, path, item.offset);
                }
            }
            Content::Map(entries) => {
                for (key, value) in entries {
                    match &key.content {
                        Content::Scalar(name) => self.visit_under(&name.text, value, path, key.offset),
                        Content::List(_) | Content::Map(_) => {}
                    }
                }
            }
        }
    }

    fn visit_under(&mut self, step: &'a str, node: &'a Node, path: &mut Vec<&'a str>, key_offset: usize) {
        path.push(step);
        self.visit(node, path, key_offset);
        path.pop();
    }

    fn problem_with(&self, node: &Node, path: &[&str]) -> Option<String> {
        let path = within_configuration(path)?;
        let place = Place::of(&path);
        if node.tag.as_ref().is_some_and(|tag| !TYPE_TAGS.contains(&tag.as_str())) {
            return Some(format!(
                "YAML takes a first word that begins with `!` for a tag, and drops it; {PUT_IN_QUOTES}"
            ));
        }
        if node.is_null() {
            return missing_value(node, &path, place);
        }
        if node.is_empty_list() {
            return empty_list(&path, place);
        }
        match &node.content {
            Content::Scalar(scalar) => {
                self.changed_text(node, scalar, place).or_else(|| placeholder::find(scalar, place))
            }
            Content::Map(entries) if entries.iter().any(|(key, _)| matches!(key.content, Content::Map(_))) => {
                Some("YAML reads this as a map; put quotes around a text that begins with `{{`".into())
            }
            Content::List(_) | Content::Map(_) => None,
        }
    }

    /// Reports an unquoted value that YAML would shorten or respell.
    fn changed_text(&self, node: &Node, scalar: &Scalar, place: Place) -> Option<String> {
        let is_text = matches!(place, Place::Message | Place::Body | Place::Header | Place::Variable | Place::Argument);
        if scalar.style != ScalarStyle::Plain || !(is_text || place == Place::Condition) {
            return None;
        }
        if self.tree.has_unused_anchor(node) {
            return Some(format!(
                "YAML takes a first word that begins with `&` for an anchor, and drops it; {PUT_IN_QUOTES}"
            ));
        }
        if is_text && self.tree.comment_after(scalar).is_some_and(looks_like_more_text) {
            return Some(format!(
                "YAML takes ` #` for the start of a comment, and drops the rest; {PUT_IN_QUOTES}, or begin a comment with `# `"
            ));
        }
        (place == Place::Body && node.tag.is_none()).then(|| respelled_number(&scalar.text))?
    }
}

/// The path in the configuration, which in the chart's values lies under `config`. `None` for the chart's own keys.
fn within_configuration<'a>(path: &[&'a str]) -> Option<Vec<&'a str>> {
    let mut steps = Vec::new();
    let mut is_merging = false;
    // `<<` brings in the entries of a map, or of each map in a list, as if they stood in its place.
    for &step in path.strip_prefix(&["config"]).unwrap_or(path) {
        is_merging = step == "<<" || (is_merging && step == "-");
        if !is_merging {
            steps.push(step);
        }
    }
    steps.first().is_some_and(|first| crate::SECTIONS.contains(first) || *first == "tests").then_some(steps)
}

/// What a value is used for, which decides the checks that apply to it.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// A section, an entry that may have no settings, or a part of an object in a test.
    Heading,
    Condition,
    Message,
    Body,
    Url,
    Header,
    /// In a script's `env`.
    Variable,
    /// In a script's `command`.
    Argument,
    /// Any other key of a route, a hook or a script.
    RouteKey,
    Other,
}

impl Place {
    fn of(path: &[&str]) -> Self {
        match path {
            ["cluster"] => Self::Other,
            ["tests", _, "steps", _, "expect", _, _, ..] => Self::Message,
            [_]
            | ["functions" | "clusters", _]
            | ["sinks", _, "stdout"]
            | ["tests", ..]
            | ["functions", _, "channels" | "hooks" | "rules" | "scripts"] => Self::Heading,
            ["routes", _, keys @ ..] | ["functions", _, "hooks" | "rules" | "scripts", _, keys @ ..] => {
                Self::in_route(keys)
            }
            ["sinks", _, "http", "headers", _, ..] => Self::Header,
            ["sinks" | "functions", .., "url" | "queueUrl"] => Self::Url,
            _ => Self::Other,
        }
    }

    fn in_route(keys: &[&str]) -> Self {
        match keys.strip_prefix(&["onDeleted"]).unwrap_or(keys) {
            ["when" | "until" | "at" | "groupBy" | "if" | "expect"] => Self::Condition,
            ["slack" | "text"] => Self::Message,
            ["body" | "create" | "patch", ..] => Self::Body,
            ["url"] => Self::Url,
            ["headers", _, ..] => Self::Header,
            ["env", _] => Self::Variable,
            ["command", _] => Self::Argument,
            _ => Self::RouteKey,
        }
    }
}

/// Reports a key with no value. Terraform writes `null` for an omitted setting, so an explicit `null` is allowed where
/// it can't widen a selection. It isn't allowed everywhere, because Helm also turns a forgotten value into `null`.
fn missing_value(node: &Node, path: &[&str], place: Place) -> Option<String> {
    let key = *path.last()?;
    let is_spelled_out = matches!(&node.content, Content::Scalar(scalar) if !scalar.text.is_empty());
    let may_be_null = match place {
        Place::Heading => true,
        Place::Body => is_spelled_out && !matches!(path, [_, _, _, _, "body"] | [_, _, _, _, "onDeleted", "body"]),
        Place::Url | Place::Other => is_spelled_out && key != "namespaces" && !key.ends_with("Selector"),
        _ => false,
    };
    if may_be_null {
        return None;
    }
    let subject = match place {
        _ if key == "-" => "this item".into(),
        // Don't quote the key: if the space after its colon is missing, it includes the header's secret value.
        Place::Header => "this header".into(),
        _ => format!("`{key}`"),
    };
    Some(format!(
        "{subject} has no value; give it one, or remove it. \
         A value on the next line must be indented further, and text with a `#` or a comma may need quotes"
    ))
}

fn empty_list(path: &[&str], place: Place) -> Option<String> {
    let problem = match (path, place) {
        (["functions", "jenkins-libraries" | "restart", "namespaces"], _) => {
            "`namespaces` is empty; list the trusted ones, or write `allNamespaces: true` in its place"
        }
        (["functions", _, "namespaces"], _) | ([.., "namespaces"], Place::RouteKey) => {
            "`namespaces` is empty; list some, or leave the key out to mean all namespaces"
        }
        ([.., "fields"], Place::RouteKey) => {
            "`fields` is empty; list some, or leave the key out to mean the whole object"
        }
        ([.., "events"], Place::RouteKey) => {
            "`events` is empty; list `added`, `changed` or `deleted`, or leave the key out"
        }
        _ => return None,
    };
    Some(problem.into())
}

/// Whether a YAML comment was probably meant as part of the value, as in `see #ops` and
/// `build # {{ object.metadata.name }}`. A real comment has a space after its `#`.
fn looks_like_more_text(comment: &str) -> bool {
    comment.starts_with(|first: char| !first.is_whitespace() && first != '#') || comment.contains("{{")
}

/// Reports a number that JSON would spell differently, such as `1.10` or `007`, and was probably meant as text.
fn respelled_number(typed: &str) -> Option<String> {
    let may_be_number = typed.starts_with(|first: char| first.is_ascii_digit() || matches!(first, '+' | '-' | '.'));
    if !may_be_number || !typed.chars().all(|character| character.is_ascii_alphanumeric() || "+-._".contains(character))
    {
        return None;
    }
    let Verbatim(read) = serde_saphyr::from_str_with_options(typed, yaml::options()).ok()?;
    let sent = read.to_string();
    (read.is_number() && sent != typed)
        .then(|| format!("`{typed}` would be sent as the number {sent}; {PUT_IN_QUOTES} to send it as it is typed"))
}
