//! Compiles field paths to the part of the table that they reach.

use watchpost_event::Step;

use crate::{
    Error,
    table::{self, Row, Shape},
};

/// What is left of each path that leads to a value. An empty one selects the whole value.
type Paths = Vec<Vec<Step>>;

/// The chosen fields of one message.
#[derive(Debug)]
pub(crate) struct Message {
    pub name: &'static str,
    /// In order of their numbers.
    pub fields: Vec<Field>,
    /// Every number that the table has for the message, if a field that it lacks might be a chosen one.
    pub known_numbers: Option<Vec<u64>>,
}

#[derive(Debug)]
pub(crate) struct Field {
    pub number: u64,
    /// `None` for a field that is inline.
    pub name: Option<&'static str>,
    pub omits_empty: bool,
    pub shape: Shape,
    pub kind: Kind,
    /// For a map: the chosen keys, unless all are.
    pub keys: Option<Vec<Step>>,
}

#[derive(Debug)]
pub(crate) enum Kind {
    Bool,
    Int,
    Text,
    Bytes,
    /// A list of texts, wrapped in a message so that a map can hold it.
    Texts,
    Time,
    MicroTime,
    Quantity,
    IntOrText,
    /// JSON, which protobuf carries as bytes.
    Raw,
    Message(Message),
}

impl Message {
    pub fn compile(name: &str, minor: u32, paths: &Paths) -> Result<Self, Error> {
        let (name, rows) = table::message(name, minor).ok_or(Error::UnknownKind)?;
        let is_whole = paths.iter().any(|path| !matches!(path.first(), Some(Step::Key(_))));
        let mut fields = Vec::new();
        for row in &rows {
            let below = match row.name {
                _ if is_whole => vec![Vec::new()],
                Some(name) => paths.iter().filter_map(|path| after_key(path, name)).collect(),
                None => paths.iter().filter(|path| has_field_for(row.kind, minor, path)).cloned().collect(),
            };
            if !below.is_empty() {
                fields.push(Field::compile(row, minor, &below)?);
            }
        }
        // A path that the table lacks finds nothing in JSON either, unless the server has a field that the table lacks.
        let lacks_a_path = paths.iter().any(|path| !has_field_for(name, minor, path));
        let known_numbers = (is_whole || lacks_a_path).then(|| rows.iter().map(|row| row.number).collect());
        Ok(Self { name, fields, known_numbers })
    }
}

impl Field {
    fn compile(row: &Row, minor: u32, paths: &Paths) -> Result<Self, Error> {
        let Row { number, name, omits_empty, shape, kind } = *row;
        let kind = match kind {
            "bool" => Kind::Bool,
            "int" => Kind::Int,
            "text" => Kind::Text,
            "bytes" => Kind::Bytes,
            "texts" => Kind::Texts,
            "time" => Kind::Time,
            "microtime" => Kind::MicroTime,
            "quantity" => Kind::Quantity,
            "int-or-text" => Kind::IntOrText,
            "raw" => Kind::Raw,
            "json-only" => return Err(Error::OnlyInJson(name.unwrap_or_default())),
            message => Kind::Message(match shape {
                Shape::Single | Shape::Pointer => Message::compile(message, minor, paths)?,
                Shape::List => {
                    Message::compile(message, minor, &paths.iter().flat_map(|it| in_elements(it)).collect())?
                }
                Shape::Map => Message::compile(message, minor, &vec![Vec::new()])?,
            }),
        };
        let key =
            |path: &Vec<Step>| path.first().filter(|step| matches!(step, Step::Key(_) | Step::Family(_))).cloned();
        let keys = if shape == Shape::Map { paths.iter().map(key).collect() } else { None };
        Ok(Self { number, name, omits_empty, shape, kind, keys })
    }

    /// Whether a map's entry is chosen.
    pub fn wants_key(&self, key: &[u8]) -> bool {
        let is_for_key = |step: &Step| match step {
            Step::Key(name) => name.as_bytes() == key,
            Step::Family(prefix) => key.starts_with(prefix.as_bytes()),
            _ => true,
        };
        self.keys.as_ref().is_none_or(|keys| keys.iter().any(is_for_key))
    }
}

fn after_key(path: &[Step], name: &str) -> Option<Vec<Step>> {
    matches!(path.first(), Some(Step::Key(key)) if key == name).then(|| path[1..].to_vec())
}

/// Whether a path begins with a field of this message, or of one that is inline in it.
fn has_field_for(message: &str, minor: u32, path: &[Step]) -> bool {
    let Some((_, rows)) = table::message(message, minor) else { return false };
    rows.iter().any(|row| match row.name {
        Some(name) => after_key(path, name).is_some(),
        None => has_field_for(row.kind, minor, path),
    })
}

/// What a path into a list needs of each element. The projection chooses among the elements afterwards.
fn in_elements(path: &[Step]) -> Paths {
    match path {
        [Step::Each | Step::Index(_), rest @ ..] => vec![rest.to_vec()],
        [Step::Where { key, .. }, rest @ ..] => vec![rest.to_vec(), vec![Step::Key(key.clone())]],
        _ => vec![Vec::new()],
    }
}
