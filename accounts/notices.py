"""Raising and clearing the notices that tell an organization what needs its attention."""

from collections.abc import Iterable
from typing import Any

from django.core.mail import send_mail
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts import access, audit
from accounts.models import Agent, AuditEntry, Membership, Notice, Organization, User
from accounts.principals import Principal
from marketplace.lib.concurrency import bus
from marketplace.lib.errors import not_found
from marketplace.lib.text import links

_SUBJECTS = {
    "outcome_unknown": "Check whether a call went through",
    "gone_through": "A call was cut short after something had gone through",
    "access_requested": "An organization asks for access",
    "paused": "Calls are held up until you accept a supplier's change",
    "terms_changed": "A supplier has changed its terms",
    "unavailable": "Something that your agent uses is no longer available",
    "access_decided": "A publisher has answered your request for access",
    "customer_joined": "A customer has accepted your invitation",
    "customer_gone": "A customer has deleted its organization",
    "account": "A supplier needs your own login",
    "price_rose": "An order costs more than it was quoted",
    "order_changed": "A supplier has lowered or canceled an order",
    "order_update": "A buyer has written about an order",
    "amount_needed": "Say what an order costs",
    "claim_decided": "Your claim was decided",
    "quote_failed": "An order was lost because its quote had no amount",
    "mode_changed": "A supplier has changed whether your calls are tests",
    "sandbox_gone": "A sandbox was deleted",
    "settled": "A supplier has said whether an order was placed",
    "synced": "A source has changed what you publish",
    "suspended": "Your organization was suspended",
    "upgrade": "Drive-Thru was upgraded, and one of your agents behaves differently",
    "taken_down": "A drive-thru was taken down",
    "webhook_stopped": "A webhook was stopped",
    "upstream_down": "An agent is not working",
    "webhook_down": "A webhook is not working",
    "schedule_failing": "A schedule is failing",
    "schedule_missed": "A schedule has missed runs",
    "trigger_failing": "A trigger is failing",
    "budget_low": "A budget is nearly spent",
    "domain_unproved": "Your domain can no longer be proved",
    "recovered": "Something that needed a look is in order again",
}


MAY_PASS = ("upstream_down", "webhook_down")
"""Such trouble often ends by itself, so its email waits a little."""


def _about(about: Agent | Organization) -> dict[str, Any]:
    if isinstance(about, Agent):
        return {"organization_id": about.organization_id, "agent": about}
    return {"organization_id": about.pk, "agent": None}


@transaction.atomic
def raise_notice(
    about: Agent | Organization,
    kind: str,
    subject: object,
    text: str,
    path: str,
    *,
    by_letter: bool = True,
    contacts_of: Iterable[Agent] = (),
) -> None:
    """Tells an organization: a notice on its pages, an entry in its audit log, and an email to each who must know.

    All three are written in the transaction of the change. Saying the same thing again does nothing, even after
    the notice was dismissed, until `clear` says that the matter is over.
    """
    named = {**_about(about), "kind": kind, "subject": str(subject)}
    if Notice.objects.filter(**named, text=text, path=path).exists():
        return
    fresh = {
        "text": text,
        "path": path,
        "dismissed": False,
        "emailed": kind not in MAY_PASS,
        "created_at": timezone.now(),
    }
    notice, _ = Notice.objects.update_or_create(**named, defaults=fresh)
    AuditEntry.objects.create(
        organization_id=notice.organization_id,
        actor="Drive-Thru",
        action=f"notice.{kind}",
        subject=str(about),
        detail={"text": text, "about": str(subject)},
    )
    _announce(notice.organization_id)
    if notice.emailed and by_letter:
        write_letters(notice, contacts_of)


@transaction.atomic
def alert(about: Agent | Organization, kind: str, subject: object, text: str, path: str, **more: Any) -> None:
    """Raises a notice that something unattended is failing. It is raised once, however often the failure repeats."""
    if not Notice.objects.filter(**_about(about), kind=kind, subject=str(subject)).exists():
        clear(about, "recovered", f"{kind} {subject}")
        raise_notice(about, kind, subject, text, path, **more)


@transaction.atomic
def recover(about: Agent | Organization, kind: str, subject: object, text: str, path: str, **more: Any) -> None:
    """Clears an alert, and emails the recovery unless the alert's own email was never sent."""
    for notice in Notice.objects.filter(**_about(about), kind=kind, subject=str(subject)).select_for_update():
        notice.delete()
        raise_notice(about, "recovered", f"{kind} {subject}", text, path, by_letter=notice.emailed, **more)


def tell_person(actor: Principal, user: User, subject: str, text: str, path: str = "/") -> None:
    """Emails a person about a change to their own access, unless they made the change themselves."""
    if user != actor.user:
        send_mail(subject, f"{text}\n\n{links.absolute(path)}", None, [user.email])


def write_letters(notice: Notice, contacts_of: Iterable[Agent] = ()) -> None:
    agents = [notice.agent] if notice.agent else contacts_of
    contacts = Membership.objects.filter(answers_for__in=agents).select_related("user")
    readers = {*access.managers(notice.organization_id), *contacts}
    subject = _SUBJECTS.get(notice.kind, f"Something needs a look at {notice.organization.name}")
    send_mail(subject, f"{notice.text}\n\n{links.absolute(notice.path)}", None, [each.user.email for each in readers])


def clear(about: Agent | Organization, kind: str, subject: object) -> None:
    if Notice.objects.filter(**_about(about), kind=kind, subject=str(subject)).delete()[0]:
        _announce(_about(about)["organization_id"])


def topic(organization_id: int) -> str:
    return f"notices:{organization_id}"


def _announce(organization_id: int) -> None:
    bus.publish_on_commit(topic(organization_id), {"type": "notices"})


def visible(actor: Principal) -> QuerySet[Notice]:
    found = actor.organization.notices.filter(dismissed=False).select_related("agent").order_by("id")
    return found if actor.manages else found.filter(agent__in=access.answered_for(actor))


def dismiss(actor: Principal, notice_id: int) -> None:
    notice = visible(actor).filter(pk=notice_id).first()
    if notice is None:
        raise not_found("notice")
    audit.record(actor, "notice.dismissed", notice.agent or actor.organization, text=notice.text, about=notice.subject)
    Notice.objects.filter(pk=notice.pk).update(dismissed=True)
