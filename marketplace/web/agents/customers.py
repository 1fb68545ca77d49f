"""A drive-thru's customers: adding, inviting, deciding on requests, and blocking."""

from functools import partial

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from accounts import access, email_queue
from accounts.models import Agent
from accounts.principals import Principal
from delegation.reports import open_calls
from drivethru.actions import customers, listings
from drivethru.models import Customer, CustomerInvitation, Mode, Standing
from marketplace.lib.errors import Refusal, invalid, one
from marketplace.web.agents import pages
from marketplace.web.agents.customer_form import TermsForm
from marketplace.web.forms import EditForm, Form, posted

_TAB = "publishing/"


def _organization() -> forms.CharField:
    return forms.CharField(
        label="Organization",
        help_text="Its short name, which starts its agents' addresses: acme in acme/purchasing.",
        widget=forms.TextInput({"autocapitalize": "none", "autocomplete": "off"}),
    )


class NewCustomer(TermsForm):
    organization = _organization()


class Invitation(TermsForm):
    email = forms.CharField(label="Email", widget=forms.EmailInput({"autocomplete": "off"}))


class Block(Form):
    organization = _organization()


def _entry(agent: Agent, customer: str) -> Customer:
    return one(Customer.objects.filter(listing=agent.pk, organization__slug=customer), "customer")


