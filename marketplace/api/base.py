"""What every REST view shares: the bearer, strict JSON, problem replies and their description in OpenAPI."""

import types
from collections.abc import Callable
from functools import cache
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
from rest_framework.parsers import BaseParser
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.principals import Principal
from delegation import credentials
from marketplace.lib import jsonio
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.http import as_refusal

F = TypeVar("F", bound=Callable[..., Any])
PROBLEM = "application/problem+json"


class Bearer(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[None, Principal] | None:
        header = request.headers.get("Authorization")
        return None if header is None else (None, credentials.authenticate(header))


class _BearerScheme(OpenApiAuthenticationExtension):
    target_class = Bearer
    name = "bearer"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {
            "type": "http",
            "scheme": "bearer",
            "description": "An agent's key, a person's key or a call token.",
        }


class Parser(BaseParser):
    media_type = "application/json"

    def parse(self, stream: Any, media_type: Any = None, parser_context: Any = None) -> Any:
        return jsonio.loads(stream.read(settings.MAX_REQUEST_BYTES + 1))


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
    """`reply` is a shape, or `list[shape]` for a page of them. With none the status is 204."""
    replies: dict[Any, Any] = {each: _model(reply) for each in status} if reply else {204: None}
    parameters = [OpenApiParameter(key, kind) for key, kind in (query or {}).items()]
    parameters += [OpenApiParameter(key, str, OpenApiParameter.HEADER) for key in headers]
    responses = replies | {("default", PROBLEM): Problem}
    return extend_schema(operation_id=name, request=body, responses=responses, parameters=parameters)
