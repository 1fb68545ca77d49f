"""Managing an organization: its manifest, people, keys and notices."""

from dataclasses import asdict
from typing import Literal

from django.db import transaction
from rest_framework.request import Request
from typing_extensions import TypedDict

from accounts import access, notices
from accounts.actions import keys, members, webhooks
from accounts.models import ApiKey
from accounts.parts.plans import Applied
from delegation.actions import absence, deletion
from delegation.parts.field_types import Email
from delegation.parts.members import MemberChanges, MemberSpec, RoleName, member_entry
from delegation.serializers.questions import moment
from drivethru.actions import customers
from marketplace.api import pagination
from marketplace.api.base import documented
from marketplace.api.view import COUNTING, OrganizationView, with_secrets
from marketplace.lib.errors import not_found
from marketplace.lib.validation.specs import Spec
from marketplace.manifest import export
from marketplace.manifest.spec import OrganizationChanges, OrganizationSpec


class OrganizationUpdate(OrganizationChanges):
    slug: str | None = None


def _apply_body(view: OrganizationView, *, dry_run: bool = False) -> Applied:
    changes = view.body(OrganizationUpdate)
    if changes.slug not in (None, view.actor.organization.slug):
        raise not_found("organization")
    return view.apply(changes.given(), dry_run=dry_run)


class ChangeJSON(TypedDict):
    action: Literal["add", "change", "remove", "loosens", "cuts_off"]
    place: str
    detail: str


class Preview(OrganizationView):
    @documented(
        "preview_organization", list[ChangeJSON], body=OrganizationUpdate, query={"prune": bool, "accept_changes": bool}
    )
    def post(self, request: Request, org: str) -> object:
        """What applying this entry of a manifest would add, change, remove, loosen and cut off. It changes nothing."""
        applied = _apply_body(self, dry_run=True)
        effects = [{"action": each.kind, "place": "", "detail": each.text} for each in applied.consequences]
        return [*map(asdict, applied.changes), *effects]


class Organization(OrganizationView):
    @documented("export_organization", OrganizationSpec)
    def get(self, request: Request, org: str) -> object:
        """Its entry in a manifest, without secrets."""
        return export.organization(self.actor)

    @documented(
        "apply_organization", OrganizationSpec, body=OrganizationUpdate, query={"prune": bool, "accept_changes": bool}
    )
    def patch(self, request: Request, org: str) -> object:
        """Applies its entry in a manifest, all or nothing. A new member is invited, not added."""
        applied = _apply_body(self)
        return with_secrets(export.organization(self.actor), self.actor.organization.slug, applied)

    @documented("delete_organization")
    def delete(self, request: Request, org: str) -> None:
        deletion.delete_organization(self.actor)


class Webhook(OrganizationView):
    @documented("remove_organization_webhook")
    def delete(self, request: Request, org: str) -> None:
        webhooks.remove_webhook(self.actor, None)


class Members(OrganizationView):
    members_may = ("GET",)

    @documented("list_members", list[MemberSpec], query=COUNTING)
    def get(self, request: Request, org: str) -> object:
        found = self.actor.organization.memberships.select_related("user", "deputy__user").order_by("id")
        return self.page(found, lambda rows: [member_entry(each) for each in rows])


class Member(OrganizationView):
    members_may = ("PATCH", "DELETE")

    @documented("change_member", MemberSpec, body=MemberChanges)
    def patch(self, request: Request, org: str, email: str) -> object:
        """Sets a role, or an absence. Anyone may set their own absence; `away_until: null` ends it."""
        membership, changes = access.member(self.actor, email), self.body(MemberChanges)
        with transaction.atomic():
            if changes.role:
                members.set_role(self.actor, membership, role=changes.role)
            if changes.given("away_until"):
                absence.set_away(self.actor, membership, until=changes.away_until, deputy=changes.deputy)
        return member_entry(membership)

    @documented("remove_member", query={"revoke_agent_keys": bool, "successor": str, "accept_changes": bool})
    def delete(self, request: Request, org: str, email: str) -> None:
        """An agent that only they operated passes to the `successor`, or else nobody operates it.

        If they made agent keys that still work, `revoke_agent_keys` must say whether to revoke those.
        If an approval tier lists them, it takes `accept_changes`.
        """
        named = request.query_params.get("successor")
        successor = access.member(self.actor, named, "successor") if named else None
        leaving = access.member(self.actor, email)
        revoke = self.flag("revoke_agent_keys") if request.query_params.get("revoke_agent_keys") else None
        accepts = self.flag("accept_changes")
        members.remove_member(
            self.actor, leaving, revoke_agent_keys=revoke, successor=successor, accepts_weaker_tiers=accepts
        )


