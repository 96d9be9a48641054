//! What the forwarder keeps across restarts.
//!
//! | Part | Its job |
//! | --- | --- |
//! | `format`, `format_1`, `record` | The bytes, and the lines in them |
//! | `saved`, `shelf`, `load` | What a checkpoint adds up to, and how that becomes the state |
//! | `journal`, `draft`, `summary` | When a save is due, and what goes into it |
//! | `saver`, `store` | The task that writes it, and the file or the Secrets that hold it. Only these do I/O |

mod draft;
mod format;
mod format_1;
mod journal;
mod load;
mod origin;
mod outside_change;
mod record;
mod saved;
pub(crate) mod saver;
mod shelf;
pub(crate) mod store;
mod summary;

pub(crate) use draft::Draft;
pub(crate) use format::{Encoder, Unreadable, decode, origin_of};
pub(crate) use journal::Journal;
pub(crate) use load::load;
pub(crate) use origin::Origin;
pub(crate) use outside_change::{Mark, OutsideChange, TakenOver};
pub(crate) use record::{Commit, ObjectRecord, Record, Rejection, Report, RouteRecord, WatchRecord};
pub(crate) use saved::{Saved, SavedRoute};
pub(crate) use shelf::{Move, Shelf};
pub(crate) use summary::OLDEST;
