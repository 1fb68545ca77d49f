"""A publisher's invitation to a customer, who may have no account yet."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from accounts.actions import organizations
from accounts.models import User
from accounts.names import slug_for
from accounts.principals import Principal
from drivethru import listing_details
from drivethru.actions import customers
from marketplace.lib.errors import Refusal
from marketplace.web import errors, idempotency, session
from marketplace.web.directory.binding_form import NEW
from marketplace.web.forms import Form, posted


class Joining(Form):
    name = forms.CharField(label="Your organization's name", required=False)
    slug = forms.CharField(
        label="Short name (optional)",
        required=False,
        help_text="It starts each agent's address, as in acme/purchasing, and never changes. Empty takes the name.",
        widget=forms.TextInput({"autocapitalize": "none", "spellcheck": "false"}),
    )

    def __init__(self, request: HttpRequest, publisher_id: int) -> None:
        actors = map(Principal.person, session.memberships(request).values())
        self.actors = {a.organization.slug: a for a in actors if a.manages and a.organization.pk != publisher_id}
        choices = [*((slug, a.organization.name) for slug, a in self.actors.items()), (NEW, "A new organization")]
        super().__init__(posted(request), initial={"organization": choices[0][0] if len(choices) < 3 else None})
        widget = forms.RadioSelect if self.actors else forms.HiddenInput
        self.fields["organization"] = forms.ChoiceField(
            label="Which organization is the customer?", choices=choices, widget=widget
        )

    def clean(self) -> None:
        if self.cleaned_data.get("organization") == NEW and self.cleaned_data.get("name") == "":
            self.add_error("name", "Give the organization's name.")


@transaction.atomic
def _join(form: Joining, user: User, token: str) -> Principal:
    data = form.cleaned_data
    slug = data["slug"] or slug_for(data["name"])
    existing = form.actors.get(data["organization"])
    actor = existing or organizations.create_organization(slug=slug, name=data["name"], owner=user)
    customers.accept_invitation(actor, token)
    return actor


@never_cache
@idempotency.safe
def accept(request: HttpRequest, token: str) -> HttpResponse:
    try:
        invitation = customers.open_invitation(token)
    except Refusal as refusal:
        return errors.page(request, refusal, "This invitation no longer works")
    target, user = invitation.listing.agent, request.user
    form = Joining(request, target.organization_id)
    is_invitee = user.is_authenticated and user.email == invitation.email
    if user.is_authenticated and is_invitee and form.is_valid():
        with form.refusals():
            buyer = _join(form, user, token).organization
            request.session["organization"] = buyer.slug
            messages.success(
                request, f"{buyer.name} is now a customer of {target.organization.name}. One step is left."
            )
            return redirect(f"{target.get_absolute_url()}bind/?invited")
    context = {
        "email": invitation.email,
        "target": target,
        "offered": listing_details.promised(invitation).offered.values(),
        "form": form,
        "is_invitee": is_invitee,
        "may_sign_up": settings.SIGN_UP != "closed",
    }
    status = form.status if is_invitee else 403 if user.is_authenticated or request.method == "POST" else 200
    return render(request, "customer_invitation/invitation.html", context, status=status)
