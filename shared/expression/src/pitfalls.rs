//! Refuses expressions that are valid CEL, but seldom mean what their author thinks.

use cel::common::ast::operators;

use crate::{
    Scope,
    library::{self, Quantity},
    syntax::{Call, IfAbsent, Node, Select, is_identifier},
};

pub(crate) fn check(tree: &Node, scope: Scope) -> Result<(), String> {
    let nodes = all_nodes(tree);
    let subject = scope.subject;
    if let Some(fix) = nodes.iter().find_map(|node| number_ordered_as_text(node)) {
        return Err(format!(r#"{subject} puts text in order letter by letter, so "512Mi" is above "1Gi"; {fix}"#));
    }
    // In a template, a missing label fails the event visibly, so only conditions need the check below.
    if !scope.is_test {
        return Ok(());
    }
    let guarded: Vec<_> = nodes.iter().filter_map(|node| guarded_path(node)).collect();
    let mut negated = Vec::new();
    negated_labels(tree, false, &mut negated);
    match negated.into_iter().find(|label| !guarded.contains(&path_of(&label.of, &label.key))) {
        Some(label) => Err(format!("{subject} {}", both_rewrites(label))),
        None => Ok(()),
    }
}

fn all_nodes(node: &Node) -> Vec<&Node> {
    [node].into_iter().chain(node.children().into_iter().flat_map(all_nodes)).collect()
}

/// Suggests a rewrite for a comparison such as `limits.memory > "1Gi"`, which orders numbers as text. Writing
/// `string(x) > "1"` shows that text is meant, and is allowed.
fn number_ordered_as_text(node: &Node) -> Option<String> {
    const ORDERINGS: [&str; 4] =
        [operators::LESS, operators::LESS_EQUALS, operators::GREATER, operators::GREATER_EQUALS];
    let Node::Call(Call { name, args, .. }) = node else { return None };
    let [left, right] = &args[..] else { return None };
    let literal = left.as_text().or(right.as_text()).filter(|_| ORDERINGS.contains(&name.as_str()))?;
    if args.iter().any(|arg| matches!(arg, Node::Call(call) if call.name == "string")) {
        return None;
    }
    let operator = library::plain_name(name);
    let version = literal.trim_start_matches('v');
    let is_version = version.contains('.') && version.split('.').all(|part| part.parse::<u64>().is_ok());
    let as_quantities = format!("`quantity({left}).compareTo(quantity({right})) {operator} 0`");
    let as_versions = format!("`semver({left}, true).compareTo(semver({right}, true)) {operator} 0`");
    match (Quantity::parse(literal).is_some(), is_version) {
        (true, true) => Some(format!("write {as_quantities} for numbers, or {as_versions} for versions")),
        (true, false) => Some(format!("write {as_quantities}")),
        (false, true) => Some(format!("write {as_versions}")),
        (false, false) => None,
    }
}

/// Collects the labels and annotations that are read under `!` or `!=`.
///
/// A label selector's `env!=prod` takes an object that has no such label. In CEL the test would be false.
fn negated_labels<'a>(node: &'a Node, is_negated: bool, found: &mut Vec<&'a Select>) {
    let is_negated = match node {
        Node::Has(_) => return,
        Node::Call(call) if call.compares_with_null() => return,
        Node::Not(_) => !is_negated,
        // `label != ""` plainly asks for a label that is there.
        Node::Call(call) if call.name == operators::NOT_EQUALS => {
            is_negated ^ call.args.iter().all(|arg| arg.as_text() != Some(""))
        }
        Node::Select(label) if is_negated && is_required_label(label) => return found.push(label),
        _ => is_negated,
    };
    node.children().into_iter().for_each(|child| negated_labels(child, is_negated, found));
}

fn is_required_label(select: &Select) -> bool {
    let is_in_labels = matches!(&select.of, Node::Select(map) if map.if_absent == IfAbsent::EmptyMap);
    is_in_labels && select.key.as_text().is_some() && !is_optional(select)
}

/// One `?` makes the rest of a path optional.
fn is_optional(select: &Select) -> bool {
    select.if_absent == IfAbsent::EmptyOptional || matches!(&select.of, Node::Select(parent) if is_optional(parent))
}

/// The path whose presence a node tests, with `has`, `in`, `.?` or `== null`.
fn guarded_path(node: &Node) -> Option<String> {
    match node {
        Node::Has(field) => Some(field.to_string().replace('?', "")),
        Node::Select(select) if is_optional(select) => Some(path_of(&select.of, &select.key)),
        Node::Call(call) if call.compares_with_null() => {
            call.args.iter().find_map(|arg| arg.as_path().map(|_| arg.to_string()))
        }
        Node::Call(Call { name, args, .. }) if name == operators::IN => Some(path_of(args.get(1)?, args.first()?)),
        _ => None,
    }
}

fn path_of(map: &Node, key: &Node) -> String {
    let path = match key.as_text().filter(|key| is_identifier(key)) {
        Some(key) => format!("{map}.{key}"),
        None => format!("{map}[{key}]"),
    };
    path.replace('?', "")
}

fn both_rewrites(Select { of, key, .. }: &Select) -> String {
    let (optional, guard) = match key.as_text().filter(|key| is_identifier(key)) {
        Some(key) => (format!("{of}.?{key}"), format!("has({of}.{key})")),
        None => (format!("{of}[?{key}]"), format!("{key} in {of}")),
    };
    format!(
        "doesn't say what becomes of an object that lacks `{}`; to count it as different, write \
         `{optional}.orValue(\"\")` in its place, with a default that suits the test, and to leave it out, put `{guard} &&` before the test",
        path_of(of, key)
    )
}
