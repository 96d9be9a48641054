//! Google Cloud Logging takes a JSON line's level from its `severity` key, and ignores `level`.

use std::fmt;

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

/// Wraps a JSON log format, and adds `severity` to each line.
pub(crate) struct WithSeverity<Json>(pub Json);

impl<S, Fields, Json> FormatEvent<S, Fields> for WithSeverity<Json>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    Fields: for<'a> FormatFields<'a> + 'static,
    Json: FormatEvent<S, Fields>,
{
    fn format_event(&self, context: &FmtContext<S, Fields>, mut writer: Writer, event: &Event) -> fmt::Result {
        let severity = match *event.metadata().level() {
            Level::ERROR => "ERROR",
            Level::WARN => "WARNING",
            Level::INFO => "INFO",
            Level::DEBUG | Level::TRACE => "DEBUG",
        };
        let mut line = String::new();
        self.0.format_event(context, Writer::new(&mut line), event)?;
        let unclosed = line.trim_end().strip_suffix('}').ok_or(fmt::Error)?;
        writeln!(writer, r#"{unclosed},"severity":"{severity}"}}"#)
    }
}
