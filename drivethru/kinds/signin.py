"""The keys by which we sign in to a remote upstream, as its publisher or as one of its customers."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from marketplace.lib.errors import invalid
from marketplace.lib.validation.specs import OptionalUrl, Scalar, Spec, Url, matching, one_of

SECRETS = {
    "token": "token",
    "headers": "headers",
    "client_secret": "client secret",
    "account_secret": "client secret for customers' logins",
}
_HEADER = matching(r"^[A-Za-z0-9!#$%&'*+.^_`|~-]{0,100}$", "Give just the header's name, such as X-Api-Key")
_OAUTH_KEYS = ("client_id", "client_secret", "scope", "authorize_url", "token_url")


class OAuthSpec(Spec):
    token_url: Url
    client_id: str
    client_secret: str | None = None
    scope: str | None = None
    audience: str | None = None
    resource: str | None = None


class AccountSpec(Spec):
    """Every outside customer brings a credential of its own. The kind `none` ends that."""

    kind: Annotated[str, one_of(["key", "oauth", "none"])]
    label: str | None = Field(default=None, max_length=100)
    header: Annotated[str, _HEADER] | None = None
    client_id: str | None = None
    client_secret: str | None = None
    scope: str | None = None
    authorize_url: OptionalUrl | None = None
    token_url: OptionalUrl | None = None

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        foreign = {"key": _OAUTH_KEYS, "oauth": ("header",)}.get(self.kind, ())
        if strays := [key for key in foreign if getattr(self, key)]:
            raise ValueError(f"An account of the kind {self.kind} has no {strays[0]}")
        if self.kind == "oauth" and not self.client_id:
            raise ValueError("Give the client_id that the OAuth server has for this site")
        if bool(self.authorize_url) != bool(self.token_url):
            raise ValueError("Give both authorize_url and token_url")
        return self


class SignInSpec(Spec):
    token: str | None = None
    headers: dict[str, Scalar] | None = None
    oauth: OAuthSpec | None = None
    account: AccountSpec | None = None


def check_account(config: dict[str, Any], called_at: str | None, *, may_discover: bool = False) -> None:
    """`called_at` is the URL that calls go to. With `may_discover`, the upstream can name its own OAuth server."""
    account = config.get("account")
    if not isinstance(account, dict) or account.get("kind") == "none":
        return
    if account.get("kind") == "oauth" and not (account.get("token_url") or may_discover):
        raise invalid("Give the account's authorize_url and token_url.", "account")
    if "?" in str(called_at or ""):
        words = "Its URL has a query, which may hold your own key, and would go with every customer's call."
        raise invalid(f"{words} Take that out of the URL to use an account.", "account")
