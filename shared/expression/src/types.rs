//! What is known of a value before there is an object.

use std::fmt;

use cel::{Value, objects::OptionalValue};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Type {
    /// An unknown type, as most fields of an object have.
    Dyn,
    /// A type by its name in signatures, such as `int` or `quantity`.
    Named(&'static str),
    List(Box<Type>),
    /// A map, with the type of its values.
    Map(Box<Type>),
    Optional(Box<Type>),
}

/// In a signature, `T` is any type, and the result has what the arguments agree on.
const PARAMETER: &str = "T";
/// In a signature: `int`, `uint` or `double`.
const NUMBER: &str = "number";

impl Type {
    pub const BOOL: Self = Self::Named("bool");
    pub const STRING: Self = Self::Named("string");
    pub const NULL: Self = Self::Named("null");

    /// Parses a type as a signature spells it, such as `list<string>`.
    pub fn spelled(text: &'static str) -> Self {
        let (name, inner) = text.strip_suffix('>').and_then(|text| text.split_once('<')).unwrap_or((text, "dyn"));
        match name {
            "dyn" => Self::Dyn,
            "list" => Self::List(Self::spelled(inner).into()),
            "map" => Self::Map(Self::spelled(inner).into()),
            "optional" => Self::Optional(Self::spelled(inner).into()),
            _ => Self::Named(name),
        }
    }

    /// A value's type. The contents of a list, a map or an optional aren't examined, and count as `Dyn`.
    pub fn of(value: &Value) -> Self {
        Self::spelled(match value {
            Value::Bool(_) => "bool",
            Value::Int(_) => "int",
            Value::UInt(_) => "uint",
            Value::Float(_) => "double",
            Value::String(_) => "string",
            Value::Bytes(_) => "bytes",
            Value::Duration(_) => "duration",
            Value::Timestamp(_) => "timestamp",
            Value::Null => "null",
            Value::List(_) => "list",
            Value::Map(_) => "map",
            Value::Opaque(opaque) if opaque.downcast_ref::<OptionalValue>().is_some() => "optional",
            Value::Opaque(opaque) => crate::library::type_of(&**opaque),
            Value::Function(..) | Value::Struct(_) => "dyn",
        })
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Named("int" | "uint" | "double" | NUMBER))
    }

    /// Whether a value of the type `given` may be of this one.
    pub fn accepts(&self, given: &Self) -> bool {
        match (self, given) {
            (Self::Dyn | Self::Named(PARAMETER), _) | (_, Self::Dyn) => true,
            (Self::Named(NUMBER), _) => given.is_number(),
            (Self::List(ours), Self::List(theirs))
            | (Self::Map(ours), Self::Map(theirs))
            | (Self::Optional(ours), Self::Optional(theirs)) => ours.accepts(theirs),
            _ => self == given,
        }
    }

    /// Whether a value of this type can ever equal one of the other.
    pub fn may_equal(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Optional(ours), Self::Optional(theirs)) | (Self::List(ours), Self::List(theirs)) => {
                ours.may_equal(theirs)
            }
            // A field of the object is never an optional.
            (Self::Optional(_), _) | (_, Self::Optional(_)) => false,
            (Self::Dyn | &Self::NULL, _) | (_, Self::Dyn | &Self::NULL) | (Self::Map(_), Self::Map(_)) => true,
            _ => self == other || (self.is_number() && other.is_number()),
        }
    }

    /// The narrowest type that covers all of `types`.
    pub fn common(types: impl IntoIterator<Item = Self>) -> Self {
        types.into_iter().reduce(Self::or).unwrap_or(Self::Dyn)
    }

    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::List(one), Self::List(other)) => Self::List(one.or(*other).into()),
            (Self::Map(one), Self::Map(other)) => Self::Map(one.or(*other).into()),
            (Self::Optional(one), Self::Optional(other)) => Self::Optional(one.or(*other).into()),
            (one, other) if one == other => one,
            _ => Self::Dyn,
        }
    }

    /// What `T` stands for, if this is a parameter that holds it and `given` is its argument.
    pub fn parameter_in(&self, given: &Self) -> Option<Self> {
        match self {
            Self::Named(PARAMETER) => Some(given.clone()),
            Self::List(inner) | Self::Map(inner) | Self::Optional(inner) => inner.parameter_in(&given.inner()),
            _ => None,
        }
    }

    pub fn with_parameter(&self, parameter: &Self) -> Self {
        match self {
            Self::Named(PARAMETER) => parameter.clone(),
            Self::List(inner) => Self::List(inner.with_parameter(parameter).into()),
            Self::Optional(inner) => Self::Optional(inner.with_parameter(parameter).into()),
            _ => self.clone(),
        }
    }

    /// The type of a list's elements, a map's values or an optional's content.
    pub fn inner(&self) -> Self {
        match self {
            Self::List(inner) | Self::Map(inner) | Self::Optional(inner) => (**inner).clone(),
            _ => Self::Dyn,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dyn => f.write_str("a field"),
            Self::Named("string") => f.write_str("text"),
            Self::Named("bool") => f.write_str("true or false"),
            Self::Named("int") => f.write_str("a whole number"),
            Self::Named("ip") => f.write_str("an IP address"),
            Self::Named(name @ ("null" | "bytes")) => f.write_str(name),
            Self::Named(name) => write!(f, "a {name}"),
            Self::List(inner) if **inner == Self::Dyn => f.write_str("a list"),
            Self::List(inner) => write!(f, "a list whose elements are each {inner}"),
            Self::Map(_) => f.write_str("a map"),
            Self::Optional(_) => f.write_str("an optional"),
        }
    }
}

/// Lists types for an error message, as in "text and a whole number".
pub(crate) fn listed(types: &[Type]) -> String {
    if types.is_empty() {
        "nothing".into()
    } else {
        types.iter().map(Type::to_string).collect::<Vec<_>>().join(" and ")
    }
}
