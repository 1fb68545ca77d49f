"""Adding, changing and removing a budget."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render

from accounts import access
from accounts.models import Agent, Organization
from accounts.principals import Principal
from delegation.actions import budgets
from delegation.models import Budget
from marketplace.lib.errors import one
from marketplace.web import session
from marketplace.web.confirmation import confirm
from marketplace.web.forms import EditForm, posted
from marketplace.web.typed_fields import PER_CHOICES, AmountField, CurrencyField, read_amounts

_BACK = "/spending/"


class BudgetForm(EditForm):
    name = forms.CharField(label="Name", help_text="Such as workwear.")
    amount = AmountField(label="Amount")
    currency = CurrencyField()
    per = forms.ChoiceField(label="For each", choices=PER_CHOICES, initial="month")
    per_call = AmountField(label="Most for one call (optional)", required=False)
    agents = forms.MultipleChoiceField(
        label="Agents that it covers",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="With none ticked, it covers every agent, also those that you add later.",
    )

    def __init__(self, data: QueryDict | None, actor: Principal, budget: Budget | None = None) -> None:
        self.watched = list(access.agents(actor))
        initial = {key: getattr(budget, key) for key in ("amount", "currency", "per", "per_call") if budget}
        choices = [(each.slug, each.name) for each in self.watched]
        if budget and budget.agents is not None:
            initial["agents"] = [each.slug for each in self.watched if each.pk in budget.agents] or [budgets.NO_AGENT]
            if initial["agents"] == [budgets.NO_AGENT]:
                choices.insert(0, (budgets.NO_AGENT, "Nobody, because the agents that it covered were deleted"))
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

    def save(self, actor: Principal, name: str) -> bool:
        values = {key: value for key, value in self.cleaned_data.items() if key != "name"}
        owners: list[Agent | Organization] = [actor.organization, *self.watched]
        return self.save_once_accepted(owners, partial(budgets.save_budget, actor, name, **values))


def _page(request: HttpRequest, form: BudgetForm, **words: Any) -> HttpResponse:
    intro = "Within it, orders go out unasked. Past it, and for an order with no price, a person decides."
    return render(
        request, "spending/form.html", {"form": form, "cancel": _BACK, "intro": intro, **words}, status=form.status
    )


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
    return _page(request, form, title=f"The budget {budget.name}", remove="Remove budget")


@session.manager
def remove(request: HttpRequest, actor: Principal, pk: int) -> HttpResponse:
    budget = one(budgets.of(actor).filter(pk=pk), "budget")
    if request.method == "POST":
        budgets.remove_budget(actor, budget)
        messages.success(request, f"The budget {budget.name} is removed.")
        return redirect(_BACK)
    stops = [
        "It no longer stops any order, so the agents that it covers may spend more unasked.",
        "What they have spent stays on record.",
    ]
    return confirm(request, _BACK, title=f"Remove the budget {budget.name}?", stops=stops, submit="Remove")
