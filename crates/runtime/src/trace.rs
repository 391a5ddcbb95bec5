//! Carries a trace between processes as a W3C `traceparent` string, which fits in gRPC metadata, a message
//! or an annotation. With traces off there is nothing to carry, and both functions do nothing.

use std::collections::HashMap;

use opentelemetry::{Context, propagation::TextMapPropagator, trace::TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The name of the header or metadata entry.
pub const TRACEPARENT: &str = "traceparent";

/// The `traceparent` of the current span.
pub fn current() -> Option<String> {
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut carrier);
    carrier.remove(TRACEPARENT)
}

/// Continues a trace in `span`, which must not have been entered yet. Malformed text is ignored.
pub fn set_parent(span: &Span, traceparent: &str) {
    let carrier = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
    let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
    if parent.span().span_context().is_valid() {
        // This fails when traces are off or the span is filtered out.
        let _ = span.set_parent(parent);
    }
}

#[cfg(test)]
mod tests {
    use opentelemetry::trace::TracerProvider;
    use opentelemetry_sdk::trace::SdkTracerProvider;
    use tracing_subscriber::prelude::*;

    use super::{current, set_parent};

    const TRACE: &str = "0123456789abcdef0123456789abcdef";

    fn child_of(parent: &str) -> Option<String> {
        let span = tracing::info_span!("child");
        set_parent(&span, parent);
        span.in_scope(current)
    }

    #[test]
    fn child_keeps_the_trace_of_a_sound_parent_only() {
        let parent = format!("00-{TRACE}-0123456789abcdef-01");
        assert_eq!(child_of(&parent), None, "traces are off");

        let tracer = SdkTracerProvider::builder().build().tracer("test");
        let _on = tracing_subscriber::registry()
            .with(tracing_opentelemetry::layer().with_tracer(tracer))
            .set_default();
        let child = child_of(&parent).unwrap();
        assert!(child.contains(TRACE) && child != parent, "{child}");
        assert!(!child_of(&format!("00-{TRACE}-banana")).unwrap().contains(TRACE));
    }
}
