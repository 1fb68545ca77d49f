"""Creating, renaming and deleting an organization."""

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize

from accounts import access
from accounts.actions import organizations
from accounts.models import User
from accounts.names import slug_for
from accounts.principals import Principal
from delegation.actions import deletion
from drivethru.actions import listings
from marketplace.web import session
from marketplace.web.confirmation import Deletion, confirm
from marketplace.web.forms import EditForm, Form, posted


class NewOrganization(Form):
    name = forms.CharField(label="Name", help_text="As other organizations will see it.")
    slug = forms.CharField(
        label="Short name",
        required=False,
        help_text="Starts each agent's address, as in acme/orders, for good. If empty, it is made from the name.",
        widget=forms.TextInput({"autocapitalize": "none", "spellcheck": "false"}),
    )


class General(EditForm):
    name = forms.CharField(label="Name", help_text="Shown on your listings and invitations.")
    require_two_factor = forms.BooleanField(
        label="Require two-factor sign-in",
        required=False,
        help_text="A member without it must set it up before opening a page. Keys go on working.",
    )


@session.signed_in
def create(request: HttpRequest, user: User) -> HttpResponse:
    form = NewOrganization(posted(request))
    if form.is_valid():
        name, slug = form.cleaned_data["name"], form.cleaned_data["slug"]
        with form.refusals():
            actor = organizations.create_organization(slug=slug or slug_for(name), name=name, owner=user)
            request.session["organization"] = actor.organization.slug
            messages.success(request, f"{actor.organization.name} is ready.")
            return redirect(session.next_path(request, "/agents/"))
    suspended = user.memberships.filter(organization__suspended=True).values_list("organization__name", flat=True)
    return render(request, "organizations/new.html", {"form": form, "suspended": suspended}, status=form.status)


@session.manager
def general(request: HttpRequest, actor: Principal) -> HttpResponse:
    initial = {"name": actor.organization.name, "require_two_factor": actor.organization.require_two_factor}
    form = General(posted(request), initial=initial)
    if form.is_valid():
        with form.refusals(), transaction.atomic():
            listings.rename_publisher(actor, name=form.cleaned_data["name"])
            organizations.require_two_factor(actor, form.cleaned_data["require_two_factor"])
            messages.success(request, "The changes are saved.")
            return redirect(request.path)
    return render(request, "settings/organization.html", {"form": form, "tab": "organization"}, status=form.status)


def _what_stops(actor: Principal) -> list[str]:
    organization, agents = actor.organization, list(access.agents(actor))
    found = deletion.dependents(agents)
    people, keys = organization.memberships.count(), organization.keys.filter(revoked=False).count()
    stops = {
        f"These agents are deleted, with their listings: {', '.join(each.slug for each in agents)}.": agents,
        f"These agents of other organizations can no longer call them: {', '.join(found.callers)}.": found.callers,
        f"{found.open_calls} open call{pluralize(found.open_calls, ' is,s are')} canceled.": found.open_calls,
        f"{keys} key{pluralize(keys, ' stops,s stop')} working.": keys,
        f"{people} member{pluralize(people, ' loses,s lose')} access.": people,
        "Its audit log and approvals are erased, and so is each call that no other organization keeps.": True,
        f"Nobody can use the short name {organization.slug} again.": True,
    }
    return [sentence for sentence, applies in stops.items() if applies]


@session.member
def delete(request: HttpRequest, actor: Principal) -> HttpResponse:
    actor.must_own()
    name, form = actor.organization.name, Deletion(request, "organization", actor.organization.slug)
    if form.is_valid():
        deletion.delete_organization(actor)
        messages.success(request, f"{name} is deleted.")
        return redirect("directory")
    text = "This can't be undone. Export the manifest first if you may want its set-up again."
    words = {"title": f"Delete {name}?", "text": text, "stops": _what_stops(actor), "submit": "Delete organization"}
    return confirm(request, "/settings/organization/", form, **words)
