//! Finds, with no object at hand, what would fail on every object.
//!
//! Each call is compared with the library's signatures. A call whose arguments are all literals is evaluated here,
//! once, which also catches a bad duration or quantity.

use cel::{Value, common::ast::operators};
use watchpost_config::did_you_mean;

use crate::{
    OBJECT, Scope,
    budget::Budget,
    evaluate::evaluate,
    helpers::Helper,
    library::{self, Pattern},
    syntax::{Call, IfAbsent, Item, Loop, LoopKind, Node, Select},
    types::{Type, listed},
};

pub(crate) fn check(tree: &mut Node, scope: Scope) -> Result<(), String> {
    let mut checker = Checker { subject: scope.subject, loop_variables: Vec::new(), budget: Budget::default() };
    if scope.is_test { checker.test(tree) } else { checker.node(tree).map(drop) }
}

struct Checker {
    subject: &'static str,
    loop_variables: Vec<(String, Type)>,
    /// One budget for evaluating all of the expression's constants.
    budget: Budget,
}

impl Checker {
    fn node(&mut self, node: &mut Node) -> Result<Type, String> {
        let found = match node {
            Node::Literal(value) => return Ok(Type::of(value)),
            Node::TypeName(_) => Type::Named("type"),
            Node::Variable(name) => {
                let bound = self.loop_variables.iter().rfind(|(variable, _)| variable == name);
                bound.map_or(Type::Dyn, |(_, known)| known.clone())
            }
            Node::Select(select) => self.select(select)?,
            Node::Has(field) => self.node(field).map(|_| Type::BOOL)?,
            Node::List(items) => Type::List(self.items(items)?.into()),
            Node::Map(entries) => {
                entries.iter_mut().try_for_each(|(key, _)| self.node(key).map(drop))?;
                Type::Map(self.items(entries.iter_mut().map(|(_, item)| item))?.into())
            }
            Node::Not(operand) => self.test(operand).map(|()| Type::BOOL)?,
            Node::Logic { operands, .. } => {
                operands.iter_mut().try_for_each(|operand| self.test(operand))?;
                Type::BOOL
            }
            Node::Choice(operands) => {
                let [test, yes, no] = &mut **operands;
                self.test(test)?;
                Type::common([self.node(yes)?, self.node(no)?])
            }
            Node::Loop(each) => self.each(each)?,
            Node::Call(call) => self.call(call)?,
            Node::Helper(helper, objects) => {
                objects.iter_mut().try_for_each(|object| self.node(object).map(drop))?;
                helper.result()
            }
        };
        self.fold_if_constant(node)?;
        Ok(found)
    }

    fn test(&mut self, node: &mut Node) -> Result<(), String> {
        let found = self.node(node)?;
        let fix = match found {
            Type::Dyn | Type::BOOL => return Ok(()),
            Type::Optional(_) => format!("write `{node}.orValue(false)` or `{node}.hasValue()`"),
            _ => "compare it with something".into(),
        };
        Err(format!("{} has {found} where it needs true or false; {fix}", self.subject))
    }

