"""The OpenAPI document."""

from functools import cache
from typing import Any

from django.urls import include, path
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from delegation.engine.quote_lists import QuoteJSON
from delegation.engine.requests import CallRequest, QuotesRequest
from delegation.serializers.calls import CallJSON
from marketplace.api.base import documented
from marketplace.api.view import View


def _described(method: str, words: str, description: Any) -> Any:
    """A view that only describes a route of `waiting_routes` to the OpenAPI generator, since those bypass Django."""

    def handler() -> None: ...

    handler.__doc__ = words
    return type("Waits", (View,), {method: description(handler)}).as_view()  # type: ignore[attr-defined]


@cache
def document() -> dict[str, Any]:
    start = documented("start_call", CallJSON, body=CallRequest, status=(201, 200), headers=("Idempotency-Key",))
    wait = documented("get_call", CallJSON, query={"wait": float})
    quote = documented("get_quotes", list[QuoteJSON], body=QuotesRequest)
    patterns = [
        path("api/v1/quotes", _described("post", "What each order would cost. Nothing is ordered or reserved.", quote)),
        path(
            "api/v1/calls",
            _described("post", "Starts a call. A repeat under one key gives it again, with 200.", start),
        ),
        path("api/v1/calls/<str:id>", _described("get", "The call, once it is not running or the wait is over.", wait)),
        path("api/v1/", include("marketplace.api.urls")),
    ]
    schema: dict[str, Any] = SchemaGenerator(patterns=patterns).get_schema(public=True)
    return schema


class Schema(View):
    authentication_classes = ()

    @extend_schema(exclude=True)
    def get(self, request: Request) -> Response:
        return Response(document())
