"""W3C trace context, and OpenTelemetry spans if they are switched on."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from django.conf import settings
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_W3C = TraceContextTextMapPropagator()


def context(*carriers: Mapping[str, Any] | None) -> dict[str, str]:
    """The W3C trace context in the first carrier that has a valid one."""
    found: dict[str, str] = {}
    for carrier in carriers:
        if carrier and "traceparent" in carrier and not found:
            _W3C.inject(found, _W3C.extract({key: str(carrier[key]) for key in _W3C.fields if key in carrier}))
    return found


@cache
def _tracer() -> Any:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=Resource.create({"service.name": "drivethru"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    return provider.get_tracer("drivethru")


@contextmanager
def span(name: str, parent: dict[str, str], attributes: dict[str, str]) -> Iterator[dict[str, str]]:
    """Gives the trace context to pass on: a new span's if spans are exported, and otherwise the parent's."""
    if not settings.EXPORT_SPANS:
        yield parent
        return
    with _tracer().start_as_current_span(name, _W3C.extract(parent), attributes=attributes, record_exception=False):
        carrier: dict[str, str] = {}
        _W3C.inject(carrier)
        yield carrier