    fn items<'a>(&mut self, items: impl IntoIterator<Item = &'a mut Item>) -> Result<Type, String> {
        let mut types = Vec::new();
        for Item { value, is_optional } in items {
            let found = self.node(value)?;
            types.push(if *is_optional { found.inner() } else { found });
        }
        Ok(Type::common(types))
    }

    fn select(&mut self, select: &mut Select) -> Result<Type, String> {
        let (of, key) = (self.node(&mut select.of)?, self.node(&mut select.key)?);
        let is_optional = matches!(of, Type::Optional(_));
        let container = if is_optional { of.inner() } else { of };
        let takes_key = match container {
            Type::Dyn | Type::Map(_) => true,
            Type::List(_) => key == Type::Dyn || key.is_number(),
            _ => false,
        };
        if !takes_key {
            let (subject, Select { of, key, .. }) = (self.subject, &*select);
            let hint = if of.as_path().is_some() { r#"; quote a key with dots, as in labels["a.b/c"]"# } else { "" };
            return Err(format!("in {subject}, `{of}` is {container}, which has no field {key}{hint}"));
        }
        if let (Node::Helper(helper, _), Some(key)) = (&select.of, select.key.as_text()) {
            self.word_of(helper, key)?;
        }
        let found = match (select.of.as_path().as_deref(), select.key.as_text()) {
            (Some([OBJECT, "metadata"]), Some("name" | "namespace" | "uid")) => Type::STRING,
            (Some([OBJECT, "metadata"]), Some("labels" | "annotations")) => Type::Map(Type::STRING.into()),
            _ => container.inner(),
        };
        let gives_optional = is_optional || select.if_absent == IfAbsent::EmptyOptional;
        Ok(if gives_optional { Type::Optional(found.into()) } else { found })
    }

    /// Refuses a key or a value that a helper never gives.
    fn word_of(&self, helper: &Helper, word: &str) -> Result<(), String> {
        let words = helper.words();
        if words.contains(&word) {
            return Ok(());
        }
        let fix = did_you_mean(word, words.iter().copied()).unwrap_or_else(|| format!("it has {}", words.join(", ")));
        Err(format!("in {}, `{}` has no `{word}`; {fix}", self.subject, helper.name()))
    }

    fn each(&mut self, each: &mut Loop) -> Result<Type, String> {
        let range = self.node(&mut each.range)?;
        let is_over_optional = matches!(each.kind, LoopKind::OptMap | LoopKind::OptFlatMap);
        let (key, item) = match (&range, is_over_optional) {
            (Type::List(_), false) | (Type::Optional(_), true) => (Type::Named("int"), range.inner()),
            (Type::Map(_), false) if each.key.is_some() => (Type::Dyn, range.inner()),
            (Type::Map(_), false) | (Type::Dyn, _) => (Type::Dyn, Type::Dyn),
            (Type::Optional(_), false) => {
                let range = &each.range;
                return Err(format!("{} loops over an optional; write `{range}.orValue([])`", self.subject));
            }
            _ => return Err(format!("{} can't loop over {range} in this way", self.subject)),
        };
        let outer = self.loop_variables.len();
        self.loop_variables.extend(each.key.clone().map(|name| (name, key)));
        self.loop_variables.push((each.item.clone(), item.clone()));
        each.filter.iter_mut().try_for_each(|filter| self.test(filter))?;
        let body = &mut each.body;
        let found = match each.kind {
            LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne => self.test(body).map(|()| Type::BOOL),
            LoopKind::Filter => self.test(body).map(|()| Type::List(item.into())),
            LoopKind::SortBy => self.node(body).map(|_| Type::List(item.into())),
            LoopKind::Map => self.node(body).map(|body| Type::List(body.into())),
            LoopKind::TransformMap => self.node(body).map(|body| Type::Map(body.into())),
            LoopKind::TransformMapEntry => self.node(body).map(|body| Type::Map(body.inner().into())),
            LoopKind::OptMap => self.node(body).map(|body| Type::Optional(body.into())),
            LoopKind::OptFlatMap => self.node(body).map(|body| Type::Optional(body.inner().into())),
        };
        self.loop_variables.truncate(outer);
        found
    }

    fn call(&mut self, call: &mut Call) -> Result<Type, String> {
        self.compile_literal_pattern(call)?;
        let types: Vec<_> = call.args.iter_mut().map(|arg| self.node(arg)).collect::<Result<_, _>>()?;
        match (call.name.as_str(), &types[..]) {
            (operators::EQUALS | operators::NOT_EQUALS, [left, right]) => self.comparison(call, left, right)?,
            (operators::IN, [member, list @ Type::List(_)]) => self.comparison(call, member, &list.inner())?,
            (operators::IN, [member, _]) => self.comparison(call, member, &Type::Dyn)?,
            _ => {}
        }
        call.overloads = library::overloads(&call.name).filter(|overload| overload.accepts(&types)).collect();
        if call.overloads.is_empty() {
            let name = library::plain_name(&call.name);
            let fix = fix_for(call, &types).map(|fix| format!("; {fix}")).unwrap_or_default();
            return Err(format!("in {}, `{name}` doesn't take {}{fix}", self.subject, listed(&types)));
        }
        Ok(Type::common(call.overloads.iter().map(|overload| overload.result_for(&types))))
    }

    fn comparison(&self, call: &Call, left: &Type, right: &Type) -> Result<(), String> {
        if let [Node::Helper(helper @ Helper::Rollout, _), state] = &call.args[..]
            && let Some(state) = state.as_text()
        {
            self.word_of(helper, state)?;
        }
        // JSON has no quantities or times, so a field holds one only as text.
        let is_parsed = |found: &Type| {
            matches!(found, Type::Named("quantity" | "semver" | "url" | "ip" | "cidr" | "timestamp" | "duration"))
        };
        for (operand, [its_type, other]) in call.args.iter().zip([[left, right], [right, left]]) {
            if let (Node::Select(_), Type::Dyn, Type::Named(name)) = (operand, its_type, other)
                && is_parsed(other)
            {
                return Err(format!(
                    "{} compares a field with {other}, which are never equal; write `{name}({operand})`",
                    self.subject
                ));
            }
        }
        if left.may_equal(right) {
            return Ok(());
        }
        let fix = fix_for(call, &[left.clone(), right.clone()]).unwrap_or_else(|| "convert one of them".into());
        Err(format!("{} compares {left} with {right}, which are never equal; {fix}", self.subject))
    }

    fn compile_literal_pattern(&self, call: &mut Call) -> Result<(), String> {
        if let Some(pattern) = call.args.get_mut(1).filter(|_| Pattern::is_taken_by(&call.name))
            && let Some(text) = pattern.as_text()
        {
            let compiled = Pattern::literal(text);
            *pattern = Node::Literal(compiled.map_err(|error| format!("in {}, bad regex: {error}", self.subject))?);
        }
        Ok(())
    }

    fn fold_if_constant(&mut self, node: &mut Node) -> Result<(), String> {
        let is_constant = matches!(node, Node::Call(_) | Node::List(_) | Node::Map(_))
            && node.children().iter().all(|child| matches!(child, Node::Literal(_)));
        if !is_constant {
            return Ok(());
        }
        let value = evaluate(node, &[], &mut self.budget).and_then(|value| value.into_value(&mut self.budget));
        let value: Value = value.map_err(|fault| {
            let example = if let Node::Call(call) = node { example_for(&call.name) } else { None };
            let fix = example.map(|example| format!("; write it like {example}")).unwrap_or_default();
            format!("in {}, {}{fix}", self.subject, fault.into_reason())
        })?;
        *node = Node::Literal(value);
        Ok(())
    }
}

