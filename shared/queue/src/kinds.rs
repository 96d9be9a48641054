//! The list of sinks.

use std::time::Duration;

use watchpost_config::Sink;

use crate::{Error, Transport};

/// Returns `$result`, in which `$transport` is the one for `$sink`, with its own type.
macro_rules! with_transport {
    ($sink:expr, |$transport:ident| $result:expr) => {
        #[allow(unused_variables, reason = "where a feature is off")]
        match $sink {
            Sink::Sqs($transport) => if_built!($result, "sqs", "aws"),
            Sink::PubSub($transport) => if_built!($result, "pubsub", "google"),
            Sink::Http($transport) => if_built!($result, "http", "http"),
            Sink::Stdout {} => {
                #[cfg(feature = "stdout")]
                let $transport = &crate::stdout::Stdout;
                if_built!($result, "stdout", "stdout")
            }
        }
    };
}

/// Takes the feature of this crate that holds a transport, and the one that users know it by.
macro_rules! if_built {
    ($result:expr, $feature:literal, $known_as:literal) => {{
        #[cfg(feature = $feature)]
        return $result;
        #[cfg(not(feature = $feature))]
        return Err(Error(format!("this program was built without the feature `{}`", $known_as)));
    }};
}

/// The transport for an entry of `sinks:`, unless this program was built without it.
pub fn transport(sink: &Sink) -> Result<&dyn Transport, Error> {
    with_transport!(sink, |transport| Ok(transport));
}

/// As [`Transport::open`]. A program that calls only this and [`queue_of`] links none of a transport's other code.
#[allow(unused_variables, clippy::unused_async, reason = "in a build with no sink")]
pub async fn open(sink: &Sink, timeout: Duration) -> Result<Box<dyn crate::Sink>, Error> {
    with_transport!(sink, |transport| Transport::open(transport, timeout).await);
}

/// As [`Transport::queue`].
pub fn queue_of(sink: &Sink) -> Result<Option<&str>, Error> {
    with_transport!(sink, |transport| Ok(Transport::queue(transport)));
}
