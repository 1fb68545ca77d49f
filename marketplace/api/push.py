"""Web push. These routes also take a signed-in browser's session."""

from typing import Any

from django.contrib.auth import get_user
from rest_framework import exceptions
from rest_framework.authentication import SessionAuthentication
from rest_framework.request import Request
from typing_extensions import TypedDict

from accounts.models import User
from accounts.principals import unauthenticated
from delegation.actions import push_devices
from delegation.outbox import web_push
from marketplace.api.base import content_of, documented, parse_body
from marketplace.api.view import View
from marketplace.lib.errors import Refusal


class PushJSON(TypedDict):
    public_key: str


class Push(View):
    @documented("get_push_key", PushJSON)
    def get(self, request: Request) -> object:
        """The `applicationServerKey` with which a browser subscribes."""
        return {"public_key": web_push.public_key()}


class Subscriptions(View):
    def person(self) -> User:
        if self.request.auth:
            if self.actor.agent or self.actor.user is None:
                raise Refusal("forbidden", "Pushes are for people. Use a person's key.")
            return self.actor.user
        browser: Any = self.request._request
        user = get_user(browser)
        if not isinstance(user, User):
            raise unauthenticated()
        try:
            SessionAuthentication().enforce_csrf(browser)
        except exceptions.PermissionDenied:
            raise Refusal("forbidden", "With a session, send the page's token as X-CSRFToken.") from None
        return user

    @documented("subscribe_to_pushes", push_devices.Endpoint, body=push_devices.Subscription, status=(201,))
    def post(self, request: Request) -> object:
        """My questions are pushed there until this session or key ends. Sending it again renews it."""
        user, given = self.person(), parse_body(push_devices.Subscription, content_of(request))
        if request.auth and self.actor.api_key:
            push_devices.add_for_key(user, self.actor.api_key, given)
        else:
            push_devices.add_for_session(user, request.session, given)
        return {"endpoint": given.endpoint}

    @documented("unsubscribe_from_pushes", body=push_devices.Endpoint)
    def delete(self, request: Request) -> None:
        push_devices.remove(self.person(), parse_body(push_devices.Endpoint, content_of(request)).endpoint)
