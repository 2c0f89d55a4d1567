"""Joins a run to the application's current span, without depending on OpenTelemetry."""

import sys


def traceparent() -> str | None:
    # An application that has not imported it has no span.
    trace = sys.modules.get("opentelemetry.trace")
    span = trace and trace.get_current_span().get_span_context()
    if not span or not span.is_valid:
        return None
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{int(span.trace_flags.sampled):02x}"