/// The likely cause of arguments whose types don't fit.
fn fix_for(call: &Call, types: &[Type]) -> Option<String> {
    let argument = |is_wanted: fn(&Type) -> bool| Some(&call.args[types.iter().position(is_wanted)?]);
    let is_operator = call.name.starts_with(['_', '@']);
    if let Some(optional) = argument(|found| matches!(found, Type::Optional(_))) {
        return Some(format!(r#"take its value first, as in `{optional}.orValue("")`"#));
    }
    if matches!(call.name.as_str(), ".orValue" | ".or" | ".hasValue") {
        return Some("put a `?` before the key that may be absent, as in labels.?team".into());
    }
    if argument(|found| matches!(found, Type::Named("quantity" | "semver"))).is_some() {
        return Some(r#"write it like quantity(x).isGreaterThan(quantity("1Gi")), or with `compareTo`"#.into());
    }
    let text = argument(|found| *found == Type::STRING).filter(|text| is_operator && text.as_path().is_some())?;
    let conversion =
        if types.iter().any(Type::is_number) { format!(", so write `int({text})`") } else { String::new() };
    Some(format!("labels and annotations are always text{conversion}"))
}

fn example_for(function: &str) -> Option<&'static str> {
    Some(match function {
        "duration" => r#"duration("1h30m") or duration("14d")"#,
        "timestamp" => r#"timestamp("2026-01-31T12:00:00Z")"#,
        "quantity" => r#"quantity("500m"), quantity("1G") or quantity("1Gi")"#,
        "semver" => r#"semver("1.2.3"), or semver("v1.2", true) to allow a `v` and missing parts"#,
        "url" => r#"url("https://example.org/path")"#,
        "ip" => r#"ip("10.0.0.1")"#,
        "cidr" => r#"cidr("10.0.0.0/8")"#,
        _ => return None,
    })
}
