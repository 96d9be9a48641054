//! Walks an expression's tree.
//!
//! The `cel` crate parses, and runs CEL's standard functions. The walk is ours, since the crate's own copies each value
//! that it passes, can't be stopped, visits maps in no fixed order, and lets a missing field hide a true failure.

use std::{borrow::Cow, collections::HashMap, sync::Arc};

use cel::{Value, common::ast::operators, objects::Key};

use crate::{
    Fault, Variables,
    budget::{self, Budget},
    helpers::Helper,
    library,
    operand::{self, Entries, Operand},
    syntax::{Call, IfAbsent, Item, Loop, LoopKind, Node, Select},
};

type Evaluated<'a> = Result<Operand<'a>, Fault>;

pub(crate) fn evaluate<'a>(tree: &'a Node, variables: &Variables<'a>, budget: &mut Budget) -> Evaluated<'a> {
    let variables = variables.iter().map(|&(name, json)| (name, json.into())).collect();
    Evaluator { variables, budget }.node(tree)
}

struct Evaluator<'a, 'b> {
    /// The variables in scope, with those of the innermost loop last.
    variables: Vec<(&'a str, Operand<'a>)>,
    budget: &'b mut Budget,
}

/// The answer so far of `||` and `exists`, or of `&&` and `all`. One decisive operand outweighs any fault in another.
struct Tests {
    decisive: bool,
    fault: Option<Fault>,
}

impl Tests {
    /// Records one operand's result, and returns whether that decides the answer.
    fn add(&mut self, test: Result<bool, Fault>) -> Result<bool, Fault> {
        match test {
            Ok(answer) => return Ok(answer == self.decisive),
            Err(Fault::OverLimit) => return Err(Fault::OverLimit),
            // A missing field means false, so it must not take the place of a failure.
            Err(_) if matches!(self.fault, Some(Fault::Failed(_))) => {}
            Err(fault) => self.fault = Some(fault),
        }
        Ok(false)
    }

    fn undecided<'a>(self) -> Evaluated<'a> {
        self.fault.map_or(Ok((!self.decisive).into()), Err)
    }
}

