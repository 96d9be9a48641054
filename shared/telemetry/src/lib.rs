//! Logs on standard error, and OTLP traces when `OTEL_*` asks for them.

mod severity;

use std::{
    collections::HashMap,
    env,
    io::{self, IsTerminal},
};

use opentelemetry::{propagation::TextMapPropagator, trace::TracerProvider};
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use tracing::{Level, Metadata, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{EnvFilter, Layer, filter::filter_fn, fmt, layer::SubscriberExt, util::SubscriberInitExt};

use severity::WithSeverity;

const TRACEPARENT: &str = "traceparent";

/// A guard for the trace exporter. Dropping the guard sends the remaining spans.
pub struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// The log level of a program that keeps running.
    pub const SERVICE: &str = "info,aws_config=warn";

    /// Logs as text on a terminal and as JSON elsewhere, at the level in `RUST_LOG` or else at `level`.
    pub fn start(service: &'static str, level: &str) -> Self {
        let logs = fmt::layer().with_writer(io::stderr).log_internal_errors(false);
        let logs = if io::stderr().is_terminal() {
            logs.with_target(false).boxed()
        } else {
            let json = logs.json().flatten_event(true).with_current_span(false).with_span_list(false);
            json.map_event_format(WithSeverity).boxed()
        };
        let level = EnvFilter::try_from_default_env().unwrap_or_else(|_| level.into());

        let provider = wants_traces().then(|| trace_provider(service)).transpose();
        let traces = provider.iter().flatten().next().map(|provider| {
            let ours = filter_fn(|metadata| is_ours(metadata) && *metadata.level() <= Level::INFO);
            tracing_opentelemetry::layer().with_tracer(provider.tracer(service)).with_filter(ours)
        });
        let logs = logs.with_filter(filter_fn(quotes_no_payload)).with_filter(level);
        tracing_subscriber::registry().with(logs).with(traces).init();

        Self(provider.inspect_err(|error| tracing::warn!(%error, "traces are off")).ok().flatten())
    }

    /// Sends finished spans now, for a process that is about to be frozen.
    pub fn flush(&self) {
        if let Some(Err(error)) = self.0.as_ref().map(SdkTracerProvider::force_flush) {
            tracing::warn!(%error, "could not send traces");
        }
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        self.flush();
    }
}

fn is_ours(metadata: &Metadata) -> bool {
    metadata.target().starts_with("watchpost")
}

/// Libraries print whole requests and replies at `trace`, and those can hold secrets.
fn quotes_no_payload(metadata: &Metadata) -> bool {
    is_ours(metadata) || *metadata.level() < Level::TRACE
}

fn wants_traces() -> bool {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let has_endpoint =
        variable("OTEL_EXPORTER_OTLP_ENDPOINT").or(variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")).is_some();
    let disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    !disabled && variable("OTEL_TRACES_EXPORTER").map_or(has_endpoint, |exporter| exporter == "otlp")
}

fn trace_provider(service: &'static str) -> Result<SdkTracerProvider, opentelemetry_otlp::ExporterBuildError> {
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().build()?;
    let mut resource = Resource::builder();
    if env::var_os("OTEL_SERVICE_NAME").is_none() {
        resource = resource.with_service_name(service);
    }
    Ok(SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build())
}

/// The W3C context of `span`, when traces are on.
pub fn traceparent(span: &Span) -> Option<String> {
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut carrier);
    carrier.remove(TRACEPARENT)
}

/// Makes `span` part of the trace that `traceparent` names.
pub fn continue_trace(span: &Span, traceparent: &str) {
    let carrier = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
    // This fails only where traces are off.
    span.set_parent(TraceContextPropagator::new().extract(&carrier)).ok();
}
