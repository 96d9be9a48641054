//! The tree of an expression. Unlike the parser's own, it has loops and `has` as people write them.

use std::fmt;

use cel::{Value, common::ast::operators};

use crate::{
    helpers::Helper,
    library::{self, Overload},
};

pub(crate) enum Node {
    Literal(Value),
    /// As in `type(x) == string`.
    TypeName(&'static str),
    Variable(String),
    Select(Box<Select>),
    Has(Box<Node>),
    List(Vec<Item>),
    Map(Vec<(Node, Item)>),
    Not(Box<Node>),
    /// `&&` or `||`.
    Logic {
        /// The value of one operand that decides the whole: true for `||`.
        decisive: bool,
        operands: Box<[Node; 2]>,
    },
    /// `test ? yes : no`
    Choice(Box<[Node; 3]>),
    Loop(Box<Loop>),
    Call(Call),
    /// A helper, and the objects that it is given.
    Helper(Helper, Vec<Node>),
}

/// `of.key` or `of[key]`.
pub(crate) struct Select {
    pub of: Node,
    pub key: Node,
    pub if_absent: IfAbsent,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfAbsent {
    Missing,
    /// For `.?key` and `[?key]`.
    EmptyOptional,
    /// For labels and annotations, which the API server leaves out when there are none.
    EmptyMap,
}

/// An element of a list, or a value of a map.
pub(crate) struct Item {
    pub value: Node,
    /// With a `?` before it, an optional adds its value or nothing.
    pub is_optional: bool,
}

/// Such as `range.exists(item, body)` or `range.transformList(key, item, filter, body)`.
pub(crate) struct Loop {
    pub kind: LoopKind,
    pub range: Node,
    /// The name for each index or key. Without it, a loop over a map has the keys as its items.
    pub key: Option<String>,
    pub item: String,
    pub filter: Option<Node>,
    pub body: Node,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LoopKind {
    All,
    Exists,
    ExistsOne,
    Filter,
    /// `map` and `transformList`.
    Map,
    SortBy,
    TransformMap,
    TransformMapEntry,
    /// `optMap` and `optFlatMap` take an optional, and not a list or a map.
    OptMap,
    OptFlatMap,
}

/// A function or an operator. A method has its target as its first argument.
pub(crate) struct Call {
    /// The name as the library spells it: `size`, `.size` for the method, `_+_` or `math.abs`.
    pub name: String,
    pub args: Vec<Node>,
    /// The overloads that the arguments may fit. The checker fills this in.
    pub overloads: Vec<&'static Overload>,
}

impl Node {
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Literal(Value::String(text)) => Some(text),
            _ => None,
        }
    }

    /// The variable's name and the literal keys after it, if the node is a plain path such as `object.spec.replicas`.
    pub fn as_path(&self) -> Option<Vec<&str>> {
        match self {
            Self::Variable(name) => Some(vec![name]),
            Self::Select(select) => {
                let mut path = select.of.as_path()?;
                path.push(select.key.as_text()?);
                Some(path)
            }
            _ => None,
        }
    }

    pub fn children(&self) -> Vec<&Node> {
        match self {
            Self::Literal(_) | Self::TypeName(_) | Self::Variable(_) => Vec::new(),
            Self::Select(select) => vec![&select.of, &select.key],
            Self::Has(operand) | Self::Not(operand) => vec![operand],
            Self::List(items) => items.iter().map(|item| &item.value).collect(),
            Self::Map(entries) => entries.iter().flat_map(|(key, item)| [key, &item.value]).collect(),
            Self::Logic { operands, .. } => operands.iter().collect(),
            Self::Choice(operands) => operands.iter().collect(),
            Self::Loop(each) => [&each.range, &each.body].into_iter().chain(&each.filter).collect(),
            Self::Call(Call { args, .. }) | Self::Helper(_, args) => args.iter().collect(),
        }
    }
}

impl Call {
    pub fn compares_with_null(&self) -> bool {
        let is_comparison = matches!(self.name.as_str(), operators::EQUALS | operators::NOT_EQUALS);
        is_comparison && self.args.iter().any(|arg| matches!(arg, Node::Literal(Value::Null)))
    }
}

/// Whether a key may follow a dot.
pub(crate) fn is_identifier(key: &str) -> bool {
    let is_word = |character: char| character.is_ascii_alphanumeric() || character == '_';
    key.chars().all(is_word) && key.starts_with(|first: char| !first.is_ascii_digit())
}

/// Prints enough of a node for an error message to identify it: paths and calls in full, and the rest as `…`.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Literal(Value::String(text)) => write!(f, "{text:?}"),
            Self::Literal(Value::Int(number)) => write!(f, "{number}"),
            Self::Literal(Value::Float(number)) => write!(f, "{number:?}"),
            Self::Variable(name) => f.write_str(name),
            Self::Select(select) => {
                let Select { of, key, if_absent } = &**select;
                let mark = if *if_absent == IfAbsent::EmptyOptional { "?" } else { "" };
                match key.as_text().filter(|key| is_identifier(key)) {
                    Some(key) => write!(f, "{of}.{mark}{key}"),
                    None => write!(f, "{of}[{mark}{key}]"),
                }
            }
            Self::Call(call) => call.fmt(f),
            Self::Helper(helper, _) => f.write_str(helper.name()),
            _ => f.write_str("…"),
        }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = library::plain_name(&self.name);
        let list = |args: &[Node]| args.iter().map(Node::to_string).collect::<Vec<_>>().join(", ");
        match &self.args[..] {
            [target, rest @ ..] if self.name.starts_with('.') => write!(f, "{target}.{name}({})", list(rest)),
            [left, right] if self.name.starts_with(['_', '@']) => write!(f, "{left} {name} {right}"),
            args => write!(f, "{name}({})", list(args)),
        }
    }
}
