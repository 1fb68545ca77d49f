"""What every REST view shares: the bearer, strict JSON, problem replies and their description in OpenAPI."""

import types
from collections.abc import Callable, Mapping
from functools import cache, wraps
from typing import Any, TypeVar

from django.conf import settings
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel, RootModel, create_model
from rest_framework import exceptions
from rest_framework.authentication import BaseAuthentication
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.principals import Principal
from delegation import credentials
from marketplace.api import pagination
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.http.asgi_routes import as_refusal
from marketplace.lib.text import jsonio
from marketplace.lib.validation import parsing
from marketplace.lib.validation.specs import Spec

F = TypeVar("F", bound=Callable[..., Any])
M = TypeVar("M", bound=BaseModel)
_PAGING = ("limit", "after", "offset")
PROBLEM = "application/problem+json"


def identify(headers: Mapping[str, str]) -> Principal:
    return credentials.authenticate(headers.get("authorization", ""))


def parse_body(model: type[M], content: bytes) -> M:
    """How every REST route reads its body, whether Django or plain ASGI serves it. No body counts as `{}`."""
    return parsing.parse(model, jsonio.loads(content) if content else {})


class Bearer(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[None, Principal] | None:
        return (None, identify(request.headers)) if "authorization" in request.headers else None


class _BearerScheme(OpenApiAuthenticationExtension):
    target_class = Bearer
    name = "bearer"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {
            "type": "http",
            "scheme": "bearer",
            "description": "An agent's key, a person's key or a call token.",
        }


def content_of(request: Request) -> bytes:
    return request.stream.read(settings.MAX_REQUEST_BYTES + 1) if request.stream else b""


class Renderer(JSONRenderer):
    ensure_ascii = True


class AlwaysJSON(BaseContentNegotiation):
    def select_parser(self, request: Request, parsers: Any) -> Any:
        return parsers[0]

    def select_renderer(self, request: Request, renderers: Any, format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type


def problem(error: Exception, context: Any) -> Response:
    if isinstance(error, exceptions.MethodNotAllowed):
        error = Refusal("method_not_allowed", str(error.detail))
    elif isinstance(error, exceptions.APIException):
        error = invalid(str(error.detail))
    refusal = as_refusal(error)
    return Response(refusal.as_problem(), refusal.status, headers=refusal.headers, content_type=PROBLEM)


@csrf_exempt
def no_route(request: HttpRequest) -> JsonResponse:
    refusal = Refusal("not_found", "There is no such route. GET /api/v1/schema lists them.")
    return JsonResponse(refusal.as_problem(), status=404, content_type=PROBLEM)


class Problem(BaseModel):
    title: str
    status: int
    code: str
    detail: str
    connect_url: str | None = None


@cache
def _model(shape: Any) -> type[BaseModel]:
    name = shape.__name__.removesuffix("JSON")
    if isinstance(shape, types.GenericAlias):
        inner = shape.__args__[0]
        return create_model(f"{inner.__name__.removesuffix('JSON')}Page", results=(shape, ...), next=(str | None, ...))
    return shape if issubclass(shape, BaseModel) else type(name, (RootModel[shape],), {})


def documented(
    name: str,
    reply: Any = None,
    *,
    body: type[BaseModel] | None = None,
    status: tuple[int, ...] = (200,),
    query: dict[str, Any] | None = None,
    headers: tuple[str, ...] = (),
) -> Callable[[F], F]:
    """`reply` is a shape, or `list[shape]` for a page of them. With none the status is 204.

    The handler returns that shape as plain values, and a list that it returns goes out as one whole page.
    The route refuses any query parameter, or key in its body, that is not described here.
    """
    replies: dict[Any, Any] = {each: _model(reply) for each in status} if reply else {204: None}
    parameters = [OpenApiParameter(key, kind) for key, kind in (query or {}).items()]
    parameters += [OpenApiParameter(key, str, OpenApiParameter.HEADER) for key in headers]
    responses = replies | {("default", PROBLEM): Problem}
    describe = extend_schema(operation_id=name, request=body, responses=responses, parameters=parameters)
    # A short list comes whole, so paging it changes nothing and is no slip.
    known = list(dict.fromkeys([*(query or {}), *(_PAGING if isinstance(reply, types.GenericAlias) else ())]))

    def decorate(handler: Any) -> Any:
        @wraps(handler)
        def checked(view: Any, request: Request, **path: Any) -> Any:
            parsing.refuse_unknown(request.query_params, known, "query parameter")
            if body is None:
                parse_body(Spec, content_of(request))
            given = handler(view, request, **path)
            if isinstance(given, Response):
                return given
            return Response(pagination.whole(given) if isinstance(given, list) else given, next(iter(replies)))

        return describe(checked)

    return decorate
