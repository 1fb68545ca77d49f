"""Setting and removing an organization's budgets."""

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts import access, audit, notices
from accounts.models import Organization
from accounts.names import SUPPLIERS
from accounts.principals import Principal
from delegation.models import Budget
from delegation.money import charges
from drivethru import grants
from drivethru.models import Binding
from drivethru.protocol import money
from marketplace.lib.errors import invalid
from marketplace.lib.validation.parsing import suggestion

MAX_BUDGETS = 100
ALL = "*"
_MOST_SUPPLIERS = 200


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
    suppliers: list[str] | None = None,
) -> Budget:
    """Whatever is None keeps its value. An empty `per_call` is none, and `*` among `agents` or `suppliers` is all."""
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
    covered = {
        "agents": budget.agents if agents is None else _ids(actor, agents),
        "suppliers": budget.suppliers if suppliers is None else _suppliers(actor, suppliers, budget.suppliers or []),
    }
    if budget.pk and list(covered.values()) != [budget.agents, budget.suppliers]:
        named = {"agents": agents, "suppliers": suppliers}
        audit.record(actor, "budget.saved", name, **{key: each for key, each in named.items() if each is not None})
        Budget.objects.filter(pk=budget.pk).update(**covered)
    budget.agents, budget.suppliers = covered.values()
    audit.change(actor, "budget.saved", name, budget, **values)
    Budget.objects.filter(pk=budget.pk).update(look_at=timezone.now())
    return budget


def _ids(actor: Principal, names: list[str]) -> list[int] | None:
    if ALL in names:
        return None
    known = dict(access.agents(actor).values_list("slug", "pk"))
    slugs = [access.normal(each).removeprefix(f"{actor.organization.slug}/") for each in names]
    for slug in (each for each in slugs if each not in known):
        raise invalid(f"There is no agent '{slug}' in {actor.organization}.{suggestion(slug, list(known))}", "agents")
    return sorted({known[each] for each in slugs})


def _suppliers(actor: Principal, given: list[str], stored: list[str]) -> list[str] | None:
    """A misspelt supplier is refused, since the budget would then count nothing."""
    if ALL in (wanted := sorted({access.normal(each).strip("/") for each in given})):
        return None
    if len(wanted) > _MOST_SUPPLIERS:
        raise invalid(f"A budget names at most {_MOST_SUPPLIERS} suppliers.", "suppliers")
    bindings = Binding.objects.filter(agent__organization=actor.organization)
    bound = set(bindings.values_list("target__address", flat=True))
    for name in (each for each in wanted if each not in {*stored, *bound} and not _is_supplier(actor, each)):
        known = sorted(bound | {each.partition("/")[0] for each in bound})
        raise invalid(f"There is no supplier '{name[:100]}'.{suggestion(name, known)}", "suppliers")
    return wanted


def _is_supplier(actor: Principal, name: str) -> bool:
    if not name.isprintable() or name.partition("/")[0] == actor.organization.slug:
        return False
    if "/" not in name:
        is_for_outside_suppliers = name == actor.organization.slug + SUPPLIERS
        return is_for_outside_suppliers or Organization.objects.filter(slug=name, deleted=False).exists()
    listed = grants.live_listings().filter(agent__address=name)
    return any(each.is_visible for each in grants.offers_to(listed, actor.organization.pk))


@transaction.atomic
def remove_budget(actor: Principal, budget: Budget) -> None:
    actor.must_manage(budget.organization_id)
    charges.lock_spending(actor.organization.pk)
    audit.record(actor, "budget.removed", budget)
    Budget.objects.filter(pk=budget.pk).delete()
    notices.clear(actor.organization, "budget_low", budget.pk)
