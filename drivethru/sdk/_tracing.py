"""Passes the program's OpenTelemetry context on."""

from opentelemetry import propagate


def headers() -> dict[str, str]:
    """W3C trace context for the current span. There is none unless the program has set up OpenTelemetry."""
    carrier: dict[str, str] = {}
    propagate.inject(carrier)
    return carrier
