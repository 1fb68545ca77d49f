"""My organization's own logins at an agent that wants one from each customer."""

from pydantic import Field
from rest_framework.request import Request
from typing_extensions import TypedDict

from delegation.engine import requests
from drivethru.actions import logins
from drivethru.login_lookup import Login
from marketplace.api.base import documented
from marketplace.api.view import View
from marketplace.lib.errors import one


class AccountJSON(TypedDict):
    source: str
    kind: str
    label: str
    connected: bool


class AccountSecret(requests.Request):
    secret: str = Field(description="Your key. Nobody can read it back.")


def _json(login: Login) -> AccountJSON:
    return {
        "source": login.source.account_name,
        "kind": login.kind,
        "label": login.label,
        "connected": login.account is not None and not login.account.is_refused,
    }


class Accounts(View):
    @documented("list_accounts", list[AccountJSON])
    def get(self, request: Request, org: str, agent: str) -> object:
        """The logins that this agent wants from my organization."""
        return [_json(each) for each in logins.visible(self.actor, f"{org}/{agent}")]


class Account(View):
    def _login(self, org: str, agent: str, source: str) -> Login:
        found = logins.visible(self.actor, f"{org}/{agent}")
        return one((each for each in found if each.source.account_name == source), "account")

    @documented("connect_account", AccountJSON, body=AccountSecret)
    def put(self, request: Request, **path: str) -> object:
        """Connects a key. OAuth is connected in a browser."""
        logins.connect_key(self.actor, self._login(**path), self.body(AccountSecret).secret)
        return _json(self._login(**path))

    @documented("disconnect_account")
    def delete(self, request: Request, **path: str) -> None:
        logins.disconnect(self.actor, self._login(**path))
