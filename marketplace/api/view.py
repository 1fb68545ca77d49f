from collections.abc import Callable
from typing import Any, TypeVar

from django.db.models import QuerySet
from pydantic import BaseModel
from rest_framework.response import Response
from rest_framework.views import APIView

from accounts.principals import Principal, unauthenticated
from marketplace.api import pages
from marketplace.lib import validation
from marketplace.lib.errors import Refusal, not_found

M = TypeVar("M", bound=BaseModel)
PAGING = {"limit": int, "after": str}
COUNTING = {"limit": int, "offset": int}


class View(APIView):
    @property
    def actor(self) -> Principal:
        if not isinstance(self.request.auth, Principal):
            raise unauthenticated()
        return self.request.auth

    def body(self, model: type[M]) -> M:
        _ = self.actor  # A missing credential is the first thing to say.
        return validation.parse(model, {} if self.request.stream is None else self.request.data)

    def page(self, rows: QuerySet[Any], shape: Callable[[list[Any]], list[Any]]) -> Response:
        return Response(pages.page(self.request.path, self.request.query_params.dict(), rows, shape))


class OrganizationView(View):
    """A route under `/organizations/{org}`, which takes the key of one of its people."""

    members_may: tuple[str, ...] = ()
    """The methods for which the action itself decides. The others need an owner or admin."""

    def initial(self, request: Any, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if kwargs["org"].lower() != self.actor.organization.slug:
            raise not_found("organization")
        if self.actor.agent:
            raise Refusal("forbidden", "Managing an organization takes a person's key.")
        if request.method not in self.members_may:
            self.actor.must_manage()
