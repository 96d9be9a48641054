//! Maps each kind of sink to its transport.

use std::time::Duration;

use watchpost_config::Sink;

use crate::{Error, Transport};

/// Returns `$result`, with `$transport` bound to the transport for `$sink` as its concrete type.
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

/// Returns `$result` if this crate's `$feature` is on. Otherwise returns an error that names `$known_as`, which is what
/// users call the feature.
macro_rules! if_built {
    ($result:expr, $feature:literal, $known_as:literal) => {{
        #[cfg(feature = $feature)]
        return $result;
        #[cfg(not(feature = $feature))]
        return Err(Error(format!(
            "this program was built without the feature `{}`; the full install has it",
            $known_as
        )));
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
