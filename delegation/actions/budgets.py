"""Setting and removing an organization's budgets."""

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts import access, audit, notices
from accounts.principals import Principal
from delegation.models import Budget
from delegation.money import charges
from drivethru.protocol import money
from marketplace.lib.errors import invalid
from marketplace.lib.validation.parsing import suggestion

MAX_BUDGETS = 100
EVERY_AGENT = "*"
NO_AGENT = "(none)"
"""Among a budget's agents, it stands for nobody. A budget whose agents were all deleted is exported with it."""


def of(actor: Principal) -> QuerySet[Budget]:
    return Budget.objects.filter(organization=actor.organization).order_by("id")


def check_name(name: str) -> str:
    if not (0 < len(name := " ".join(name.split())) <= 60 and name.isprintable()) or "/" in name or not name.strip("."):
        raise invalid("Give a name of up to 60 characters, with no slash in it.", "name")
    return name


@transaction.atomic
def save_budget(
    actor: Principal,
    name: str,
    *,
    amount: str | None = None,
    currency: str | None = None,
    per: str | None = None,
    per_call: str | None = None,
    agents: list[str] | None = None,
) -> Budget:
    """Whatever is None keeps its value. An empty `per_call` is none, and no `agents` or `*` is every agent."""
    actor.must_manage()
    charges.lock_spending(actor.organization.pk)
    name = check_name(name)
    budget = of(actor).filter(name=name).first() or Budget(organization=actor.organization, name=name)
    if budget.pk is None and of(actor).count() >= MAX_BUDGETS:
        raise invalid(f"An organization has at most {MAX_BUDGETS} budgets.", "name")
    values = {"amount": amount or budget.amount, "currency": currency or budget.currency, "per": per or budget.per}
    for key in (key for key, value in values.items() if not value):
        raise invalid(f"A new budget needs its {key}.", key)
    values["per_call"] = budget.per_call if per_call is None else per_call
    values |= {key: money.written(values[key], values["currency"]) for key in ("amount", "per_call") if values[key]}
    covered = budget.agents if agents is None else _ids(actor, agents)
    if budget.pk and covered != budget.agents:
        audit.record(actor, "budget.saved", name, agents=agents)
        Budget.objects.filter(pk=budget.pk).update(agents=covered)
    budget.agents = covered
    audit.change(actor, "budget.saved", name, budget, **values)
    Budget.objects.filter(pk=budget.pk).update(look_at=timezone.now())
    return budget


def _ids(actor: Principal, names: list[str]) -> list[int] | None:
    if not names or EVERY_AGENT in names:
        return None
    known = dict(access.agents(actor).values_list("slug", "pk"))
    slugs = [access.normal(each).removeprefix(f"{actor.organization.slug}/") for each in names if each != NO_AGENT]
    for slug in (each for each in slugs if each not in known):
        raise invalid(f"There is no agent '{slug}' in {actor.organization}.{suggestion(slug, list(known))}", "agents")
    return sorted({known[each] for each in slugs})


@transaction.atomic
def remove_budget(actor: Principal, budget: Budget) -> None:
    actor.must_manage(budget.organization_id)
    charges.lock_spending(actor.organization.pk)
    audit.record(actor, "budget.removed", budget)
    Budget.objects.filter(pk=budget.pk).delete()
    notices.clear(actor.organization, "budget_low", budget.pk)