impl<'a> Evaluator<'a, '_> {
    fn node(&mut self, node: &'a Node) -> Evaluated<'a> {
        self.budget.spend(1)?;
        match node {
            Node::Literal(value) => Ok(value.clone().into()),
            // The `cel` crate gives a type as its name.
            Node::TypeName(name) => Ok(Operand::Made((*name).into())),
            Node::Variable(name) => {
                let found = self.variables.iter().rfind(|(variable, _)| variable == name);
                found.map(|(_, value)| value.clone()).ok_or_else(|| Fault::Missing(format!("there is no `{name}`")))
            }
            Node::Select(select) => self.select(select),
            Node::Has(field) => match self.node(field) {
                Ok(Operand::Optional(None)) | Err(Fault::Missing(_)) => Ok(false.into()),
                found => found.map(|_| true.into()),
            },
            Node::List(items) => self.list(items),
            Node::Map(entries) => self.map(entries),
            Node::Not(operand) => Ok((!self.test(operand)?).into()),
            Node::Logic { decisive, operands } => {
                let mut tests = Tests { decisive: *decisive, fault: None };
                for operand in operands.iter() {
                    if tests.add(self.test(operand))? {
                        return Ok((*decisive).into());
                    }
                }
                tests.undecided()
            }
            Node::Choice(operands) => {
                let [test, yes, no] = &**operands;
                if self.test(test)? { self.node(yes) } else { self.node(no) }
            }
            Node::Loop(each) => self.each(each),
            Node::Call(call) => self.call(call),
            Node::Helper(helper, objects) => self.helper(helper, objects),
        }
    }

    fn test(&mut self, node: &'a Node) -> Result<bool, Fault> {
        self.node(node)?.into_bool()
    }

    fn value(&mut self, node: &'a Node) -> Result<Value, Fault> {
        self.node(node)?.into_value(self.budget)
    }

    fn select(&mut self, Select { of, key, if_absent }: &'a Select) -> Evaluated<'a> {
        // One `?` makes the rest of a path optional.
        let (container, if_absent) = match self.node(of)? {
            Operand::Optional(None) => return Ok(Operand::Optional(None)),
            Operand::Optional(Some(container)) => (*container, IfAbsent::EmptyOptional),
            container => (container, *if_absent),
        };
        let wanted = self.node(key)?;
        match (container.get(&wanted, self.budget)?, if_absent) {
            (found, IfAbsent::EmptyOptional) => Ok(Operand::optional(found)),
            (None | Some(Operand::Made(Value::Null)), IfAbsent::EmptyMap) => {
                self.budget.spend(budget::SCALAR)?;
                Ok(Operand::Made(HashMap::<Key, Value>::new().into()))
            }
            (Some(found), _) => Ok(found),
            (None, IfAbsent::Missing) => {
                // A key that isn't a literal came from the object and may be secret, so it isn't quoted.
                let reason =
                    key.as_text().map_or("a key or an element is missing".into(), |key| format!("there is no `{key}`"));
                self.budget.spend(budget::of_text(reason.len()))?;
                Err(Fault::Missing(reason))
            }
        }
    }

    // ---- Lists and maps ----

    fn item(&mut self, Item { value, is_optional }: &'a Item) -> Result<Option<Value>, Fault> {
        let found = match self.node(value)? {
            Operand::Optional(inner) if *is_optional => inner.map(|inner| *inner),
            other => Some(other),
        };
        found.map(|found| found.into_value(self.budget)).transpose()
    }

    fn list(&mut self, items: &'a [Item]) -> Evaluated<'a> {
        self.budget.spend(budget::SCALAR)?;
        let values = items.iter().filter_map(|item| self.item(item).transpose());
        Ok(list_of(values.collect::<Result<_, _>>()?))
    }

    fn map(&mut self, entries: &'a [(Node, Item)]) -> Evaluated<'a> {
        self.budget.spend(budget::MAP)?;
        let mut map = HashMap::new();
        for (key, item) in entries {
            let key = self.node(key)?;
            if let Some(value) = self.item(item)? {
                self.insert(&mut map, key, value)?;
            }
        }
        Ok(Operand::Made(map.into()))
    }

    fn insert(&mut self, map: &mut HashMap<Key, Value>, key: Operand, value: Value) -> Result<(), Fault> {
        let (key, _) = key.into_argument(self.budget)?;
        let key = key.try_into().map_err(|_| Fault::Failed("a map's key must be text or a whole number".into()))?;
        match map.insert(key, value) {
            Some(_) => Err(Fault::Failed("a map is given the same key twice".into())),
            None => Ok(()),
        }
    }

    // ---- Loops ----

    fn each(&mut self, each: &'a Loop) -> Evaluated<'a> {
        let range = self.node(&each.range)?;
        let outer = self.variables.len();
        let result = match (each.kind, range) {
            (LoopKind::OptMap | LoopKind::OptFlatMap, Operand::Optional(inner)) => self.over_optional(each, inner),
            (LoopKind::OptMap | LoopKind::OptFlatMap, range) => Err(cannot_loop_over(&range)),
            (_, range) => {
                let entries = range.entries(self.budget)?.ok_or_else(|| cannot_loop_over(&range))?;
                if range.is_map() && each.key.is_none() {
                    self.over_entries(each, Box::new(entries.map(|(key, _)| (key.clone(), key))))
                } else {
                    self.over_entries(each, entries)
                }
            }
        };
        self.variables.truncate(outer);
        result
    }

    fn over_optional(&mut self, each: &'a Loop, inner: Option<Box<Operand<'a>>>) -> Evaluated<'a> {
        let Some(inner) = inner else { return Ok(Operand::Optional(None)) };
        self.variables.push((&each.item, *inner));
        let result = self.node(&each.body)?;
        Ok(if each.kind == LoopKind::OptMap { Operand::optional(Some(result)) } else { result })
    }

    fn over_entries(&mut self, each: &'a Loop, entries: Entries<'a>) -> Evaluated<'a> {
        let outer = self.variables.len();
        let mut tests = Tests { decisive: each.kind == LoopKind::Exists, fault: None };
        let (mut matches, mut list, mut sort_keys, mut map) = (0, Vec::new(), Vec::new(), HashMap::new());
        for (key, item) in entries {
            self.budget.spend(2 + key.as_text().map_or(0, |key| budget::of_text(key.len()) / 2))?;
            self.variables.truncate(outer);
            self.variables.extend(each.key.as_deref().map(|name| (name, key.clone())));
            self.variables.push((&each.item, item.clone()));
            if let Some(filter) = &each.filter
                && !self.test(filter)?
            {
                continue;
            }
            match each.kind {
                LoopKind::All | LoopKind::Exists if tests.add(self.test(&each.body))? => {
                    return Ok(tests.decisive.into());
                }
                LoopKind::ExistsOne => matches += usize::from(self.test(&each.body)?),
                LoopKind::Filter if self.test(&each.body)? => list.push(item.into_value(self.budget)?),
                LoopKind::Map => list.push(self.value(&each.body)?),
                LoopKind::SortBy => {
                    sort_keys.push(self.node(&each.body)?.into_argument(self.budget)?.0);
                    list.push(item.into_value(self.budget)?);
                }
                LoopKind::TransformMap => {
                    let value = self.value(&each.body)?;
                    self.insert(&mut map, key, value)?;
                }
                LoopKind::TransformMapEntry => self.insert_all(&mut map, &each.body)?,
                _ => {}
            }
        }
        match each.kind {
            LoopKind::All | LoopKind::Exists => tests.undecided(),
            LoopKind::ExistsOne => Ok((matches == 1).into()),
            LoopKind::SortBy => library::sorted_by(list, &sort_keys, self.budget).map(list_of),
            LoopKind::TransformMap | LoopKind::TransformMapEntry => {
                self.budget.spend(budget::MAP).map(|()| Operand::Made(map.into()))
            }
            _ => self.budget.spend(budget::SCALAR).map(|()| list_of(list)),
        }
    }

    fn insert_all(&mut self, map: &mut HashMap<Key, Value>, body: &'a Node) -> Result<(), Fault> {
        let more = self.node(body)?;
        let entries = more.entries(self.budget)?.filter(|_| more.is_map());
        for (key, value) in
            entries.ok_or_else(|| Fault::Failed("`transformMapEntry` needs a map from each step".into()))?
        {
            let value = value.into_value(self.budget)?;
            self.insert(map, key, value)?;
        }
        Ok(())
    }

    // ---- Calls ----

    /// Runs the functions that need no copy of their arguments, and hands the rest to the library.
    fn call(&mut self, call: &'a Call) -> Evaluated<'a> {
        let mut args = Vec::with_capacity(call.args.len());
        for arg in &call.args {
            // A default is evaluated only if it is needed.
            match (call.name.as_str(), &mut args[..]) {
                (".orValue", [Operand::Optional(Some(inner))]) => return Ok((**inner).clone()),
                (".or", [found @ Operand::Optional(Some(_))]) => return Ok(found.clone()),
                (".orValue" | ".or", [Operand::Optional(None)]) => return self.node(arg),
                // People write `field == null` to ask whether it is absent, and the API server leaves out most nulls.
                _ if call.compares_with_null() => match self.node(arg) {
                    Err(Fault::Missing(_)) => args.push(Operand::Made(Value::Null)),
                    found => args.push(found?),
                },
                _ => args.push(self.node(arg)?),
            }
        }
        match (call.name.as_str(), &args[..]) {
            (operators::EQUALS, [left, right]) => Ok(left.equals(right, self.budget)?.into()),
            (operators::NOT_EQUALS, [left, right]) => Ok((!left.equals(right, self.budget)?).into()),
            (operators::IN, [key, map]) if map.is_map() => Ok(map.get(key, self.budget)?.is_some().into()),
            (operators::IN, [member, list]) if list.len().is_some() => self.is_in_list(member, list),
            ("size" | ".size", [container]) if let Some(size) = container.len() => Ok(library::int(size).into()),
            (".hasValue", [Operand::Optional(inner)]) => Ok(inner.is_some().into()),
            (".value", [Operand::Optional(inner)]) => {
                inner.as_deref().cloned().ok_or_else(|| Fault::Missing("an optional has no value".into()))
            }
            ("dyn", [same]) => Ok(same.clone()),
            _ => library::call(call, args, self.budget).map(Operand::from),
        }
    }

    fn helper(&mut self, helper: &Helper, args: &'a [Node]) -> Evaluated<'a> {
        let mut objects = Vec::new();
        for arg in args {
            let object = match self.node(arg)? {
                Operand::Stored(object) => Cow::Borrowed(object),
                made => Cow::Owned(made.into_json(self.budget)?),
            };
            self.budget.spend(budget::of_json(&object))?;
            objects.push(object);
        }
        let objects: Vec<_> = objects.iter().map(AsRef::as_ref).collect();
        Ok(Operand::Made(operand::copy_of(&helper.apply(&objects)?)))
    }

    fn is_in_list(&mut self, member: &Operand<'a>, list: &Operand<'a>) -> Evaluated<'a> {
        for (_, element) in list.entries(self.budget)?.into_iter().flatten() {
            self.budget.spend(1)?;
            if member.equals(&element, self.budget)? {
                return Ok(true.into());
            }
        }
        Ok(false.into())
    }
}

fn list_of<'a>(values: Vec<Value>) -> Operand<'a> {
    Operand::Made(Value::List(Arc::new(values)))
}

fn cannot_loop_over(range: &Operand) -> Fault {
    match range {
        // The API server writes some empty lists as null.
        Operand::Made(Value::Null) => Fault::Missing("a list is null".into()),
        _ => Fault::Failed(format!("it can't loop over {}", range.get_type())),
    }
}
