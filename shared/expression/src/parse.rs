//! From text to our tree, by way of the `cel` crate's parser.

use cel::{
    Env, IdedExpr, Value,
    common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators},
};
use watchpost_config::did_you_mean;

use crate::{
    OBJECT, Scope,
    helpers::{self, Helper},
    library,
    syntax::{Call, IfAbsent, Item, Loop, LoopKind, Node, Select},
};

const MAX_BYTES: usize = 8 << 10;
/// The parser recurses, and a level can cost it 100 KiB of stack.
const MAX_DEPTH: u16 = 32;

const TYPE_NAMES: [&str; 13] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional_type",
    "string",
    "type",
    "uint",
    "google.protobuf.Duration",
    "google.protobuf.Timestamp",
];

/// Each loop's name, its kind, and how many variables it names. A filter may come between those and its body.
const LOOPS: [(&str, LoopKind, usize); 16] = [
    ("all", LoopKind::All, 1),
    ("all", LoopKind::All, 2),
    ("exists", LoopKind::Exists, 1),
    ("exists", LoopKind::Exists, 2),
    ("exists_one", LoopKind::ExistsOne, 1),
    ("exists_one", LoopKind::ExistsOne, 2),
    ("existsOne", LoopKind::ExistsOne, 1),
    ("existsOne", LoopKind::ExistsOne, 2),
    ("filter", LoopKind::Filter, 1),
    ("map", LoopKind::Map, 1),
    ("sortBy", LoopKind::SortBy, 1),
    ("transformList", LoopKind::Map, 2),
    ("transformMap", LoopKind::TransformMap, 2),
    ("transformMapEntry", LoopKind::TransformMapEntry, 2),
    ("optMap", LoopKind::OptMap, 1),
    ("optFlatMap", LoopKind::OptFlatMap, 1),
];

pub(crate) fn parse(source: &str, scope: Scope) -> Result<Node, String> {
    let subject = scope.subject;
    if source.len() > MAX_BYTES {
        return Err(format!("{subject} is longer than the limit of {} KiB", MAX_BYTES >> 10));
    }
    // This environment has no macros, so loops and `has` come as plain calls.
    let parsed = Env::default().parser().max_recursion_depth(MAX_DEPTH).parse(source).map_err(|failure| {
        if failure.errors.iter().any(|error| error.msg.contains("Recursion limit")) {
            return format!("{subject} nests deeper than the limit of {MAX_DEPTH} levels");
        }
        format!("bad CEL: {}", failure.errors.first().map_or("it doesn't parse", |error| &error.msg))
    })?;
    Converter { scope, loop_variables: Vec::new() }.node(&parsed)
}

struct Converter<'a> {
    scope: Scope,
    loop_variables: Vec<&'a str>,
}

