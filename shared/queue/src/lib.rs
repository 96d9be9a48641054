//! The two ends of a queue: a [`Sink`] takes events, and a [`Subscription`] hands them out.
//! Each kind of sink is one module, which [`transport()`] finds.
//!
//! ```
//! use watchpost_queue::{Content, Delivery};
//!
//! let delivery = Delivery::new("1", r#"{"specversion": "1.0"}"#);
//! assert!(Content::parse(&delivery.body).unwrap_err().to_string().contains("missing field `id`"));
//! ```

mod ends;
#[cfg(feature = "http")]
pub mod http;
mod kinds;
mod message;
#[cfg(feature = "pubsub")]
pub mod pubsub;
#[cfg(feature = "sqs")]
pub mod sqs;
#[cfg(feature = "stdout")]
pub mod stdout;
mod transport;

pub use ends::{Delivery, Error, Limits, Receipt, Sink, Subscription, Verdict};
pub use kinds::transport;
pub use kinds::{open, queue_of};
pub use message::{Content, Message};
pub use transport::{Grant, Transport};
