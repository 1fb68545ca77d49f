"""An organization's budgets."""

from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, Self

from pydantic import model_validator

from accounts.models import Agent, Organization
from accounts.parts.base import filled
from accounts.parts.lists import ListPart
from accounts.parts.permissions import BEFORE, Permission, Safeguard
from accounts.parts.plans import Plan
from accounts.parts.stored import OwnedRows, Stored
from accounts.principals import Principal
from delegation.actions import budgets
from delegation.models import Budget
from delegation.models.wiring import names
from delegation.parts.field_types import PERIODS_IN_A_MONTH, BudgetPer
from drivethru.protocol import money
from marketplace.lib.validation.specs import Amount, Currency, Spec, checked


class BudgetSpec(Spec):
    name: Annotated[str, checked(budgets.check_name)]
    amount: Amount | None = None
    currency: Currency | None = None
    per: BudgetPer | None = None
    per_call: Amount | None = None
    agents: list[str] | None = None
    suppliers: list[str] | None = None

    @model_validator(mode="after")
    def _write_amounts_as_stored(self) -> Self:
        for key in (key for key in ("amount", "per_call") if getattr(self, key) and self.currency):
            setattr(self, key, money.written(getattr(self, key), self.currency or ""))
        return self


def _slugs_by_id(stored: Stored, organization_id: int) -> dict[int, str]:
    return dict(Agent.objects.filter(organization=organization_id, deleted=False).values_list("pk", "slug"))


def budget_entry(stored: Stored, row: Budget) -> dict[str, Any]:
    entry = filled(name=row.name, amount=row.amount, currency=row.currency, per=row.per, per_call=row.per_call)
    if row.agents is not None:
        slugs = stored.once(_slugs_by_id, row.organization_id)
        entry["agents"] = [slugs[pk] for pk in row.agents if pk in slugs]
    return entry if row.suppliers is None else entry | {"suppliers": row.suppliers}


def _still_exists(agent: Agent) -> bool:
    return Agent.objects.filter(pk=agent.pk, deleted=False).exists()


def _suppliers_no_longer_counted(earlier: Budget, now: Budget) -> Iterator[str]:
    if now.suppliers is None:
        return
    if earlier.suppliers is None:
        yield f"The budget {now.name} no longer counts orders at every supplier."
    elif lost := [each for each in earlier.suppliers if not any(names(one, each) for one in now.suppliers)]:
        yield f"The budget {now.name} no longer counts orders at {', '.join(lost)}."


class Budgets(ListPart[Organization, Budget, BudgetSpec]):
    key, noun, belongs_to = "budgets", "budget", Organization
    entry_spec, identity_keys, limit = BudgetSpec, ("name",), budgets.MAX_BUDGETS
    owned_rows = OwnedRows(Budget.objects.all(), "organization_id")
    address_keys, capability_references, customer_data = (), (), None  # An export names agents by their slugs.

    def save_entry(self, plan: Plan[Organization], entry: BudgetSpec) -> None:
        budgets.save_budget(plan.actor, **entry.given())

    def export_entry(self, stored: Stored, reader: Principal, row: Budget) -> dict[str, Any]:
        return budget_entry(stored, row)

    def remove(self, actor: Principal, owner: Organization, row: Budget) -> None:
        budgets.remove_budget(actor, row)

    def permissions(self, stored: Stored, owner: Organization) -> Iterator[Permission]:
        for row in self.rows(stored, owner):
            budget = ("budget", row.name)
            yield Safeguard(budget, f"The budget {row.name} is gone, so it stops no order.")
            yield Safeguard(
                (*budget, row.currency),
                f"The budget {row.name} no longer counts orders in {row.currency}.",
                widens=f"A budget is raised. It was {BEFORE}. It becomes {row}.",
                description=str(row),
                bounds={
                    "amount": Decimal(row.amount),
                    "per_call": Decimal(row.per_call or row.amount),
                    "per": PERIODS_IN_A_MONTH[row.per],
                },
                within=budget,
            )
            for agent in (each for each in stored.agents if each.organization_id == owner.pk and row.covers(each.pk)):
                text = f"The budget {row.name} no longer covers {agent}."
                yield Safeguard((*budget, agent.pk), text, within=budget, only_if=partial(_still_exists, agent))
            if row.agents is None:
                text = f"The budget {row.name} no longer covers people's own orders."
                yield Safeguard((*budget, "people"), text, within=budget)
            yield Permission(
                (*budget, "suppliers"), state=row, loosened_since=partial(_suppliers_no_longer_counted, now=row)
            )

    def warnings(self, owner: Organization) -> Iterator[str]:
        stored = Stored.of(owner)
        for row in self.rows(stored, owner):
            if budget_entry(stored, row).get("agents") == []:
                yield f"The budget {row.name} of {owner} covers nobody. Give it agents, or remove it."
            if row.suppliers == []:
                yield f"The budget {row.name} of {owner} counts no supplier. Give it suppliers, or remove it."