impl<'a> Converter<'a> {
    fn node(&mut self, parsed: &'a IdedExpr) -> Result<Node, String> {
        if let Some(name) =
            self.unbound_name(parsed).and_then(|name| TYPE_NAMES.into_iter().find(|known| *known == name))
        {
            return Ok(Node::TypeName(name));
        }
        match &parsed.expr {
            Expr::Literal(literal) => Ok(Node::Literal(value_of(literal))),
            Expr::Ident(name) if self.variables().any(|known| known == name) => Ok(Node::Variable(name.clone())),
            Expr::Ident(name) => match self.helper_variables().find(|(known, _)| known == name) {
                Some((_, helper)) => Ok(Node::Helper(helper, vec![Node::Variable(OBJECT.into())])),
                None => Err(self.unknown_variable(name)),
            },
            Expr::Select(select) => {
                let key = Node::Literal(select.field.as_str().into());
                Ok(selection(self.node(&select.operand)?, key, IfAbsent::Missing))
            }
            Expr::List(list) => {
                let elements = list.elements.iter().enumerate();
                let items = elements.map(|(place, value)| self.item(value, list.optional_indices.contains(&place)));
                Ok(Node::List(items.collect::<Result<_, _>>()?))
            }
            Expr::Map(map) => {
                let mut entries = Vec::new();
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        entries.push((self.node(&entry.key)?, self.item(&entry.value, entry.optional)?));
                    }
                }
                Ok(Node::Map(entries))
            }
            Expr::Call(call) => self.call(call),
            Expr::Struct(_) | Expr::Comprehension(_) | Expr::Unspecified => {
                Err(format!("{} can't build an object of a named type", self.scope.subject))
            }
        }
    }

    fn item(&mut self, value: &'a IdedExpr, is_optional: bool) -> Result<Item, String> {
        Ok(Item { value: self.node(value)?, is_optional })
    }

    fn call(&mut self, call: &'a CallExpr) -> Result<Node, String> {
        let name = call.func_name.as_str();
        let Some(target) = call.target.as_deref() else { return self.global_call(name, &call.args) };
        // In `math.abs(x)`, `math` is a namespace and not a value.
        if let Some(namespace) = self.unbound_name(target).filter(|name| library::is_namespace(name)) {
            return self.function(format!("{namespace}.{name}"), &call.args);
        }
        if self.unbound_name(target).is_some_and(|name| name == "cel") {
            return Err(self.unknown_variable("cel"));
        }
        match loop_named(name, call.args.len()) {
            Some((kind, variables)) => self.each(name, kind, target, call.args.split_at(variables)),
            None if LOOPS.iter().any(|(known, ..)| *known == name) => Err(self.misused_loop(name)),
            None => self.function(format!(".{name}"), [target].into_iter().chain(&call.args)),
        }
    }

    fn global_call(&mut self, name: &str, args: &'a [IdedExpr]) -> Result<Node, String> {
        Ok(match (name, args) {
            (operators::INDEX, [of, key]) => selection(self.node(of)?, self.node(key)?, IfAbsent::Missing),
            (operators::OPT_INDEX | operators::OPT_SELECT, [of, key]) => {
                selection(self.node(of)?, self.node(key)?, IfAbsent::EmptyOptional)
            }
            (operators::LOGICAL_NOT, [operand]) => Node::Not(self.node(operand)?.into()),
            (operators::LOGICAL_AND | operators::LOGICAL_OR, [left, right]) => {
                let operands = [self.node(left)?, self.node(right)?].into();
                Node::Logic { decisive: name == operators::LOGICAL_OR, operands }
            }
            (operators::CONDITIONAL, [test, yes, no]) => {
                Node::Choice([self.node(test)?, self.node(yes)?, self.node(no)?].into())
            }
            (operators::HAS, [field]) => self.has(field)?,
            _ if let Some((_, example)) = helpers::FUNCTIONS.iter().find(|(known, _)| *known == name) => {
                self.helper(name, args, example)?
            }
            _ => self.function(name.into(), args)?,
        })
    }

    fn helper(&mut self, name: &str, args: &'a [IdedExpr], example: &str) -> Result<Node, String> {
        let mut args: Vec<_> = args.iter().map(|arg| self.node(arg)).collect::<Result<_, _>>()?;
        let helper = match (name, &args[..]) {
            ("condition", [_, kind]) if let Some(kind) = kind.as_text() => Helper::Condition(kind.into()),
            ("imageChanges", [_, _]) => Helper::ImageChanges,
            ("rollout", [_]) => Helper::Rollout,
            _ => return Err(format!("in {}, write `{name}` like {example}", self.scope.subject)),
        };
        if matches!(helper, Helper::Condition(_)) {
            args.pop();
        }
        Ok(Node::Helper(helper, args))
    }

    fn has(&mut self, field: &'a IdedExpr) -> Result<Node, String> {
        let subject = self.scope.subject;
        match (self.node(field)?, &field.expr) {
            (Node::Select(select), Expr::Select(_)) => {
                Ok(Node::Has(Node::Select(Select { if_absent: IfAbsent::Missing, ..*select }.into()).into()))
            }
            (Node::Select(select), _) => {
                let Select { of, key, .. } = *select;
                Err(format!("in {subject}, `has` takes a field after a dot; write `{key} in {of}`"))
            }
            _ => Err(format!("in {subject}, `has` takes a field after a dot, as in has({OBJECT}.spec.replicas)")),
        }
    }

    fn function(&mut self, name: String, args: impl IntoIterator<Item = &'a IdedExpr>) -> Result<Node, String> {
        if library::overloads(&name).next().is_none() {
            return Err(self.unknown_function(&name));
        }
        let mut args: Vec<_> = args.into_iter().map(|arg| self.node(arg)).collect::<Result<_, _>>()?;
        // These functions take a list or several numbers, so wrap several numbers in a list.
        if matches!(name.as_str(), "math.greatest" | "math.least") && args.len() > 1 {
            args = vec![Node::List(args.into_iter().map(|value| Item { value, is_optional: false }).collect())];
        }
        Ok(Node::Call(Call { name, args, overloads: Vec::new() }))
    }

    fn each(
        &mut self,
        name: &str,
        kind: LoopKind,
        range: &'a IdedExpr,
        (variables, rest): (&'a [IdedExpr], &'a [IdedExpr]),
    ) -> Result<Node, String> {
        let range = self.node(range)?;
        let names: Option<Vec<_>> = variables.iter().map(name_of).collect();
        let (key, item) = match names.as_deref() {
            Some(&[item]) => (None, item),
            Some(&[key, item]) if key != item => (Some(key), item),
            _ => return Err(self.misused_loop(name)),
        };
        let outer = self.loop_variables.len();
        self.loop_variables.extend(key.into_iter().chain([item]));
        let mut rest: Vec<_> = rest.iter().map(|part| self.node(part)).collect::<Result<_, _>>()?;
        self.loop_variables.truncate(outer);

        let body = rest.pop().ok_or_else(|| self.misused_loop(name))?;
        let each = Loop { kind, range, key: key.map(Into::into), item: item.into(), filter: rest.pop(), body };
        Ok(Node::Loop(each.into()))
    }

    fn variables(&self) -> impl Iterator<Item = &str> {
        self.loop_variables.iter().chain(self.scope.variables).copied()
    }

    fn helper_variables(&self) -> impl Iterator<Item = (&'static str, Helper)> + use<> {
        let has_object = self.scope.variables.contains(&OBJECT);
        helpers::VARIABLES.into_iter().filter(move |_| has_object)
    }

    /// A dotted name that doesn't begin with a variable, such as `math` or `google.protobuf.Duration`.
    fn unbound_name(&self, parsed: &IdedExpr) -> Option<String> {
        match &parsed.expr {
            Expr::Ident(name) => self.variables().all(|known| known != name).then(|| name.clone()),
            Expr::Select(select) => Some(format!("{}.{}", self.unbound_name(&select.operand)?, select.field)),
            _ => None,
        }
    }

    fn misused_loop(&self, name: &str) -> String {
        let subject = self.scope.subject;
        format!("in {subject}, `{name}` takes a name for each element and then an expression, as in list.all(x, x > 1)")
    }

    fn unknown_variable(&self, name: &str) -> String {
        let fix = match name {
            "oldObject" | "oldSelf" | "old" if self.scope.variables.contains(&"previous") => {
                "did you mean `previous`?".into()
            }
            "oldObject" | "oldSelf" | "previous" => format!("it sees only the present state; did you mean `{OBJECT}`?"),
            "self" => format!("did you mean `{OBJECT}`?"),
            "metadata" | "spec" | "status" | "data" => format!("did you mean `{OBJECT}.{name}`?"),
            "namespaceObject" | "workloadObject" | "involvedObject" | "logs" | "group" => {
                "a hook's templates have that, and its `if` has all but `logs`".into()
            }
            "request" | "params" | "variables" | "authorizer" => {
                format!("that belongs to admission policies, so write the test with `{OBJECT}` alone")
            }
            "cel" => "there is no `cel.bind`, so repeat the expression".into(),
            "format" => "Kubernetes' named formats are absent, so use `matches`".into(),
            _ => did_you_mean(name, self.variables().chain(helpers::VARIABLES.map(|(name, _)| name))).unwrap_or_else(
                || r#"text needs quotes, and so does a key with `-`, `/` or `.`, as in labels["a-b"]"#.into(),
            ),
        };
        format!("{} has no variable `{name}`; {fix}", self.scope.subject)
    }

    fn unknown_function(&self, name: &str) -> String {
        let name = library::plain_name(name);
        let ours = LOOPS.map(|(name, ..)| name).into_iter().chain(helpers::FUNCTIONS.map(|(name, _)| name));
        let known = || library::names().chain(ours.clone()).chain([operators::HAS]);
        let fix = if name == "now" {
            "it is evaluated only when an object changes, so it can't depend on the time; see the key `at`".into()
        } else if known().any(|known| known == name) {
            "it exists, but is not called in this way, as in size(x), x.startsWith(y) or x.exists(e, test)".into()
        } else {
            did_you_mean(name, known()).unwrap_or_else(|| "the manual lists those that it has".into())
        };
        format!("{} has no function `{name}`; {fix}", self.scope.subject)
    }
}

