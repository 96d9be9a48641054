//! Which parts of its variables an expression reads.

use cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators},
};
use watchpost_event::{FieldPath, Step};

use super::Scope;

/// A place in a variable. Its steps are keys, and [`Step::Each`] for any element of a list.
#[derive(Clone, Default)]
pub(super) struct Read {
    pub variable: &'static str,
    pub steps: Vec<Step>,
    /// Where `has`, `in` or `.?` allows a key to be absent: the number of steps that lead to its map.
    pub optional_after: Option<usize>,
    /// The last step comes from `"x" in y`, so it may be an element and no key.
    ends_in_member: bool,
    /// The text that `==` compares it with.
    pub compared_with: Option<String>,
}

/// How closely an expression is followed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    /// A list counts as read whole, and a place ends at the first function. What a `when` is shown rests on this,
    /// and a checkpoint's hash of the route on that.
    Coarse,
    /// A list counts as read only where its elements are, also behind `orValue`, `+` and the like.
    Fine,
}

/// Each of these gives its target, or some of its target's elements.
const PASSING_FUNCTIONS: [&str; 5] = ["distinct", "orValue", "reverse", "slice", "value"];
/// A value that may come from more places than this counts as read whole, which bounds the work.
const MAX_PLACES: usize = 8;

impl Read {
    fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    fn then_optional(mut self, key: &str) -> Self {
        self.optional_after.get_or_insert(self.steps.len());
        self.then(Step::Key(key.into()))
    }

    /// As much of it as a schema must have. A loop over a map visits keys, so it may end in no list.
    pub fn field(&self) -> FieldPath {
        let mut steps = self.steps.clone();
        if self.ends_in_member || steps.last() == Some(&Step::Each) {
            steps.pop();
        }
        FieldPath::from_steps(steps)
    }
}

pub(super) fn of(expression: &IdedExpr, scope: Scope, detail: Detail) -> Vec<Read> {
    let mut finder = Finder { scope, detail, loop_variables: Vec::new(), reads: Vec::new() };
    finder.read(expression);
    finder.reads
}

struct Finder<'a> {
    scope: Scope,
    detail: Detail,
    /// With the places that each may stand for.
    loop_variables: Vec<(&'a str, Vec<Read>)>,
    reads: Vec<Read>,
}

impl<'a> Finder<'a> {
    /// Records an expression whose value is used.
    fn read(&mut self, expression: &'a IdedExpr) -> Vec<Read> {
        let places = self.places(expression);
        self.reads.extend(places.iter().cloned());
        places
    }

