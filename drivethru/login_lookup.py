"""Finding an outside organization's own login at an upstream, and the page where it connects one."""

from dataclasses import dataclass

from django.core import signing

from accounts.models import Agent, Organization
from drivethru.kinds.base import UpstreamSettings
from drivethru.models import Account, Capability, Customer, Standing, Upstream
from marketplace.lib.errors import Refusal, not_found
from marketplace.lib.text import jsonio, links

_SALT = "connect-account"


@dataclass(frozen=True)
class Login:
    """What one organization has, or lacks, at an upstream that wants each customer's own."""

    upstream: Upstream
    organization_id: int
    account: Account | None

    @property
    def source(self) -> UpstreamSettings:
        return self.upstream.source

    @property
    def kind(self) -> str:
        return self.source.account["kind"]

    @property
    def label(self) -> str:
        return self.source.account.get("label") or ("Your key" if self.kind == "key" else "Your account")

    @property
    def path(self) -> str:
        return connect_path(self.upstream.pk, self.organization_id)


def scope_of(source: UpstreamSettings) -> str:
    return jsonio.digest(source.account_scope)


def connect_path(upstream_id: int, organization_id: int) -> str:
    """The page where a customer connects its login. The path is signed, since the agent may be an unlisted one."""
    return f"/connect/{signing.Signer(salt=_SALT, sep='.').sign(f'{upstream_id}-{organization_id}')}/"


def callback_url(agent: Agent, name: str) -> str:
    """The OAuth callback. Each source has its own, so that one publisher's server never gets a code meant for
    another's.
    """
    return links.absolute(f"{agent.get_absolute_url()}accounts/{name}/callback/")


def at_agent(agent: Agent, organization_id: int) -> list[Login]:
    wanting = Capability.objects.filter(agent=agent, needs_account=True).values("upstream")
    upstreams = list(Upstream.objects.filter(pk__in=wanting).select_related("agent__organization").order_by("id"))
    mine = Account.objects.filter(upstream__in=upstreams, organization=organization_id).defer("secret", "refresh_token")
    found = {each.upstream_id: each for each in mine}
    return [Login(each, organization_id, found.get(each.pk)) for each in upstreams]


def at_path(token: str) -> Login:
    """The login that a `connect_path` is for. Its caller must check who is asking."""
    try:
        upstream_id, organization_id = map(int, signing.Signer(salt=_SALT, sep=".").unsign(token).split("-"))
    except signing.BadSignature:
        raise not_found("account") from None
    for agent in Agent.objects.filter(pk__in=Upstream.objects.filter(pk=upstream_id).values("agent")):
        for login in at_agent(agent, organization_id):
            if login.upstream.pk == upstream_id and (login.account or not is_blocked(login)):
                return login
    raise not_found("account")


def is_blocked(login: Login) -> bool:
    entries = Customer.objects.filter(listing=login.upstream.agent_id, organization=login.organization_id)
    return entries.filter(standing=Standing.BLOCKED).exists()


def held_by(organization: Organization) -> list[Login]:
    mine = Account.objects.filter(organization=organization).select_related("upstream__agent__organization")
    return [
        Login(each.upstream, organization.pk, each) for each in mine.defer("secret", "refresh_token").order_by("id")
    ]


def required(target: str, upstream_id: int, organization_id: int | None) -> Refusal:
    """The refusal of a call for an organization that has no login there. None stands for an unknown one."""
    words = f"{target} serves each customer with that customer's own login"
    if organization_id is None:
        return Refusal("account_required", f"{words}, and nobody knows whom this call is for. Use the call's token.")
    url = links.absolute(connect_path(upstream_id, organization_id))
    detail = (
        f"{words}, and none is connected, or it has ended. An owner or admin of the customer can connect one ({url})."
    )
    return Refusal("account_required", detail, extra={"connect_url": url})


def needs_binding(target: str, caller: str, listing: Agent) -> Refusal:
    """The refusal of a call by an agent that found the listing by open discovery."""
    url = links.absolute(f"{listing.get_absolute_url()}bind/")
    detail = (
        f"{target} serves each customer with that customer's own login, which an agent gets only through a binding. "
        f"An owner or admin can bind {caller} ({url})."
    )
    return Refusal("account_required", detail, extra={"connect_url": url})


def check(capability: Capability, target: str, organization_id: int | None) -> None:
    """Refuses an outsider's call unless that organization has the login that it needs."""
    mine = Account.objects.filter(upstream=capability.upstream_id, organization=organization_id or 0)
    if capability.needs_account and not mine.exists():
        raise required(target, capability.upstream_id, organization_id)
