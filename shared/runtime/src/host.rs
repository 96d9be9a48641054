//! The places where a function can run.

mod lambda;
mod local;
#[cfg(feature = "serve")]
mod serve;
mod worker;

pub use lambda::lambda;
pub use local::Local;
#[cfg(feature = "serve")]
pub use serve::{Callers, serve};
pub use worker::work;
