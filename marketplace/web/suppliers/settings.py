"""What a buyer states about an outside supplier, and removing one."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse

from accounts.models import Agent
from accounts.names import MAX_NAME
from accounts.principals import Principal
from delegation.actions import deletion, suppliers
from delegation.runner import supplier_sources
from drivethru import grants
from drivethru.actions import listings, offer_changes, upstreams
from drivethru.effects import EFFECTS
from marketplace.web.agents import pages
from marketplace.web.confirmation import Deletion
from marketplace.web.forms import EditForm, posted


class SupplierForm(EditForm):
    name = forms.CharField(label="Name", max_length=MAX_NAME)
    honours_tests = forms.BooleanField(
        label="It places no real order for a call that is marked as a test",
        required=False,
        help_text="Tick this only if the supplier has told you so. Otherwise a test order to it is refused.",
    )

    def __init__(self, data: QueryDict | None, actor: Principal, supplier: Agent) -> None:
        self.actor, self.supplier = actor, supplier
        self.sources = list(upstreams.upstreams(supplier))
        self.is_site = any(each.source.shares_orders for each in self.sources)
        self.may_state = not self.is_site and suppliers.may_state_prices(actor)
        self.capabilities = [each for each in grants.capabilities(supplier).values() if each.published]
        effects = {f"effect-{each.pk}": each.own_effect for each in self.capabilities if self.may_state}
        super().__init__(data, initial={"name": supplier.name, "honours_tests": supplier.honours_tests, **effects})
        self.fields |= {name: forms.ChoiceField(choices=EFFECTS) for name in effects}
        if self.is_site:
            del self.fields["honours_tests"]

    def rows(self) -> list[dict[str, object]]:
        return [
            {"capability": each, "effect": self.may_state and self[f"effect-{each.pk}"]} for each in self.capabilities
        ]

    def write(self) -> None:
        actor, supplier, given = self.actor, self.supplier, self.cleaned_data
        suppliers.describe(actor, supplier, name=given["name"])
        if "honours_tests" in given:
            suppliers.set_honours_tests(actor, supplier, given["honours_tests"])
        with suppliers.changed_by_buyer(actor, supplier), offer_changes.together():
            for each in self.capabilities if self.may_state else ():
                if (effect := given[f"effect-{each.pk}"]) != each.own_effect:
                    listings.set_capability(actor, supplier, each.name, effect=effect)


@pages.agent_manager_view
def edit(request: HttpRequest, actor: Principal, supplier: Agent) -> HttpResponse:
    form = SupplierForm(posted(request), actor, supplier)
    if form.is_valid() and form.save_once_accepted([actor.organization], form.write):
        return pages.done(request, supplier, "settings/", "The supplier is saved.")
    sources = [(each, each.source.shown_config) for each in form.sources]
    warnings = [*listings.warnings(supplier), *supplier_sources.warnings(supplier)]
    context = {"agent": supplier, "form": form, "sources": sources, "warnings": warnings}
    return render(request, "supplier/settings.html", context, status=form.status)


@pages.agent_manager_view
def remove(request: HttpRequest, actor: Principal, supplier: Agent) -> HttpResponse:
    form = Deletion(request, "supplier", supplier.slug, supplier.address)
    if form.is_valid():
        with form.refusals():
            suppliers.remove_supplier(actor, supplier)
            messages.success(request, f"{supplier.name} is removed.")
            return redirect(reverse("directory"))
    found = deletion.dependents([supplier])
    is_site = any(each.source.shares_orders for each in upstreams.upstreams(supplier))
    stops = {
        f"These lose their binding to it: {', '.join(found.callers)}.": found.callers,
        f"Its open calls are canceled: {found.open_calls}.": found.open_calls,
        "Updates and claims no longer cross between the two sites, for earlier orders too.": is_site,
        "Your credential for it, and the prices that you set, are forgotten. Its orders stay on record.": True,
        f"The short name {supplier.slug} cannot be used again.": True,
    }
    words = {"title": f"Remove {supplier.name}?", "stops": [each for each, applies in stops.items() if applies]}
    return pages.confirm(request, supplier, "settings/", form, submit="Remove supplier", **words)
