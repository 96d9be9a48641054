//! Regular expressions, read as Go reads them: `matches`, `find` and `findAll`.

use std::sync::Arc;

use cel::{Value, objects::Opaque};
use regex_automata::{
    dfa::{self, dense},
    meta::{self, Regex},
    nfa::thompson::NFA,
};

use super::{Args, Library, Run};
use crate::{
    Fault,
    budget::{self, BYTES_PER_STEP, Budget},
};

/// Limits on a compiled pattern's size. A pattern from an object is compiled at each use, so its limit is lower.
const MAX_LITERAL_BYTES: usize = 2 << 20;
const MAX_DYNAMIC_BYTES: usize = 64 << 10;
/// A pattern whose whole DFA fits in this size searches at a constant speed, whatever the text.
const MAX_AUTOMATON_BYTES: usize = 128 << 10;

/// The most that compiling costs: a base, a cost per byte, and a cost per class that needs Unicode's tables.
const STEPS_PER_COMPILATION: usize = 2_000;
const STEPS_PER_SOURCE_BYTE: usize = 30;
const STEPS_PER_UNICODE_CLASS: usize = 150_000;

#[derive(Debug)]
pub(crate) struct Pattern {
    regex: Regex,
    /// What a search costs, for each [`BYTES_PER_STEP`] of text.
    slowness: usize,
}

pub(super) fn add(library: &mut Library) {
    let (matches, find, find_all) = (Run::Metered(matches), Run::Metered(find), Run::Metered(find_all));
    library.add("matches .matches(string, pattern) -> bool", matches, |_| 0);
    library.add("matches .matches(string, string) -> bool", matches, |_| 0);
    library.add(".find(string, pattern) -> string", find, |_| 0);
    library.add(".find(string, string) -> string", find, |_| 0);
    library.add(".findAll(string, pattern) -> list<string>", find_all, |_| 0);
    library.add(".findAll(string, string) -> list<string>", find_all, |_| 0);
    library.add(".findAll(string, pattern, int) -> list<string>", find_all, |_| 0);
    library.add(".findAll(string, string, int) -> list<string>", find_all, |_| 0);
}

impl Pattern {
    /// Whether a function's second argument is a pattern.
    pub fn is_taken_by(function: &str) -> bool {
        matches!(function, "matches" | ".matches" | ".find" | ".findAll")
    }

    /// Compiles a pattern that an expression spells out.
    pub fn literal(source: &str) -> Result<Value, String> {
        let source = in_rust_syntax(source);
        let mut pattern = Self::compile(&source, MAX_LITERAL_BYTES)?;
        let limit = Some(MAX_AUTOMATON_BYTES);
        let small = dense::Config::new().dfa_size_limit(limit).determinize_size_limit(limit);
        if dfa::regex::Builder::new().dense(small).build(&source).is_ok() {
            pattern.slowness = 1;
        }
        Ok(Value::Opaque(Arc::new(pattern)))
    }

    fn compile(source: &str, max_bytes: usize) -> Result<Self, String> {
        let limits = meta::Config::new().nfa_size_limit(Some(max_bytes)).hybrid_cache_capacity(4 * MAX_AUTOMATON_BYTES);
        let lean = limits.dfa(false).onepass(false);
        let regex = Regex::builder().configure(lean).build(source).map_err(|error| match error.syntax_error() {
            Some(syntax) => syntax.to_string().lines().last().unwrap_or_default().replace("error: ", ""),
            None => "it is too large; repeat less".into(),
        })?;
        // At its slowest, a search follows every state at every byte.
        let states = NFA::new(source).map_or(usize::MAX, |automaton| automaton.states().len());
        Ok(Self { regex, slowness: states.saturating_mul(3) })
    }

    fn cost_of_search(&self, text: &str) -> usize {
        (text.len() / BYTES_PER_STEP + 1).saturating_mul(self.slowness)
    }
}

/// Required by `Opaque`. Expressions never compare patterns.
impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Pattern {}

impl Opaque for Pattern {
    fn runtime_type_name(&self) -> &'static str {
        "pattern"
    }
}

/// Translates a Go pattern. In Go, `\w`, `\d`, `\s` and `\b` are ASCII-only, and `\<` isn't a word boundary.
fn in_rust_syntax(source: &str) -> String {
    let mut translated = String::new();
    let mut characters = source.chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            translated.push(character);
            continue;
        }
        match characters.next() {
            Some('w') => translated.push_str("[[:word:]]"),
            Some('W') => translated.push_str("[[:^word:]]"),
            Some('d') => translated.push_str("[0-9]"),
            Some('D') => translated.push_str("[^0-9]"),
            Some('s') => translated.push_str(r"[\t\n\f\r ]"),
            Some('S') => translated.push_str(r"[^\t\n\f\r ]"),
            Some('b') => translated.push_str(r"(?-u:\b)"),
            Some('B') => translated.push_str(r"(?-u:\B)"),
            Some(plain @ ('<' | '>')) => translated.push(plain),
            other => translated.extend(['\\'].into_iter().chain(other)),
        }
    }
    translated
}

/// Runs a search with the second argument as the pattern, compiling it first unless it was a literal. Returns `None` if
/// it doesn't compile.
fn with_pattern(
    args: Args,
    budget: &mut Budget,
    search: impl FnOnce(&Pattern, &mut Budget) -> Result<Value, Fault>,
) -> Result<Option<Value>, Fault> {
    if let Some(pattern) = args.opaque::<Pattern>(1) {
        return search(pattern, budget).map(Some);
    }
    let source = args.text(1);
    budget.spend(STEPS_PER_COMPILATION + source.len() * STEPS_PER_SOURCE_BYTE)?;
    let source = in_rust_syntax(source);
    let folded_classes = if source.contains("(?i") || source.contains("i)") { source.matches('[').count() } else { 0 };
    let unicode_classes = source.matches(r"\p").count() + source.matches(r"\P").count() + folded_classes;
    budget.spend(unicode_classes * STEPS_PER_UNICODE_CLASS)?;

    let compiled = Pattern::compile(&source, MAX_DYNAMIC_BYTES).ok();
    budget.spend(compiled.as_ref().map_or(MAX_DYNAMIC_BYTES, |pattern| pattern.regex.memory_usage()) / 4)?;
    compiled.map(|pattern| search(&pattern, budget)).transpose()
}

fn matches(args: Args, budget: &mut Budget) -> Result<Option<Value>, Fault> {
    let text = args.text(0);
    with_pattern(args, budget, |pattern, budget| {
        budget.spend(pattern.cost_of_search(text))?;
        Ok(Value::Bool(pattern.regex.is_match(text)))
    })
}

fn find(args: Args, budget: &mut Budget) -> Result<Option<Value>, Fault> {
    let text = args.text(0);
    with_pattern(args, budget, |pattern, budget| {
        budget.spend(2 * pattern.cost_of_search(text))?;
        Ok(pattern.regex.find(text).map_or("", |found| &text[found.range()]).into())
    })
}

fn find_all(args: Args, budget: &mut Budget) -> Result<Option<Value>, Fault> {
    let text = args.text(0);
    let limit = args.int(2).and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX);
    with_pattern(args, budget, |pattern, budget| {
        let mut matches = pattern.regex.find_iter(text).take(limit);
        let (mut found, mut rest) = (Vec::new(), text);
        loop {
            // Each search may read all the rest of the text before it settles on a match.
            budget.spend(pattern.cost_of_search(rest) + budget::of_text(0))?;
            let Some(next) = matches.next() else { return Ok(found.into()) };
            found.push(Value::from(&text[next.range()]));
            rest = &text[next.end()..];
        }
    })
}
