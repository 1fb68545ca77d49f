"""A drive-thru's customers: adding, inviting, deciding on requests, and blocking."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from accounts import access
from accounts.models import Agent
from accounts.principals import Principal
from drivethru.actions import customers
from drivethru.models import Customer, CustomerInvitation, Standing
from marketplace.lib.errors import invalid
from marketplace.web.agents import pages
from marketplace.web.agents.terms import TermsForm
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
    return pages.one(Customer.objects.filter(listing=agent.pk, organization__slug=customer), "customer")


@pages.managed
def add(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    form = NewCustomer(posted(request), agent)
    if form.is_valid():
        with form.refusals(arguments="argument-0"):
            buyer = access.organization(form.cleaned_data["organization"])
            settled = Customer.objects.filter(standing__in=[Standing.ACCEPTED, Standing.BLOCKED])
            if entry := settled.filter(listing=agent.pk, organization=buyer).first():
                raise invalid(f"{buyer.name} is {entry.standing} already. Change that in the list.", "organization")
            customers.set_customer(actor, agent, buyer, **form.terms())
            return pages.done(request, agent, _TAB, f"{buyer.name} is now a customer.")
    intro = "For an organization that is on this site already. Anyone else can be invited by email."
    return pages.form_page(
        request, agent, _TAB, form, "customer", title="Add a customer", intro=intro, submit="Add customer"
    )


@pages.managed
def edit(request: HttpRequest, actor: Principal, agent: Agent, customer: str) -> HttpResponse:
    entry = _entry(agent, customer)
    form, buyer = TermsForm(posted(request), agent, entry), entry.organization
    if form.is_valid():
        with form.refusals(arguments="argument-0"):
            customers.set_customer(actor, agent, buyer, standing=entry.standing, **form.terms())
            return pages.done(request, agent, _TAB, f"The terms for {buyer.name} are saved.")
    return pages.form_page(request, agent, _TAB, form, "customer", title=f"Terms for {buyer.name}", entry=entry)


@require_POST
@pages.managed
def decide(request: HttpRequest, actor: Principal, agent: Agent, customer: str, standing: str) -> HttpResponse:
    entry = _entry(agent, customer)
    buyer = entry.organization
    if entry.standing != request.POST.get("was"):
        messages.warning(request, f"Someone else decided first: {buyer.name} is {entry.standing}. Nothing was changed.")
        return redirect(pages.back(request, agent, _TAB))
    customers.set_customer(actor, agent, buyer, standing=standing)
    return pages.done(request, agent, _TAB, f"{buyer.name} is {standing}.")


@pages.managed
def block(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    form = Block(posted(request), initial={"organization": request.GET.get("organization")})
    if form.is_valid():
        with form.refusals():
            buyer = access.organization(form.cleaned_data["organization"])
            customers.set_customer(actor, agent, buyer, standing=Standing.BLOCKED)
            return pages.done(request, agent, _TAB, f"{buyer.name} is blocked.")
    text = f"Its people and agents can no longer see or call {agent.name}. Calls that await approval will not go out."
    return pages.confirm(request, agent, _TAB, form, title="Block an organization", text=text, submit="Block")


@pages.managed
def remove(request: HttpRequest, actor: Principal, agent: Agent, customer: str) -> HttpResponse:
    entry = _entry(agent, customer)
    buyer = entry.organization
    verb, outcome = ("Unblock", "unblocked") if entry.standing == Standing.BLOCKED else ("Remove", "removed")
    form = EditForm(posted(request), state=entry.standing)
    if form.is_valid():
        customers.remove_customer(actor, agent, buyer)
        return pages.done(request, agent, _TAB, f"{buyer.name} is {outcome}.")
    stops = [
        "It is treated like any other organization: let in where access is open, and otherwise not.",
        "Any reference, capabilities and pinned arguments that you gave it are forgotten.",
    ]
    return pages.confirm(request, agent, _TAB, form, title=f"{verb} {buyer.name}?", stops=stops, submit=verb)


@pages.managed
def invite(request: HttpRequest, actor: Principal, agent: Agent) -> HttpResponse:
    form = Invitation(posted(request), agent)
    if form.is_valid():
        email = access.normal(form.cleaned_data["email"])
        with form.refusals(arguments="argument-0"):
            link = customers.invite_customer(actor, agent, email=email, **form.terms())
            return pages.form_page(
                request, agent, _TAB, form, "invited", title="Invitation sent", email=email, link=link
            )
    intro = "They get a link that takes them through signing up to a customer on these terms."
    return pages.form_page(
        request, agent, _TAB, form, "customer", title="Invite a customer", intro=intro, submit="Send invitation"
    )


@require_POST
@pages.managed
def withdraw_invitation(request: HttpRequest, actor: Principal, agent: Agent, pk: int) -> HttpResponse:
    invitation = pages.one(CustomerInvitation.objects.filter(listing=agent.pk, used_at=None, pk=pk), "invitation")
    customers.withdraw_invitation(actor, invitation)
    return pages.done(request, agent, _TAB, f"The invitation to {invitation.email} is withdrawn.")
