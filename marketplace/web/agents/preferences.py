"""What an agent keeps about each customer, from the publisher's side."""

from django.http import HttpRequest, HttpResponse

from accounts.models import Agent, Organization
from accounts.principals import Principal
from drivethru.actions import preferences
from drivethru.models import Preference
from marketplace.lib.errors import one
from marketplace.web.agents import pages
from marketplace.web.pagination import page_of
from marketplace.web.preference_form import Correction

_TAB = "preferences/"


def _preference(agent: Agent, pk: int) -> Preference:
    return one(Preference.objects.filter(agent=agent, pk=pk), "preference")


@pages.agent_manager_view
def index(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    kept = Preference.objects.filter(agent=agent)
    known = list(Organization.objects.filter(pk__in=kept.values("customer")).order_by("slug"))
    chosen = next((each for each in known if each.slug == request.GET.get("customer")), None)
    rows = (kept.filter(customer=chosen) if chosen else kept).select_related("customer")
    page = page_of(request, rows.order_by("customer__slug", "key"), 100)
    return pages.tab(request, agent, "preferences", page=page, customers=known, chosen=chosen)


@pages.agent_manager_view
def correct(request: HttpRequest, actor: Principal, agent: Agent, pk: int) -> HttpResponse:
    kept = _preference(agent, pk)
    form = Correction(request, kept.value)
    if form.is_valid():
        with form.refusals():
            preferences.correct(actor, agent, kept.customer_id, kept.key, form.cleaned_data["value"])
            return pages.done(request, agent, _TAB, "The preference is saved.")
    intro = f"Kept about {kept.customer.name}, who can read and correct it too."
    return pages.form_page(request, agent, _TAB, form, title=f"Correct {kept.key}", intro=intro)


@pages.agent_manager_view
def delete(request: HttpRequest, actor: Principal, agent: Agent, pk: int) -> HttpResponse:
    kept = _preference(agent, pk)
    if request.method == "POST":
        preferences.correct(actor, agent, kept.customer_id, kept.key, None)
        return pages.done(request, agent, _TAB, "The preference is deleted.")
    text = f"{agent.name} no longer gets it with calls for {kept.customer.name}."
    return pages.confirm(request, agent, _TAB, title=f"Delete {kept.key}?", text=text, submit="Delete preference")
