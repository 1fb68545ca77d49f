"""Adding, changing and removing a budget."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import uuid4

from django import forms
from django.contrib import messages
from django.core.exceptions import NON_FIELD_ERRORS
from django.db import transaction
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from accounts import access
from accounts.models import Agent, Organization
from accounts.principals import Principal
from delegation import policy
from delegation.actions import approval_tiers, budgets
from delegation.engine import forecast
from delegation.models import Budget
from delegation.money import tiers
from delegation.money.periods import BUDGET_PERS
from drivethru.models import Binding
from marketplace.lib.errors import Refusal, one
from marketplace.web import idempotency, session
from marketplace.web.confirmation import confirm
from marketplace.web.forms import EditForm, posted
from marketplace.web.typed_fields import AmountField, CurrencyField, read_amounts

_BACK = approval_tiers.PAGE
_NOBODY = "(nobody)"
_MOST_BINDINGS, _MOST_NAMED = 30, 8
_COUNTS = "Within it, these go out without asking you: {}."
_ASKS = "These need an approval on your side, whatever is left: {}."
_OTHER_CURRENCY = "Your suppliers charge in {}, and a budget converts nothing. So one in {} would count no order."
_DOES_NOT_COUNT = "It does not count or stop these: {}."


class BudgetForm(EditForm):
    name = forms.CharField(label="Name", help_text="Such as workwear.")
    amount = AmountField(label="Amount")
    currency = CurrencyField()
    per = forms.ChoiceField(
        label="For each",
        choices=[(each, each.capitalize()) for each in BUDGET_PERS],
        initial="month",
        help_text="It goes by the calendar, in UTC. A week starts on Monday.",
    )
    per_call = AmountField(label="Most for one call (optional)", required=False)
    agents = forms.MultipleChoiceField(
        label="Agents that it covers",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="With none ticked, it covers every agent, also those that you add later, and people's own orders.",
    )
    suppliers = forms.CharField(
        label="Only at these suppliers (optional)",
        required=False,
        help_text="Organizations such as northwind, or addresses such as northwind/orders, with commas between them.",
        widget=forms.TextInput({"autocapitalize": "none", "spellcheck": "false"}),
    )

    def __init__(self, data: QueryDict | None, actor: Principal, budget: Budget | None = None) -> None:
        self.watched = list(access.agents(actor))
        initial = {key: getattr(budget, key) for key in ("amount", "currency", "per", "per_call") if budget}
        choices = [(each.slug, each.name) for each in self.watched]
        if budget and budget.agents is not None:
            initial["agents"] = [each.slug for each in self.watched if each.pk in budget.agents] or [_NOBODY]
            if initial["agents"] == [_NOBODY]:
                choices.insert(0, (_NOBODY, "Nobody"))
        if budget and budget.suppliers is not None:
            initial["suppliers"] = ", ".join(budget.suppliers) or _NOBODY
        super().__init__(data, initial=initial)
        self.fields["agents"].choices = choices  # type: ignore[attr-defined]
        if budget:
            del self.fields["name"]
        if not choices:
            del self.fields["agents"]

    def clean(self) -> dict[str, Any]:
        given = super().clean()
        read_amounts(self, given.get("currency", ""))
        return given

    def write(self, actor: Principal, name: str) -> None:
        given = {key: value for key, value in self.cleaned_data.items() if key != "name"}
        named = {"agents": given.get("agents"), "suppliers": re.findall(r"[^\s,;]+", given["suppliers"])}
        given |= {key: [each for each in names or [budgets.ALL] if each != _NOBODY] for key, names in named.items()}
        budgets.save_budget(actor, name, **given)

    def save(self, actor: Principal, name: str) -> bool:
        owners: list[Agent | Organization] = [actor.organization, *self.watched]
        return self.save_once_accepted(owners, partial(self.write, actor, name))


def _page(request: HttpRequest, form: BudgetForm, **words: Any) -> HttpResponse:
    intro = "It counts what you order at other organizations. For an order that would pass it, a person decides."
    return render(
        request, "spending/budget.html", {"form": form, "cancel": _BACK, "intro": intro, **words}, status=form.status
    )


@transaction.atomic
def _what_it_would_do(actor: Principal, form: BudgetForm, name: str) -> list[str]:
    """Saves the budget, asks the engine about each bound capability that it covers, and takes the budget back."""
    form.write(actor, name)
    budget, found = budgets.of(actor).get(name=name), defaultdict[str, list[str]](list)
    currencies = set[str]()
    bindings = Binding.objects.filter(agent__in=[each for each in form.watched if budget.covers(each.pk)])
    for binding in bindings.select_related("agent__organization", "target").order_by("id")[:_MOST_BINDINGS]:
        with suppress(Refusal):
            granted = policy.grant(Principal.of_agent(binding.agent), binding.target.address)
            for capability, each in forecast.of(binding.agent, granted, granted.capabilities).items():
                offered = granted.capabilities[capability]
                currencies |= {offered.price["currency"]} if offered.price else set()
                if each.asks_buyer or offered.price or offered.effect != "read":
                    is_counted = offered.price.get("currency") == budget.currency
                    is_counted = is_counted and budget.covers(binding.agent_id, binding.target.address)
                    words = _ASKS if each.asks_buyer else _COUNTS if is_counted else _DOES_NOT_COUNT
                    found[words].append(f"{capability} at {binding.target}")
    has_tiers = tiers.of(actor.organization.pk).exists()
    transaction.set_rollback(True)
    sentences = [words.format(_listed(found[words])) for words in (_COUNTS, _ASKS, _DOES_NOT_COUNT) if found[words]]
    if currencies and budget.currency not in currencies:
        sentences.insert(0, _OTHER_CURRENCY.format(" and ".join(sorted(currencies)), budget.currency))
    if sentences and has_tiers:
        sentences.append("An order over an approval tier needs its signatures, whatever is left.")
    return sentences or ["The agents that it covers are not bound to anything that costs money or makes changes yet."]


def _listed(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:_MOST_NAMED]) + (" and others" if names[_MOST_NAMED:] else "")


@require_POST
@session.manager
@idempotency.handled_by_view
def summary(request: HttpRequest, actor: Principal) -> HttpResponse:
    """What the budget on the form would mean. It changes nothing."""
    budget = budgets.of(actor).filter(name=request.GET.get("name", "")).first()
    form, sentences = BudgetForm(request.POST, actor, budget), []
    form.fields.pop("name", None)
    if form.is_bound and not form.errors.keys() - {NON_FIELD_ERRORS}:
        with suppress(Refusal):
            sentences = _what_it_would_do(actor, form, budget.name if budget else uuid4().hex)
    return render(request, "spending/budget_summary.html", {"sentences": sentences})


@session.manager
def add(request: HttpRequest, actor: Principal) -> HttpResponse:
    form = BudgetForm(posted(request), actor)
    name = " ".join(form.cleaned_data["name"].split()) if form.is_valid() else ""
    if budgets.of(actor).filter(name=name).exists():
        form.add_error("name", "There is a budget of that name. Choose another, or edit that one.")
    if form.is_valid() and form.save(actor, name):
        messages.success(request, f"The budget {name} is added.")
        return redirect(_BACK)
    return _page(request, form, title="New budget", submit="Add budget")


@session.manager
def edit(request: HttpRequest, actor: Principal, pk: int) -> HttpResponse:
    budget = one(budgets.of(actor).filter(pk=pk), "budget")
    form = BudgetForm(posted(request), actor, budget)
    if form.is_valid() and form.save(actor, budget.name):
        messages.success(request, f"The budget {budget.name} is saved.")
        return redirect(_BACK)
    return _page(request, form, title=f"The budget {budget.name}", remove="Remove budget", name=budget.name)


@session.manager
def remove(request: HttpRequest, actor: Principal, pk: int) -> HttpResponse:
    budget = one(budgets.of(actor).filter(pk=pk), "budget")
    if request.method == "POST":
        budgets.remove_budget(actor, budget)
        messages.success(request, f"The budget {budget.name} is removed.")
        return redirect(_BACK)
    stops = [
        "It no longer stops any order, so those whom it covers may spend more unasked.",
        "What they have spent stays on record.",
    ]
    return confirm(request, _BACK, title=f"Remove the budget {budget.name}?", stops=stops, submit="Remove")
