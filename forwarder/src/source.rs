//! Where objects come from: each watch's requests to the API server, and reads by name.
//!
//! [`Watcher`] and [`Scope`] make the decisions, with no I/O. The other modules make the requests.

mod collection;
mod driver;
mod encoding;
mod events;
mod pace;
mod page_budget;
mod pages;
mod reread;
mod scope;
mod watch_error;
mod watcher;
pub(crate) mod wire;

pub(crate) use driver::spawn;
pub(crate) use encoding::Encodings;
pub(crate) use page_budget::PageBudget;
pub(crate) use reread::reread;
pub(crate) use scope::Scope;
use watch_error::WatchError;
pub(crate) use watcher::{Answer, Crd, Halt, Lookup, Phase, Request, Trust, Watcher};
