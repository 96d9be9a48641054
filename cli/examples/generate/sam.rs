//! Renders SAM's template and Makefile with a section for each function, since CloudFormation can't read the catalog.

use std::collections::BTreeMap;

use minijinja::{Environment, UndefinedBehavior, context, syntax::SyntaxConfig};
use serde_json::Value;

use super::catalog::Catalog;

pub fn render(template: &str, catalog: &Catalog) -> String {
    let mut jinja = Environment::new();
    // The usual braces would clash with YAML's.
    let syntax = SyntaxConfig::builder().variable_delimiters("<<", ">>").line_statement_prefix("%%").build();
    jinja.set_syntax(syntax.unwrap());
    jinja.set_keep_trailing_newline(true);
    jinja.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    jinja.add_filter("logical_id", logical_id);

    let mut functions = Vec::new();
    for (name, facts) in &catalog.functions {
        assert_eq!(
            facts.aws.is_empty(),
            facts.deployment.tags_from.is_empty(),
            "the template has policies only for taggers"
        );
        let id = logical_id(name);
        let statements: Vec<_> = facts.aws.iter().map(for_sub).collect();
        let secret_id = facts.deployment.sam.secret_name.clone().unwrap_or_else(|| format!("{id}Secret"));
        // A tagger's list settings are separate stack parameters, since its IAM policy is built from them.
        let list_setting = |list: &String| format!("{list}: '${{{id}{}}}', ", logical_id(list));
        let mut lists: String = facts.deployment.tags_from.iter().map(list_setting).collect();
        // A CloudFormation condition can't test whether a list contains a word. The template compares `also` with each
        // word alone and with all of them, which covers every case only for up to two words.
        assert!(facts.also.len() <= 2, "the template takes `also` as one word or as all");
        let mut also = BTreeMap::new();
        for (word, rights) in &facts.also {
            also.insert(word, rights.aws.iter().map(for_sub).collect::<Vec<_>>());
        }
        if !also.is_empty() {
            lists += &list_setting(&"also".into());
        }
        functions.push(context! { name, id, facts, statements, also, secret_id, lists });
    }
    jinja.render_str(template, context! { functions }).unwrap()
}

/// `node-tagger` becomes `NodeTagger`.
fn logical_id(name: &str) -> String {
    name.split('-').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

/// An IAM statement as text for `Fn::Sub`.
fn for_sub(statement: &Value) -> String {
    statement.to_string().replace("{cluster}", "${ClusterName}").replace(r#""{tags}""#, r#"["${Tags}"]"#)
}