@pages.agent_manager_view
def add(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    form = NewCustomer(posted(request), agent)
    if form.is_valid():
        with form.refusals(arguments="argument-0"):
            buyer = access.organization(form.cleaned_data["organization"])
            settled = Customer.objects.filter(standing__in=[Standing.ACCEPTED, Standing.BLOCKED])
            if entry := settled.filter(listing=agent.pk, organization=buyer).first():
                raise invalid(f"{buyer.name} is {entry.standing} already. Change that in the list.", "organization")
            save = partial(customers.set_customer, actor, agent, buyer, **form.terms())
            if form.save_once_accepted(agent, save, arguments="argument-0"):
                return pages.done(request, agent, _TAB, f"{buyer.name} is now a customer.")
    intro = "For an organization that is on this site already. Anyone else can be invited by email."
    return pages.form_page(
        request, agent, _TAB, form, "customer", title="Add a customer", intro=intro, submit="Add customer"
    )


@pages.agent_manager_view
def edit(request: HttpRequest, actor: Principal, agent: Agent, customer: str) -> HttpResponse:
    entry = _entry(agent, customer)
    form, buyer = TermsForm(posted(request), agent, entry), entry.organization
    if form.is_valid():
        save = partial(customers.set_customer, actor, agent, buyer, standing=entry.standing, **form.terms())
        if form.save_once_accepted(agent, save, arguments="argument-0"):
            return pages.done(request, agent, _TAB, f"The terms for {buyer.name} are saved.")
    return pages.form_page(request, agent, _TAB, form, "customer", title=f"Terms for {buyer.name}", entry=entry)


@pages.agent_manager_view
def go_live(request: HttpRequest, actor: Principal, agent: Agent, customer: str) -> HttpResponse:
    entry = _entry(agent, customer)
    buyer = entry.organization
    if request.method == "POST" or entry.mode == Mode.LIVE:
        customers.set_customer(actor, agent, buyer, standing=entry.standing, mode=Mode.LIVE)
        return pages.done(request, agent, _TAB, f"{buyer.name} is live.")
    stops = [
        "Its new calls can reach your live system, where its orders are real. It is told at once.",
        "An agent of theirs that was bound in test mode goes on testing until they accept the change.",
        "Its open test calls end as tests, and its test keys go on making tests.",
    ]
    return pages.confirm(request, agent, _TAB, title=f"Go live with {buyer.name}?", stops=stops, submit="Go live")


@require_POST
@pages.agent_manager_view
def decide(request: HttpRequest, actor: Principal, agent: Agent, customer: str, standing: str) -> HttpResponse:
    entry = _entry(agent, customer)
    buyer = entry.organization
    if entry.standing != request.POST.get("was"):
        messages.warning(request, f"Someone else decided first: {buyer.name} is {entry.standing}. Nothing was changed.")
        return redirect(pages.back(request, agent, _TAB))
    customers.set_customer(actor, agent, buyer, standing=standing)
    return pages.done(request, agent, _TAB, f"{buyer.name} is {standing}.")


@pages.agent_manager_view
def block(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    form = Block(posted(request), initial={"organization": request.GET.get("organization")})
    if form.is_valid():
        with form.refusals():
            buyer = access.organization(form.cleaned_data["organization"])
            customers.set_customer(actor, agent, buyer, standing=Standing.BLOCKED)
            return pages.done(request, agent, _TAB, f"{buyer.name} is blocked.")
    text = f"Its people and agents can no longer see or call {agent.name}. "
    text += "Their open calls are canceled, and their invitations withdrawn. Their terms are kept."
    return pages.confirm(request, agent, _TAB, form, title="Block an organization", text=text, submit="Block")


@pages.agent_manager_view
def remove(request: HttpRequest, actor: Principal, agent: Agent, customer: str) -> HttpResponse:
    entry = _entry(agent, customer)
    buyer, is_blocked = entry.organization, entry.standing == Standing.BLOCKED and not entry.organization.deleted
    verb, outcome = ("Unblock", "unblocked") if is_blocked else ("Remove", "removed")
    change = partial(customers.unblock if is_blocked else customers.remove_customer, actor, agent, buyer)
    form = EditForm(posted(request), state=entry.standing)
    if form.is_valid():
        change()
        return pages.done(request, agent, _TAB, f"{buyer.name} is {outcome}.")
    if is_blocked and entry.was_accepted:
        stops = ["It is a customer again, on the terms that it had."]
    else:
        stops = ["It is treated like any other organization: let in where access is open, and otherwise not."]
    if not is_blocked:
        stops.append("Its reference, capabilities and pinned values are forgotten. The pinned names stay reserved.")
    stops += open_calls.consequences_of([agent], change)
    return pages.confirm(request, agent, _TAB, form, title=f"{verb} {buyer.name}?", stops=stops, submit=verb)


@pages.agent_manager_view
def release_pin(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    pinned = listings.listing_of(agent).pinned
    name = one((each for each in pinned if each == request.GET.get("name")), "pinned argument")
    change = partial(customers.set_pinned, actor, agent, [each for each in pinned if each != name])
    if request.method == "POST":
        change()
        return pages.done(request, agent, _TAB, f"{name} is released.")
    stops = [*open_calls.consequences_of([agent], change), "Each customer's value for it is forgotten."]
    return pages.confirm(request, agent, _TAB, title=f"Release {name}?", stops=stops, submit="Release")


@pages.agent_manager_view
def invite(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    form = Invitation(posted(request), agent)
    if form.is_valid():
        email, links = access.normal(form.cleaned_data["email"]), list[str]()

        def send() -> None:
            links.append(customers.invite_customer(actor, agent, email=email, **form.terms()))

        if form.save_once_accepted(agent, send, arguments="argument-0"):
            title = "Invitation made" if email_queue.trouble() else "Invitation sent"
            return pages.form_page(request, agent, _TAB, form, "invited", title=title, email=email, link=links[0])
    intro = "They get a link that takes them through signing up to a customer on these terms."
    return pages.form_page(
        request, agent, _TAB, form, "customer", title="Invite a customer", intro=intro, submit="Send invitation"
    )


@require_POST
@pages.agent_manager_view
def withdraw_invitation(request: HttpRequest, actor: Principal, agent: Agent, pk: int) -> HttpResponse:
    invitation = one(CustomerInvitation.objects.filter(listing=agent.pk, used_at=None, pk=pk), "invitation")
    customers.withdraw_invitation(actor, invitation)
    return pages.done(request, agent, _TAB, f"The invitation to {invitation.email} is withdrawn.")


@require_POST
@pages.agent_manager_view
def resend_invitation(request: HttpRequest, actor: Principal, agent: Agent, pk: int) -> HttpResponse:
    invitation = one(CustomerInvitation.objects.filter(listing=agent.pk, used_at=None, pk=pk), "invitation")
    try:
        link = customers.invite_customer(actor, agent, email=invitation.email, **invitation.terms)
    except Refusal as refusal:
        messages.error(request, f"Nothing was sent to {invitation.email}. {refusal.detail}")
        return redirect(pages.back(request, agent, _TAB))
    return pages.form_page(
        request, agent, _TAB, Form(), "invited", title="A new link", email=invitation.email, link=link
    )
