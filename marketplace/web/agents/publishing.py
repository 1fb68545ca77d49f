"""An agent as a drive-thru: the steps to go live, its listing's settings, and withdrawing it."""

from functools import partial
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.utils import timezone

from accounts import access
from accounts.models import Agent
from accounts.principals import Principal
from delegation.models import Connection
from delegation.reports import open_calls
from drivethru import grants, kinds
from drivethru.actions import buyer_notices, listings
from drivethru.models import Access, Binding, Customer, CustomerInvitation, Listing, Standing, Visibility
from marketplace.web.agents import pages
from marketplace.web.agents.capabilities import Toggles
from marketplace.web.forms import EditForm, posted
from marketplace.web.pagination import page_of
from marketplace.web.typed_fields import quota_fields, quota_of

_VISIBILITY: dict[str, tuple[str, str]] = {
    Visibility.PUBLIC: ("Public", "In the directory, for anyone to find."),
    Visibility.UNLISTED: ("Unlisted", "Not in the directory. Anyone who has its address can see it."),
    Visibility.PRIVATE: ("Private", "Only the customers that you add or invite can see or call it."),
}
_ACCESS: dict[str, tuple[str, str]] = {
    Access.OPEN: ("Open", "Any organization that can see it may bind an agent and call."),
    Access.ON_REQUEST: ("On request", "An organization asks, and you accept or refuse."),
}
_OLDEST_REQUESTS = 25
_MOST_YET_TO_ACCEPT = 100


class ListingForm(EditForm):
    rare = ("chat_tools", "quota_calls", "quota_per")
    visibility = forms.ChoiceField(label="Who sees it", widget=forms.RadioSelect, choices=pages.described(_VISIBILITY))
    access = forms.ChoiceField(label="Who may call it", widget=forms.RadioSelect, choices=pages.described(_ACCESS))
    tags = forms.CharField(label="Tags", required=False, help_text="With commas between, such as apparel, wholesale.")
    chat_tools = forms.MultipleChoiceField(
        label="Tools for chat with outsiders",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="The model may use these while it serves an outside caller, though they were not granted to them.",
    )

    def clean_tags(self) -> list[str]:
        return str(self.cleaned_data["tags"]).split(",")


def _listing(agent: Agent) -> Listing:
    """The agent's listing, or an unsaved one if it never had one, so that opening the page writes nothing."""
    return Listing.objects.filter(pk=agent.pk).first() or Listing(agent=agent)


def _summary(agent: Agent) -> dict[str, Any]:
    listing = _listing(agent)
    return {
        "listing": listing,
        "visibility": _VISIBILITY[listing.visibility],
        "access": _ACCESS[listing.access],
        "published": [each for each in grants.capabilities(agent).values() if each.published],
        "warnings": listings.warnings(agent),
        "suppliers": Binding.objects.filter(agent=agent, target__deleted=False).select_related("target").order_by("id"),
        "colleagues": Connection.objects.filter(agent=agent, target__deleted=False)
        .select_related("target")
        .order_by("id"),
    }


@pages.agent_view
def index(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    if not access.sees_private_setup(actor):
        return pages.tab(request, agent, "publishing", **_summary(agent))
    entries = Customer.objects.filter(listing=agent.pk).select_related("organization")
    return pages.tab(
        request,
        agent,
        "publishing",
        requests=entries.filter(standing=Standing.REQUESTED).order_by("id")[:_OLDEST_REQUESTS],
        page=page_of(
            request, entries.exclude(standing=Standing.REQUESTED).order_by("standing", "organization__slug"), 50
        ),
        invitations=CustomerInvitation.objects.filter(listing=agent.pk, used_at=None).order_by("email"),
        yet_to_accept=buyer_notices.yet_to_accept(agent)[:_MOST_YET_TO_ACCEPT],
        now=timezone.now(),
        **_summary(agent),
    )


@pages.agent_manager_view
def edit(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    listing = _listing(agent)
    initial = {key: getattr(listing, key) for key in ("visibility", "access", "chat_tools")}
    initial |= {f"quota_{key}": value for key, value in listing.quota.items()}
    form = ListingForm(posted(request), initial=initial | {"tags": ", ".join(listing.tags)})
    form.fields |= quota_fields("For each outside organization. Empty is no quota. A customer can have its own.")
    tools = [name for name, each in grants.capabilities(agent).items() if not each.is_chat]
    if kinds.of(agent.runtime).is_hosted and tools:
        form.fields["chat_tools"].choices = [(name, name) for name in tools]  # type: ignore[attr-defined]
    else:
        del form.fields["chat_tools"]
    if form.is_valid():
        save = partial(listings.publish, actor, agent, quota=quota_of(form.cleaned_data), **form.cleaned_data)
        if form.save_once_accepted(agent, save):
            return pages.done(request, agent, "publishing/", "The listing is saved.")
    return pages.form_page(request, agent, "publishing/", form, title="Listing settings")


@pages.agent_manager_view
def choose(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    form = Toggles(posted(request), agent)
    form.ask_about_pins()
    if kinds.of(agent.runtime).is_hosted:
        form.ask_about_colleagues()
    if form.is_valid() and form.save(actor):
        return redirect(f"{request.path}review/")
    return render(request, "agent/choose.html", {"agent": agent, "form": form}, status=form.status)


@pages.agent_manager_view
def review(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    summary = _summary(agent)
    listing, offer = summary["listing"], [(each.name, each.effect, each.approval) for each in summary["published"]]
    form = EditForm(posted(request), state=[agent.name, agent.description, listing.visibility, listing.access, offer])
    if form.is_valid():
        if listings.publish(actor, agent, live=True).taken_down:
            return redirect(f"{agent.get_absolute_url()}publishing/")
        return pages.done(request, agent, "listing/", f"{agent.name} is live.")
    return render(request, "agent/review.html", {"agent": agent, "form": form, **summary}, status=form.status)


@pages.agent_manager_view
def withdraw(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    if request.method == "POST":
        listings.publish(actor, agent, live=False)
        return pages.done(request, agent, "publishing/", f"{agent.name} is withdrawn.")
    stops = ["It leaves the directory, and no other organization can call it."]
    if bound := Binding.objects.filter(target=agent).count():
        stops.append(f"{bound} bound agent{pluralize(bound, ' loses,s lose')} access until you publish it again.")
    if open_calls.waiting_at([agent]).exists():  # Trying it out takes as long as telling every buyer.
        stops += open_calls.consequences_of([agent], partial(listings.publish, actor, agent, live=False))
    stops += ["Calls that were sent already go on.", "Its settings and customers are kept."]
    return pages.confirm(request, agent, "publishing/", title=f"Withdraw {agent.name}?", stops=stops, submit="Withdraw")