class MemberInvitation(Spec):
    email: Email
    role: RoleName = "member"


class LinkJSON(TypedDict):
    link: str


class Invitations(OrganizationView):
    @documented("invite_member", LinkJSON, body=MemberInvitation, status=(201,))
    def post(self, request: Request, org: str) -> object:
        return {"link": members.invite_member(self.actor, **self.body(MemberInvitation).model_dump())}


class AccessRequest(Spec):
    drive_thru: str
    note: str = ""


class AccessRequests(OrganizationView):
    @documented("request_access", body=AccessRequest)
    def post(self, request: Request, org: str) -> None:
        """Asks a publisher for access to a drive-thru."""
        asked = self.body(AccessRequest)
        customers.request_access(self.actor, asked.drive_thru, note=asked.note)


class NewKey(Spec):
    agent: str | None = None
    name: str = ""
    test: bool = False
    read_only: bool = False
    expires_in: float | None = None


class KeyJSON(TypedDict):
    id: str
    name: str
    holder: str
    test: bool
    read_only: bool
    for_another_site: bool
    made_by: str | None
    created_at: str
    expires_at: str | None
    used_at: str | None
    key: str | None


def _key(key: ApiKey, text: str | None = None) -> KeyJSON:
    holder = key.membership.user.email if key.membership else str(key.agent)
    used_at = moment(key.used_at) if key.used_at else None
    return {
        "id": key.prefix,
        "name": key.name,
        "holder": holder,
        "test": key.test,
        "read_only": key.read_only,
        "for_another_site": key.for_another_site,
        "made_by": key.made_by.email if key.made_by else None,
        "created_at": moment(key.created),
        "expires_at": moment(key.expiry_date) if key.expiry_date else None,
        "used_at": used_at,
        "key": text,
    }


class Keys(OrganizationView):
    members_may = ("GET", "POST")

    @documented("list_keys", list[KeyJSON], query=COUNTING)
    def get(self, request: Request, org: str) -> object:
        return self.page(keys.visible_keys(self.actor), lambda rows: [_key(each) for each in rows])

    @documented("create_key", KeyJSON, body=NewKey, status=(201,))
    def post(self, request: Request, org: str) -> object:
        """A key for that agent or, with none, for me. This is the only time that it is shown.

        `expires_in` is in seconds. Without it, the new key ends when the key that made it does.
        """
        actor, new = self.actor, self.body(NewKey)
        holder = access.agent(actor, new.agent) if new.agent else access.member(actor, str(actor.user))
        return _key(*keys.create_key(actor, holder, **new.model_dump(exclude={"agent"}, exclude_none=True)))


class Key(OrganizationView):
    members_may = ("DELETE",)

    @documented("revoke_key")
    def delete(self, request: Request, org: str, id: str) -> None:
        keys.revoke_key(self.actor, id)


class NoticeJSON(TypedDict):
    id: str
    kind: str
    agent: str
    text: str


class Notices(OrganizationView):
    members_may = ("GET",)

    @documented("list_notices", list[NoticeJSON], query=COUNTING)
    def get(self, request: Request, org: str) -> object:
        """What needs a look: a call in doubt, a request for access, a paused capability, an upstream that is down."""
        return pagination.counted_off(
            request.path,
            request.query_params.dict(),
            notices.visible(self.actor),
            lambda rows: [
                {"id": str(each.pk), "kind": each.kind, "agent": str(each.agent or ""), "text": words.text}
                for each, words in notices.worded(rows)
            ],
            usual_size=pagination.MAX_SIZE,
        )


class Notice(OrganizationView):
    members_may = ("DELETE",)

    @documented("dismiss_notice")
    def delete(self, request: Request, org: str, id: int) -> None:
        notices.dismiss(self.actor, id)
