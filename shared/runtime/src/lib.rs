//! Write a [`Function`] once, and run it on Lambda, over HTTP, as a queue worker or inside the forwarder.
//!
//! A function handles an event in three steps: it observes its target, plans the difference as a
//! value, and applies the plan unless [`Context::dry_run`] says not to. [`testing`] has a whole
//! function, and with the feature `program`, `program::main` makes a program of it.
//!
//! A function's author needs only this crate. Its hidden items are for watchpost's own functions.
#![warn(missing_docs)]

mod catalog;
#[doc(hidden)]
pub mod entries;
#[doc(hidden)]
pub mod facts;
mod function;
#[doc(hidden)]
pub mod host;
mod needs;
mod outcome;
#[cfg(feature = "commands")]
pub mod program;
mod runner;
mod self_check;
pub mod testing;

pub use async_trait::async_trait;
#[doc(hidden)]
pub use catalog::{Catalog, Functions, InTests, Named, Settings};
pub use function::{Context, Function};
#[doc(hidden)]
pub use needs::Needs;
pub use outcome::{Edit, Failure, Outcome, Status};
#[doc(hidden)]
pub use runner::Runner;
pub use watchpost_checkup::Checkup;
pub use watchpost_event::{Change, Event};
pub use watchpost_kubernetes::{Rule, k8s_openapi, kube};
