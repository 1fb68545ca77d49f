"""Inviting a colleague, and joining."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from accounts.actions import members
from accounts.models import Role
from accounts.principals import Principal
from marketplace.lib.errors import Refusal
from marketplace.web import errors, idempotency, session
from marketplace.web.forms import Form, posted
from marketplace.web.organization.members import role_field


class Invite(Form):
    email = forms.CharField(label="Email", widget=forms.EmailInput)


@session.manager
def invite(request: HttpRequest, actor: Principal) -> HttpResponse:
    form, link = Invite(posted(request), initial={"role": Role.MEMBER}), ""
    form.fields["role"] = role_field(actor)
    if form.is_valid():
        with form.refusals():
            link = members.invite_member(actor, **form.cleaned_data)
    return render(
        request,
        "settings/invite.html",
        {"form": form, "link": link, "email": form["email"].value()},
        status=form.status,
    )


@require_POST
@session.manager
def withdraw(request: HttpRequest, actor: Principal, pk: int) -> HttpResponse:
    invitation = get_object_or_404(actor.organization.invitations, pk=pk, used_at=None)
    members.withdraw_invitation(actor, invitation)
    messages.success(request, f"The invitation to {invitation.email} is withdrawn.")
    return redirect("settings")


@require_POST
@session.manager
def resend(request: HttpRequest, actor: Principal, pk: int) -> HttpResponse:
    invitation = get_object_or_404(actor.organization.invitations, pk=pk, used_at=None)
    link = members.invite_member(actor, email=invitation.email, role=invitation.role)
    return render(request, "settings/invite.html", {"link": link, "email": invitation.email})


@never_cache
@idempotency.safe
def accept(request: HttpRequest, token: str) -> HttpResponse:
    try:
        invitation = members.open_invitation(token)
    except Refusal as refusal:
        return errors.page(request, refusal, "This invitation no longer works")
    if request.method == "POST" and request.user.is_authenticated:
        members.accept_invitation(request.user, token)
        request.session["organization"] = invitation.organization.slug
        messages.success(request, f"You have joined {invitation.organization.name}.")
        return redirect("agents")
    context = {"invitation": invitation, "may_sign_up": settings.SIGN_UP != "closed"}
    return render(request, "organizations/invitation.html", context)
