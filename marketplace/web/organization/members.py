"""An organization's people: their roles, absences and removal."""

from django import forms
from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.defaultfilters import pluralize
from django.utils import timezone
from django.utils.html import format_html

from accounts.actions import members
from accounts.models import Membership, Role
from accounts.principals import Principal
from delegation import access as calls
from delegation.actions import absence
from marketplace.web import session
from marketplace.web.confirmation import confirm
from marketplace.web.forms import EditForm, Form, posted
from marketplace.web.pagination import page_of
from marketplace.web.typed_fields import DayField

_ROLES = {
    Role.AUDITOR: "Reads calls, approvals, statements and the audit log. Changes, calls and answers nothing.",
    Role.MEMBER: "Calls agents, sees calls and answers the questions that reach them.",
    Role.ADMIN: "Also manages agents, members, keys and settings.",
    Role.OWNER: "Also appoints owners, and can delete the organization.",
}


def role_field(actor: Principal) -> forms.ChoiceField:
    offered = [role for role in _ROLES if role != Role.OWNER or actor.role == Role.OWNER]
    choices = [(role.value, format_html("{}<small>{}</small>", role.label, _ROLES[role])) for role in offered]
    return forms.ChoiceField(label="Role", choices=choices, widget=forms.RadioSelect)


class Away(EditForm):
    until = DayField(label="Away until", help_text="The last day away.", required=False)
    deputy = forms.CharField(label="Deputy", required=False, widget=forms.Select)


class Removal(Form):
    """Asks about what the member leaves behind: the agent keys that they made, and agents that only they operate."""

    def __init__(self, request: HttpRequest, actor: Principal, member: Membership) -> None:
        super().__init__(posted(request))
        they = "You" if member.user == actor.user else "They"
        made = members.agent_keys_made_by(member.organization_id, member.user.email)
        if keys := ", ".join(f"“{key.name}” for {key.agent}" for key in made):
            self.fields["revoke_agent_keys"] = forms.TypedChoiceField(
                label=f"The agent keys that {they.lower()} made",
                help_text=f"{they} may still have a copy of these: {keys}.",
                error_messages={"required": "Say whether to revoke or keep these keys."},
                widget=forms.RadioSelect,
                choices=[("yes", "Revoke them, so that whatever uses them stops"), ("no", "Keep them working")],
                coerce=lambda chosen: chosen == "yes",
            )
        if actor.manages and (agents := ", ".join(each.slug for each in members.operated_only_by(member))):
            others = (
                member.organization.memberships.exclude(Q(pk=member.pk) | Q(role=Role.AUDITOR))
                .select_related("user")
                .order_by("id")
            )
            self.fields["successor"] = field = forms.ModelChoiceField(
                others,
                label=f"Who operates {agents} from now on?",
                help_text=f"{they} are the only operator. An operator may act as the agent from an MCP client.",
                empty_label="Nobody",
                required=False,
            )
            field.label_from_instance = lambda each: each.user.email  # type: ignore[method-assign,assignment]


def _member(actor: Principal, pk: int) -> Membership:
    """The reader's own membership or, for an owner or admin, anyone's."""
    found = get_object_or_404(actor.organization.memberships.select_related("user", "deputy__user"), pk=pk)
    if found.user != actor.user:
        actor.must_manage()
    return found


def _outranked(actor: Principal, member: Membership) -> bool:
    return member.role == Role.OWNER and actor.role != Role.OWNER


@session.member
def index(request: HttpRequest, actor: Principal) -> HttpResponse:
    organization = actor.organization
    context = {
        "tab": "members",
        "page": page_of(request, organization.memberships.select_related("user", "deputy__user").order_by("id"), 50),
        "invitations": organization.invitations.filter(used_at=None).order_by("id") if actor.manages else [],
        "now": timezone.now(),
    }
    return render(request, "settings/members.html", context)


def _away_form(request: HttpRequest, member: Membership) -> Away:
    deputy = member.deputy if member.is_away else None
    initial = {"until": member.away_until, "deputy": deputy.user.email} if deputy else {}
    form = Away(None if "set_role" in request.POST else posted(request), initial=initial)
    colleagues = member.organization.memberships.exclude(Q(pk=member.pk) | Q(role=Role.AUDITOR)).order_by("user__email")
    emails = colleagues.values_list("user__email", flat=True)
    form.fields["deputy"].widget.choices = [("", "Choose a colleague"), *((each, each) for each in emails)]
    return form


@session.member
def detail(request: HttpRequest, actor: Principal, pk: int) -> HttpResponse:
    member = _member(actor, pk)
    email, away = member.user.email, _away_form(request, member)
    role = EditForm(request.POST if "set_role" in request.POST else None, initial={"role": member.role}, auto_id="r_%s")
    role.fields["role"] = role_field(actor)
    if role.is_valid():
        with role.refusals():
            members.set_role(actor, member, role=role.cleaned_data["role"])
            messages.success(request, f"The role of {email} is now {member.role}.")
            return redirect("settings")
    if away.is_valid():
        until = None if "back" in request.POST else away.cleaned_data["until"]
        if until is None and "back" not in request.POST:
            away.add_error("until", "Give the last day away.")
        else:
            with away.refusals():
                absence.set_away(actor, member, until=until, deputy=away.cleaned_data["deputy"])
                messages.success(request, f"{email} is marked as {'away' if until else 'back'}.")
                return redirect("settings")
    context = {"member": member, "role": role, "away": away, "outranked": _outranked(actor, member)}
    return render(request, "settings/member.html", context, status=max(role.status, away.status))


@session.any_role
def remove(request: HttpRequest, actor: Principal, pk: int) -> HttpResponse:
    member = _member(actor, pk)
    form = Removal(request, actor, member)
    if _outranked(actor, member):
        actor.must_own()
    leaving, email, name = member.user == actor.user, member.user.email, actor.organization.name
    if form.is_valid():
        with form.refusals():
            members.remove_member(actor, member, **form.cleaned_data, accepts_weaker_tiers=True)
            messages.success(request, f"You have left {name}." if leaving else f"{email} is removed.")
            return redirect("/" if leaving else "/settings/")
    who, they = ("You", "You") if leaving else (email, "They")
    stops = [f"{who} can no longer see its agents, calls or questions.", *members.weakened_tiers(member)]
    if keys := member.keys.filter(revoked=False).count():
        stops.append(f"{keys} personal key{pluralize(keys, ' stops,s stop')} working.")
    if agents := ", ".join(member.answers_for.filter(deleted=False).values_list("slug", flat=True)):
        stops.append(f"Questions for {agents} go to the remaining contacts or, with none, to owners and admins.")
    if held := calls.inbox(Principal.person(member)).count():
        stops.append(
            f"{they} hold {held} open question{pluralize(held)}. Any that nobody else has go to the owners and admins."
        )
    if absent := ", ".join(each.user.email for each in Membership.objects.filter(deputy=member) if each.is_away):
        stops.append(f"{they} stand in for {absent}, whose questions then go to the owners and admins.")
    title = f"Leave {name}?" if leaving else f"Remove {email} from {name}?"
    submit = "Leave organization" if leaving else "Remove member"
    return confirm(request, f"/settings/members/{pk}/", form, title=title, stops=stops, submit=submit)
