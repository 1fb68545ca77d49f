"""The short list of next steps that a new organization sees, for buying or for selling."""

from dataclasses import dataclass
from datetime import timedelta

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from accounts import access
from accounts.models import ApiKey
from accounts.principals import Principal
from delegation.models import Budget, Call
from drivethru.models import Binding, Customer, CustomerInvitation, Listing, ListingState, Upstream
from marketplace.web import idempotency, session
from marketplace.web.templatetags.ui import agent_url

_NEW_FOR = timedelta(days=30)
_GOALS = ("buy", "sell", "hidden")


@dataclass(frozen=True)
class Step:
    title: str
    text: str
    href: str
    """It is empty until an earlier step is done."""
    is_done: bool


@dataclass(frozen=True)
class Steps:
    goal: str
    """`buy` or `sell`. It is empty until the person has chosen, or the organization has begun with one."""
    steps: list[Step]

    @property
    def next(self) -> Step | None:
        return next((each for each in self.steps if not each.is_done), None)


def of(request: HttpRequest, actor: Principal) -> Steps | None:
    """None once every step is done, the list was hidden, or the organization is no longer new."""
    organization, chosen = actor.organization, request.session.get(f"goal {actor.organization.slug}", "")
    if not actor.manages or chosen == "hidden" or timezone.now() - organization.created_at > _NEW_FOR:
        return None
    agents = access.agents(actor)
    binding = Binding.objects.filter(agent__in=agents, target__deleted=False).select_related("agent", "target").first()
    source = Upstream.objects.filter(agent__in=agents).select_related("agent").only("agent").first()
    goal = chosen or ("buy" if binding else "sell" if source else "")
    if not goal:
        return Steps("", [])
    found = Steps(goal, _buying(actor, binding) if goal == "buy" else _selling(actor, source))
    has_traded = Call.objects.filter(**{"caller_org" if goal == "buy" else "target_org": organization}, verified=False)
    is_under_way = has_traded.filter(caller_agent__isnull=False).exists()
    return found if found.next and not is_under_way else None


def _buying(actor: Principal, binding: Binding | None) -> list[Step]:
    organization = actor.organization
    return [
        Step(
            "Find a supplier, and bind an agent to it",
            "Binding says what your agent may do there. If your supplier is not listed, you can add it there too.",
            reverse("directory"),
            bool(binding),
        ),
        Step(
            "Try a call yourself",
            "The playground shows what the supplier needs and replies.",
            agent_url("agent-playground", binding.target) if binding else "",
            Call.objects.filter(caller_org=organization, verified=False).exists(),
        ),
        Step(
            "Set a budget",
            "Past it, an order waits for you in the inbox.",
            reverse("spending-budgets-new"),
            Budget.objects.filter(organization=organization).exists(),
        ),
        Step(
            "Make a key for your agent",
            "With it, your own program calls as that agent.",
            reverse("settings-keys-new", query={"agent": binding.agent.slug}) if binding else "",
            ApiKey.objects.filter(organization=organization, agent__isnull=False).exists(),
        ),
    ]


def _selling(actor: Principal, source: Upstream | None) -> list[Step]:
    ours = {"agent__organization": actor.organization, "agent__deleted": False}
    listing = Listing.objects.filter(**ours, state=ListingState.LIVE).select_related("agent").first()
    invited = (each.objects.filter(listing=listing).exists() for each in (Customer, CustomerInvitation))
    return [
        Step(
            "Add your service as an agent",
            "Paste the URL of an A2A agent, an MCP server or a REST API, or write a hosted agent.",
            reverse("agents-new"),
            bool(source),
        ),
        Step(
            "Choose what to offer, and publish it",
            "Nothing is open to others until you switch it on.",
            agent_url("agent-publish", source.agent) if source else "",
            bool(listing),
        ),
        Step(
            "Invite your first customer",
            "Or wait for one to find you in the directory. Their orders wait for you in the inbox.",
            agent_url("agent-invitations", listing.agent) if listing else "",
            bool(listing) and any(invited),
        ),
    ]


@require_POST
@session.manager
@idempotency.handled_by_view
def choose(request: HttpRequest, actor: Principal) -> HttpResponse:
    if (goal := request.POST.get("goal")) in _GOALS:
        request.session[f"goal {actor.organization.slug}"] = goal
    return redirect(session.next_path(request, reverse("agents")))
