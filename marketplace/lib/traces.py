import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from django.conf import settings

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


def context(*carriers: Mapping[str, Any] | None) -> dict[str, str]:
    """The W3C trace context in the first carrier that has a valid one."""
    for carrier in filter(None, carriers):
        parent, state = str(carrier.get("traceparent", "")).strip(), str(carrier.get("tracestate", ""))
        if _TRACEPARENT.fullmatch(parent):
            usable = 0 < len(state) <= 512 and state.isascii() and state.isprintable()
            return {"traceparent": parent} | ({"tracestate": state} if usable else {})
    return {}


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
    from opentelemetry import propagate

    with _tracer().start_as_current_span(
        name, propagate.extract(parent), attributes=attributes, record_exception=False
    ):
        carrier: dict[str, str] = {}
        propagate.inject(carrier)
        yield carrier