/// The kind of loop that takes this many arguments, and how many of those are variables.
fn loop_named(name: &str, args: usize) -> Option<(LoopKind, usize)> {
    let takes_a_filter = |kind| matches!(kind, LoopKind::Map | LoopKind::TransformMap | LoopKind::TransformMapEntry);
    let fits = |kind, variables| args == variables + 1 || (args == variables + 2 && takes_a_filter(kind));
    let (_, kind, variables) = LOOPS.into_iter().find(|&(known, kind, count)| known == name && fits(kind, count))?;
    Some((kind, variables))
}

fn selection(of: Node, key: Node, if_absent: IfAbsent) -> Node {
    let is_in_metadata = matches!(&of, Node::Select(parent) if parent.key.as_text() == Some("metadata"));
    let is_labels = is_in_metadata && matches!(key.as_text(), Some("labels" | "annotations"));
    let if_absent = if is_labels && if_absent == IfAbsent::Missing { IfAbsent::EmptyMap } else { if_absent };
    Node::Select(Select { of, key, if_absent }.into())
}

fn name_of(parsed: &IdedExpr) -> Option<&str> {
    match &parsed.expr {
        Expr::Ident(name) => Some(name),
        _ => None,
    }
}

fn value_of(literal: &LiteralValue) -> Value {
    Value::try_from(literal.to_val().as_ref()).expect("every literal is a value")
}
