//! Why a route has or has not sent an object. `explain` asks that of a cluster, and `test` of a made-up one.

mod finding;
mod near_miss;
pub mod selection;
pub mod waiting;

pub use finding::{Check, Explanation, Finding};
