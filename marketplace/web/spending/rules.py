"""The page that shows all of an organization's rules for spending, as sentences."""

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from accounts import access
from accounts.models import Role
from accounts.principals import Principal
from delegation.actions import approval_tiers
from delegation.models import StandingApproval
from delegation.money import budgets, periods, tiers
from drivethru.models import Binding
from marketplace.web import session
from marketplace.web.pagination import page_of
from marketplace.web.spending.what_if import WhatIf

_ON_A_PAGE = 25


@require_safe
@session.member
def index(request: HttpRequest, actor: Principal) -> HttpResponse:
    agents = access.agents(actor)
    slugs = dict(agents.values_list("pk", "slug"))
    bindings = Binding.objects.filter(agent__in=agents, target__deleted=False).select_related("agent", "target")
    bindings = bindings.order_by("agent__slug", "target__address").defer("toggles", "listing_terms")
    rules = StandingApproval.objects.filter(agent__in=agents).exclude(target="").select_related("agent").order_by("id")
    own_tiers = sorted(approval_tiers.of(actor), key=lambda each: (each.currency, each.threshold))
    standings = budgets.standings(actor.organization.pk, periods.day_of(timezone.now()))
    form = WhatIf(request.GET if "who" in request.GET else None, actor)
    form.is_valid()
    context = {
        "tab": "rules",
        "is_owner": actor.role == Role.OWNER,
        "tiers": own_tiers,
        "highest": tiers.applying(own_tiers, None),
        "budgets": [(each, [slugs[pk] for pk in each.budget.agents or () if pk in slugs]) for each in standings],
        "asking": page_of(request, bindings.filter(~Q(confirm=[]) | Q(tolerance_percent__gt=0)), _ON_A_PAGE, "asking"),
        "standing": page_of(request, rules, _ON_A_PAGE, "standing"),
        "bindings": bindings[:200],
        "buying_agents": agents.filter(pk__in=bindings.values("agent"))[:200],
        "form": form,
    }
    return render(request, "spending/rules.html", context)