    /// The places that an expression may stand for. Whatever else it reads is recorded.
    fn places(&mut self, expression: &'a IdedExpr) -> Vec<Read> {
        match &expression.expr {
            Expr::Ident(name) => self.places_of_variable(name),
            Expr::Select(select) if select.test => {
                let tested = self.within(&select.operand, |map| map.then_optional(&select.field));
                self.record(tested)
            }
            Expr::Select(select) => self.within(&select.operand, |map| map.then(Step::Key(select.field.clone()))),
            Expr::Call(call) => self.places_of_call(call),
            Expr::Comprehension(each) => self.places_of_loop(each),
            Expr::List(list) => self.read_all(&list.elements),
            Expr::Map(map) => self.read_all(map.entries.iter().flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(field) => vec![&field.value],
            })),
            _ => Vec::new(),
        }
    }

    /// Goes one step on from each of an expression's places.
    fn within(&mut self, expression: &'a IdedExpr, step: impl Fn(Read) -> Read) -> Vec<Read> {
        self.places(expression).into_iter().map(step).collect()
    }

    fn places_of_variable(&self, name: &str) -> Vec<Read> {
        if let Some((_, places)) = self.loop_variables.iter().rfind(|(variable, _)| *variable == name) {
            return places.clone();
        }
        let variable = self.scope.variables.iter().find(|variable| **variable == name);
        Vec::from_iter(variable.map(|variable| Read { variable, ..Read::default() }))
    }

    /// For what goes into a new value, which is at no place in the object.
    fn record(&mut self, reads: Vec<Read>) -> Vec<Read> {
        self.reads.extend(reads);
        Vec::new()
    }

    /// The same, for expressions.
    fn read_all(&mut self, expressions: impl IntoIterator<Item = &'a IdedExpr>) -> Vec<Read> {
        for expression in expressions {
            self.read(expression);
        }
        Vec::new()
    }

    fn places_of_call(&mut self, call: &'a CallExpr) -> Vec<Read> {
        let texts: Vec<_> = call.args.iter().map(text_of).collect();
        let is_fine = self.detail == Detail::Fine;
        match (call.func_name.as_str(), &call.args[..], &texts[..]) {
            (operators::INDEX, [map, _], [_, Some(key)]) => self.within(map, |map| map.then(Step::Key((*key).into()))),
            (operators::OPT_INDEX | operators::OPT_SELECT, [map, _], [_, Some(key)]) => {
                self.within(map, |map| map.then_optional(key))
            }
            (operators::INDEX | operators::OPT_INDEX, [list, index], _) => self.places_of_element(list, index),
            (operators::IN, [_, container], [Some(member), _]) => {
                let tested = self.within(container, |map| Read { ends_in_member: true, ..map.then_optional(member) });
                self.record(tested)
            }
            (operators::EQUALS, [value, _], [None, Some(text)])
            | (operators::EQUALS, [_, value], [Some(text), None]) => {
                let compared = self.within(value, |read| Read { compared_with: Some((*text).into()), ..read });
                self.record(compared)
            }
            (operators::ADD, [left, right], _) if is_fine => self.places_of_either(left, right),
            (operators::CONDITIONAL, [test, yes, no], _) if is_fine => {
                self.read(test);
                self.places_of_either(yes, no)
            }
            (function, ..) if is_fine && PASSING_FUNCTIONS.contains(&function) => {
                self.read_all(&call.args);
                call.target.as_deref().map(|target| self.places(target)).unwrap_or_default()
            }
            _ => self.read_all(call.target.as_deref().into_iter().chain(&call.args)),
        }
    }

    fn places_of_either(&mut self, one: &'a IdedExpr, other: &'a IdedExpr) -> Vec<Read> {
        let places = [self.places(one), self.places(other)].concat();
        if places.len() > MAX_PLACES { self.record(places) } else { places }
    }

    fn places_of_element(&mut self, list: &'a IdedExpr, index: &'a IdedExpr) -> Vec<Read> {
        self.read(index);
        if !matches!(index.expr, Expr::Literal(_)) {
            return self.read_all([list]);
        }
        let lists = if self.detail == Detail::Fine { self.places(list) } else { self.read(list) };
        lists.into_iter().map(|list| list.then(Step::Each)).collect()
    }

    fn places_of_loop(&mut self, each: &'a ComprehensionExpr) -> Vec<Read> {
        let is_fine = self.detail == Detail::Fine;
        let ranges = if is_fine { self.places(&each.iter_range) } else { self.read(&each.iter_range) };
        self.read(&each.accu_init);

        let outer = self.loop_variables.len();
        let first_read = self.reads.len();
        self.loop_variables.push((&each.iter_var, ranges.iter().map(|range| range.clone().then(Step::Each)).collect()));
        self.loop_variables.push((&each.accu_var, Vec::new()));
        // A filter hands its elements on, so whatever follows it decides how much of them is read.
        let filter = test_of_filter(each);
        self.read_all([filter.filter(|_| is_fine).unwrap_or(&each.loop_step), &each.result]);
        self.loop_variables.truncate(outer);

        for range in ranges.iter().filter(|_| is_fine) {
            let is_inside = |read: &Read| read.variable == range.variable && read.steps.starts_with(&range.steps);
            // A loop that looks at no element still depends on how many there are.
            if !self.reads[first_read..].iter().any(is_inside) {
                self.reads.push(range.clone());
            }
        }
        if filter.is_some() { ranges } else { Vec::new() }
    }
}

fn text_of(expression: &IdedExpr) -> Option<&str> {
    match &expression.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

/// `list.filter(x, test)` is parsed to a loop whose step is `test ? kept + [x] : kept`.
fn test_of_filter(each: &ComprehensionExpr) -> Option<&IdedExpr> {
    let [test, sum, _] = operands(&each.loop_step, operators::CONDITIONAL)? else { return None };
    let [_, IdedExpr { expr: Expr::List(added), .. }] = operands(sum, operators::ADD)? else { return None };
    matches!(&added.elements[..], [IdedExpr { expr: Expr::Ident(name), .. }] if *name == each.iter_var).then_some(test)
}

fn operands<'a>(expression: &'a IdedExpr, operator: &str) -> Option<&'a [IdedExpr]> {
    match &expression.expr {
        Expr::Call(call) if call.func_name == operator => Some(&call.args),
        _ => None,
    }
}
