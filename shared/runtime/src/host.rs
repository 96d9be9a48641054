//! The places where a function can run.

mod lambda;
mod local;
mod worker;

pub use lambda::lambda;
pub use local::Local;
pub use worker::work;
