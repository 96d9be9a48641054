//! Turns chosen fields of Kubernetes' protobuf into the JSON that its API server would have sent.
//!
//! The server encodes a live event once for each encoding, and its own controllers already ask for protobuf. So one
//! more watcher of protobuf costs it almost nothing, and a field that nobody has chosen is skipped by its length.
//!
//! | Module | Its job |
//! | --- | --- |
//! | `table` | The number, name and type of each field, by release |
//! | `selection` | Compiles field paths to the part of the table that they reach |
//! | `wire` | Cuts a message into its fields |
//! | `json` | Writes a message's chosen fields |
//! | `envelope` | Watch events, lists and statuses |
//!
//! The JSON may hold more than the paths select, and never less. Whatever can't be made exactly is an [`Error`], on
//! which the caller should ask for JSON instead.

mod envelope;
mod json;
mod selection;
mod table;
#[cfg(test)]
mod tests;
mod wire;

pub use envelope::{Reader, status_as_json};
pub use table::{has_kind, releases};

pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
/// The most JSON that one event or one page may become. A few bytes can stand for many `null`s.
const MAX_JSON_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the table has no such kind for this release of Kubernetes")]
    UnknownKind,
    #[error("`{0}` is in JSON and not in protobuf")]
    OnlyInJson(&'static str),
    #[error("{message} has a field {number} that the table lacks")]
    UnknownField { message: &'static str, number: u64 },
    #[error("its JSON would be past the limit of {} MiB", MAX_JSON_BYTES >> 20)]
    TooLong,
    #[error("it is malformed: {0}")]
    Malformed(&'static str),
}
