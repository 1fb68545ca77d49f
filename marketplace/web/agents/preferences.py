"""What an agent keeps about each customer, from the publisher's side."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse

from accounts.models import Agent, Organization
from accounts.principals import Principal
from drivethru.actions import preferences
from drivethru.models import Preference
from marketplace.lib import jsonio
from marketplace.lib.errors import Refusal
from marketplace.web.agents import pages
from marketplace.web.agents.terms import as_text
from marketplace.web.forms import EditForm, posted
from marketplace.web.paging import page_of

_TAB = "preferences/"


class TextValue(EditForm):
    value = forms.CharField(label="Value", widget=forms.Textarea({"rows": 3}))

    def clean_value(self) -> Any:
        return self.cleaned_data["value"].replace("\r\n", "\n")


class DataValue(EditForm):
    value = forms.CharField(
        label="Value",
        help_text="The agent keeps this one as JSON.",
        widget=forms.Textarea({"rows": 5, "class": "mono"}),
    )

    def clean_value(self) -> Any:
        try:
            return jsonio.loads(self.cleaned_data["value"])
        except Refusal:
            raise forms.ValidationError('Write it as JSON, such as 12, true or "some text".') from None


def _preference(agent: Agent, pk: int) -> Preference:
    return pages.one(Preference.objects.filter(agent=agent, pk=pk), "preference")


@pages.seen
def index(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    kept = Preference.objects.filter(agent=agent)
    known = list(Organization.objects.filter(pk__in=kept.values("customer")).order_by("slug"))
    chosen = next((each for each in known if each.slug == request.GET.get("customer")), None)
    rows = (kept.filter(customer=chosen) if chosen else kept).select_related("customer")
    page = page_of(request, rows.order_by("customer__slug", "key"), 100)
    return pages.tab(request, agent, "preferences", page=page, customers=known, chosen=chosen)


@pages.managed
def correct(request: HttpRequest, actor: Principal, agent: Agent, pk: int) -> HttpResponse:
    kept = _preference(agent, pk)
    form = (TextValue if isinstance(kept.value, str) else DataValue)(
        posted(request), initial={"value": as_text(kept.value)}
    )
    if form.is_valid():
        with form.refusals():
            preferences.correct(actor, agent, kept.customer_id, kept.key, form.cleaned_data["value"])
            return pages.done(request, agent, _TAB, "The preference is saved.")
    intro = f"Kept about {kept.customer.name}, who can read and correct it too."
    return pages.form_page(request, agent, _TAB, form, title=f"Correct {kept.key}", intro=intro)


@pages.managed
def delete(request: HttpRequest, actor: Principal, agent: Agent, pk: int) -> HttpResponse:
    kept = _preference(agent, pk)
    if request.method == "POST":
        preferences.correct(actor, agent, kept.customer_id, kept.key, None)
        return pages.done(request, agent, _TAB, "The preference is deleted.")
    text = f"{agent.name} no longer gets it with calls for {kept.customer.name}."
    return pages.confirm(request, agent, _TAB, title=f"Delete {kept.key}?", text=text, submit="Delete preference")
