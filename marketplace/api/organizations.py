"""Managing an organization: its manifest, people, keys and records."""

from typing import Any, Literal

from django.db import transaction
from rest_framework.request import Request
from rest_framework.response import Response
from typing_extensions import TypedDict

from accounts import access, notices
from accounts.actions import keys, members, webhooks
from accounts.models import ApiKey
from accounts.principals import Principal
from delegation.actions import absence, removal
from delegation.shapes.questions import moment
from drivethru.actions import customers
from marketplace.api import pages
from marketplace.api.base import documented
from marketplace.api.view import COUNTING, OrganizationView
from marketplace.lib.errors import not_found
from marketplace.manifest import export
from marketplace.manifest.apply import apply_as
from marketplace.manifest.problems import Invalid
from marketplace.manifest.spec import (
    AgentSpec,
    Email,
    MemberChanges,
    MemberSpec,
    OrganizationChanges,
    OrganizationSpec,
    Spec,
)
from marketplace.manifest.validate import check_agent


def apply_changes(actor: Principal, changes: dict[str, Any], *, prune: bool = False) -> None:
    spec = OrganizationSpec.model_validate(changes | {"slug": actor.organization.slug})
    agents: list[AgentSpec] = spec.agents or []
    if problems := [each for i, agent in enumerate(agents) for each in check_agent(agent.given(), ("agents", i))]:
        raise Invalid(problems)
    apply_as(actor, spec, prune=prune)


class OrganizationUpdate(OrganizationChanges):
    slug: str | None = None


class Organization(OrganizationView):
    @documented("export_organization", OrganizationSpec)
    def get(self, request: Request, org: str) -> Response:
        """Its entry in a manifest, without secrets."""
        return Response(export.organization(self.actor))

    @documented("apply_organization", OrganizationSpec, body=OrganizationUpdate, query={"prune": bool})
    def patch(self, request: Request, org: str) -> Response:
        """Applies its entry in a manifest, all or nothing. A new member is invited, not added."""
        changes = self.body(OrganizationUpdate)
        if changes.slug not in (None, self.actor.organization.slug):
            raise not_found("organization")
        apply_changes(self.actor, changes.given(), prune=request.query_params.get("prune") == "true")
        return Response(export.organization(self.actor))

    @documented("delete_organization")
    def delete(self, request: Request, org: str) -> Response:
        removal.delete_organization(self.actor)
        return Response(status=204)


class Webhook(OrganizationView):
    @documented("remove_organization_webhook")
    def delete(self, request: Request, org: str) -> Response:
        webhooks.remove_webhook(self.actor, None)
        return Response(status=204)


class Members(OrganizationView):
    members_may = ("GET",)

    @documented("list_members", list[MemberSpec], query=COUNTING)
    def get(self, request: Request, org: str) -> Response:
        found = self.actor.organization.memberships.select_related("user", "deputy__user").order_by("id")
        return self.page(found, lambda rows: [export.member(each) for each in rows])


class Member(OrganizationView):
    members_may = ("PATCH", "DELETE")

    @documented("change_member", MemberSpec, body=MemberChanges)
    def patch(self, request: Request, org: str, email: str) -> Response:
        """Sets a role, or an absence. Anyone may set their own absence; `away_until: null` ends it."""
        membership, changes = access.member(self.actor, email), self.body(MemberChanges)
        with transaction.atomic():
            if changes.role:
                members.set_role(self.actor, membership, role=changes.role)
            if changes.given("away_until"):
                absence.set_away(self.actor, membership, until=changes.away_until, deputy=changes.deputy)
        return Response(export.member(membership))

    @documented("remove_member")
    def delete(self, request: Request, org: str, email: str) -> Response:
        members.remove_member(self.actor, access.member(self.actor, email))
        return Response(status=204)


class MemberInvitation(Spec):
    email: Email
    role: Literal["owner", "admin", "member"] = "member"


class LinkJSON(TypedDict):
    link: str


class Invitations(OrganizationView):
    @documented("invite_member", LinkJSON, body=MemberInvitation, status=(201,))
    def post(self, request: Request, org: str) -> Response:
        return Response({"link": members.invite_member(self.actor, **self.body(MemberInvitation).model_dump())}, 201)


class AccessRequest(Spec):
    drive_thru: str
    note: str = ""


class AccessRequests(OrganizationView):
    @documented("request_access", body=AccessRequest)
    def post(self, request: Request, org: str) -> Response:
        """Asks a publisher for access to a drive-thru."""
        asked = self.body(AccessRequest)
        customers.request_access(self.actor, asked.drive_thru, note=asked.note)
        return Response(status=204)


class NewKey(Spec):
    agent: str | None = None
    name: str = ""


class KeyJSON(TypedDict):
    id: str
    name: str
    holder: str
    created_at: str
    used_at: str | None
    key: str | None


def _key(key: ApiKey, text: str | None = None) -> KeyJSON:
    holder = key.membership.user.email if key.membership else str(key.agent)
    used_at = moment(key.used_at) if key.used_at else None
    return {
        "id": key.prefix,
        "name": key.name,
        "holder": holder,
        "created_at": moment(key.created),
        "used_at": used_at,
        "key": text,
    }


class Keys(OrganizationView):
    members_may = ("GET", "POST")

    @documented("list_keys", list[KeyJSON], query=COUNTING)
    def get(self, request: Request, org: str) -> Response:
        return self.page(keys.visible_keys(self.actor), lambda rows: [_key(each) for each in rows])

    @documented("create_key", KeyJSON, body=NewKey, status=(201,))
    def post(self, request: Request, org: str) -> Response:
        """A key for that agent or, with none, for me. This is the only time that it is shown."""
        actor, new = self.actor, self.body(NewKey)
        holder = access.agent(actor, new.agent) if new.agent else access.member(actor, str(actor.user))
        return Response(_key(*keys.create_key(actor, holder, name=new.name)), 201)


class Key(OrganizationView):
    members_may = ("DELETE",)

    @documented("revoke_key")
    def delete(self, request: Request, org: str, id: str) -> Response:
        keys.revoke_key(self.actor, id)
        return Response(status=204)


class AuditEntryJSON(TypedDict):
    at: str
    actor: str
    action: str
    subject: str
    detail: dict[str, Any]


class Audit(OrganizationView):
    @documented("list_audit_entries", list[AuditEntryJSON], query=COUNTING)
    def get(self, request: Request, org: str) -> Response:
        entries = self.actor.organization.audit.order_by("-id").values("at", "actor", "action", "subject", "detail")
        return self.page(entries, lambda rows: [each | {"at": moment(each["at"])} for each in rows])


class NoticeJSON(TypedDict):
    id: str
    kind: str
    agent: str
    text: str


class Notices(OrganizationView):
    members_may = ("GET",)

    @documented("list_notices", list[NoticeJSON])
    def get(self, request: Request, org: str) -> Response:
        """What needs a look: a call in doubt, a request for access, a paused capability, an upstream that is down."""
        found = notices.visible(self.actor)
        return Response(
            pages.whole([{"id": str(n.pk), "kind": n.kind, "agent": str(n.agent), "text": n.text} for n in found])
        )


class Notice(OrganizationView):
    members_may = ("DELETE",)

    @documented("dismiss_notice")
    def delete(self, request: Request, org: str, id: int) -> Response:
        notices.dismiss(self.actor, id)
        return Response(status=204)
