//! The list of sinks.

use watchpost_config::Sink;

use crate::{Error, Transport};

/// The transport for an entry of `sinks:`, unless this program was built without it.
pub fn transport(sink: &Sink) -> Result<&dyn Transport, Error> {
    /// Takes the feature of this crate that holds a transport, and the one that users know it by.
    macro_rules! if_built {
        ($transport:expr, $feature:literal, $known_as:literal) => {{
            #[cfg(feature = $feature)]
            return Ok($transport);
            #[cfg(not(feature = $feature))]
            return Err(Error(format!("this program was built without the feature `{}`", $known_as)));
        }};
    }
    #[allow(unused_variables, reason = "where a feature is off")]
    match sink {
        Sink::Sqs(settings) => if_built!(settings, "sqs", "aws"),
        Sink::PubSub(settings) => if_built!(settings, "pubsub", "google"),
        Sink::Http(settings) => if_built!(settings, "http", "http"),
        Sink::Stdout {} => if_built!(&crate::stdout::Stdout, "stdout", "stdout"),
    }
}
