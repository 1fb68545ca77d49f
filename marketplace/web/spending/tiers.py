"""Adding, changing and removing an approval tier."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render

from accounts.models import Role
from accounts.principals import Principal
from delegation.actions import approval_tiers
from delegation.actions.approval_tiers import PAGE
from delegation.models import ApprovalTier
from delegation.money import tiers
from marketplace.lib.errors import one
from marketplace.web import session
from marketplace.web.confirmation import confirm
from marketplace.web.forms import EditForm, posted
from marketplace.web.typed_fields import AmountField, CurrencyField, NumberField, read_amounts

_INTRO = "It applies whether an agent or a person orders, until a higher tier does. Whoever asked never signs."


class TierForm(EditForm):
    over = AmountField(label="For an order over")
    currency = CurrencyField()
    approvers = forms.MultipleChoiceField(
        label="Who may sign",
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Tick at least one person."},
    )
    needs = NumberField(
        label="How many of them must sign",
        whole=True,
        least=1,
        initial=1,
        help_text="An agent's key names no person, so whoever holds one could sign for its order. Two prevent that.",
    )

    def __init__(self, data: QueryDict | None, actor: Principal, tier: ApprovalTier | None) -> None:
        initial: dict[str, Any] = {key: getattr(tier, key) for key in ("over", "currency", "needs") if tier}
        super().__init__(data, initial=initial | ({"approvers": tier.emails} if tier else {}))
        self.actor, self.tier = actor, tier
        acting = actor.organization.memberships.exclude(role=Role.AUDITOR).order_by("user__email")
        emails = acting.values_list("user__email", flat=True)
        self.fields["approvers"].choices = [(each, each) for each in emails]  # type: ignore[attr-defined]

    def clean(self) -> dict[str, Any]:
        given = super().clean()
        read_amounts(self, given.get("currency", ""))
        if not (self.errors or self.tier) and (
            same := approval_tiers.find(self.actor, given["over"], given["currency"])
        ):
            self.add_error("over", f"There is a tier {same} already. Edit that one, or give another amount.")
        return given


@session.manager
def edit(request: HttpRequest, actor: Principal, pk: int | None = None) -> HttpResponse:
    actor.must_own()
    tier = None if pk is None else one(approval_tiers.of(actor).filter(pk=pk), "approval tier")
    form = TierForm(posted(request), actor, tier)
    if form.is_valid():
        save = partial(approval_tiers.save_tier, actor, **form.cleaned_data, tier=tier)
        if form.save_once_accepted([actor.organization], save):
            messages.success(request, "The tier is saved, and its approvers are told.")
            return redirect(PAGE)
    words = (
        {"title": f"The tier {tier}", "remove": "Remove tier"} if tier else {"title": "New tier", "submit": "Add tier"}
    )
    context = {"form": form, "cancel": PAGE, "intro": _INTRO, **words}
    return render(request, "spending/form.html", context, status=form.status)


@session.manager
def remove(request: HttpRequest, actor: Principal, pk: int) -> HttpResponse:
    actor.must_own()
    every = list(approval_tiers.of(actor))
    tier = one((each for each in every if each.pk == pk), "approval tier")
    if request.method == "POST":
        approval_tiers.remove_tier(actor, tier)
        messages.success(request, f"The tier {tier} is removed.")
        return redirect(PAGE)
    stops = [*tiers.loosenings(every, [each for each in every if each != tier])]
    stops.append("The same holds at once for approvals that are open. Its approvers are told.")
    return confirm(request, PAGE, title=f"Remove the tier {tier}?", stops=stops, submit="Remove")
