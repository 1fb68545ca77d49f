"""Raising, showing and clearing the notices that tell an organization what needs its attention.

A notice's row says what it is about. Its kind, which each app declares in its `notice_kinds` module, words it whenever
it is shown, and says when its cause is gone.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any

from django.core.mail import send_mail
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.module_loading import autodiscover_modules

from accounts import access, audit
from accounts.models import Agent, AuditEntry, Membership, Notice, Organization, User
from accounts.principals import Principal
from marketplace.lib.concurrency import bus
from marketplace.lib.errors import not_found
from marketplace.lib.text import links

MAY_PASS = ("upstream_down", "supplier_down", "webhook_down")
"""Such trouble often ends by itself, so its email waits a little."""
_MOST_EVENTS = 10


@dataclass(frozen=True)
class Words:
    text: str
    path: str
    """The page where it can be dealt with."""
    email_subject: str = ""
    """It replaces the kind's own."""


Worded = tuple[Notice, Words]
Describe = Callable[[list[Notice]], Iterable[Worded]]
Select = Callable[[list[Notice]], Iterable[Notice]]
"""Both take some notices of one kind and one organization, so that a list needs no query for each."""


@dataclass(frozen=True)
class Kind:
    email_subject: str
    describe: Describe
    """Gives those whose cause still stands, each with what it says now."""
    is_stated_by_its_page: bool = False
    """The page that it links to shows the same matter in its own way, and so does not show the notice."""
    is_alert: bool = False
    """Its row stays until `recover` or `clear`, so that the recovery can be told."""
    accumulates: bool = False
    """A further event is added to the earlier ones, and does not replace them."""
    is_personal: bool = False
    """Its subject is the id of the one user who sees it, so that nobody can dismiss it for another."""


_kinds: dict[str, Kind] = {}


def of_state(name: str, email_subject: str, **options: bool) -> Callable[[Describe], Describe]:
    """Declares a kind that tells how something stands. The decorated function words each from the present state."""

    def declare(describe: Describe) -> Describe:
        _kinds[name] = Kind(email_subject, describe, **options)
        return describe

    return declare


def of_event(name: str, email_subject: str, **options: bool) -> Callable[[Select], Select]:
    """Declares a kind that tells what happened. The decorated function selects those that still matter."""

    def declare(select: Select) -> Select:
        def describe(found: list[Notice]) -> Iterable[Worded]:
            return ((each, Words(each.text, each.path)) for each in select(found))

        _kinds[name] = Kind(email_subject, describe, **options)
        return select

    return declare


@cache
def kinds() -> dict[str, Kind]:
    autodiscover_modules("notice_kinds")
    return _kinds


def _kind(name: str) -> Kind:
    """A stored notice may be of a kind that only an earlier release raised. It keeps the words that it had."""
    return kinds().get(name) or kinds()["upgrade"]


@of_event("recovered", "Something that needed a look is in order again")
def _recent(found: list[Notice]) -> Iterable[Notice]:
    return (each for each in found if timezone.now() - each.created_at < timedelta(days=1))


def subjects(found: list[Notice]) -> list[Any]:
    return [each.subject for each in found]


def agents(found: list[Notice]) -> list[int]:
    return [each.agent_id for each in found if each.agent_id]


def about(found: list[Notice], matters: Iterable[object]) -> Iterator[Notice]:
    """Those that are about one of these matters. Each is a subject, or an agent's id and a subject."""
    known = {each if isinstance(each, tuple) else str(each) for each in matters}
    return (each for each in found if each.subject in known or (each.agent_id, each.subject) in known)


def _owner(about: Agent | Organization) -> dict[str, Any]:
    if isinstance(about, Agent):
        return {"organization_id": about.managing_organization_id, "agent": about}
    return {"organization_id": about.pk, "agent": None}


@transaction.atomic
def raise_notice(
    about: Agent | Organization,
    kind: str,
    subject: object,
    text: str = "",
    path: str = "",
    *,
    by_email: bool = True,
    contacts_of: Iterable[Agent] = (),
) -> None:
    """Tells an organization: a notice behind its bell, an entry in its audit log, and an email to each who must know.

    An event needs its `text` and `path`. A state is worded by its kind, so save that state first.
    All three are written in the transaction of the change. Saying the same thing again does nothing, even after
    the notice was dismissed, until `clear` says that the matter is over.
    """
    named = {**_owner(about), "kind": kind, "subject": str(subject)}
    if (words := Words(text, path) if text else next((now for _, now in worded([Notice(**named)])), None)) is None:
        return
    earlier = Notice.objects.filter(**named).first()
    if earlier and earlier.path == words.path and f"\n{earlier.text}".endswith(f"\n{words.text}"):
        return
    events = earlier.text.split("\n") if earlier and _kind(kind).accumulates and not earlier.dismissed else []
    fresh = {
        "text": "\n".join([*events[1 - _MOST_EVENTS :], words.text]),
        "path": words.path,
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
        detail={"text": words.text, "about": str(subject)},
    )
    _announce(notice.organization_id)
    if notice.emailed and by_email:
        send_emails(notice, words, contacts_of)


@transaction.atomic
def alert(about: Agent | Organization, kind: str, subject: object, text: str = "", path: str = "", **more: Any) -> None:
    """Raises a notice that something unattended is failing. It is told once, however often the failure repeats."""
    raised = Notice.objects.filter(**_owner(about), kind=kind, subject=str(subject))
    if not (raised.update(text=text) if text else raised.exists()):
        clear(about, kind, subject)
        raise_notice(about, kind, subject, text, path, **more)


@transaction.atomic
def recover(about: Agent | Organization, kind: str, subject: object, text: str, path: str, **more: Any) -> None:
    """Clears an alert, and emails the recovery unless the alert's own email was never sent."""
    for notice in Notice.objects.filter(**_owner(about), kind=kind, subject=str(subject)).select_for_update():
        notice.delete()
        raise_notice(about, "recovered", f"{kind} {subject}", text, path, by_email=notice.emailed, **more)


def clear(about: Agent | Organization, kind: str, subject: object) -> None:
    """Ends the matter, with any news that it had recovered."""
    matter = Q(kind=kind, subject=str(subject)) | Q(kind="recovered", subject=f"{kind} {subject}")
    if Notice.objects.filter(matter, **_owner(about)).delete()[0]:
        _announce(_owner(about)["organization_id"])


def tell_person(actor: Principal, user: User, subject: str, text: str, path: str = "/") -> None:
    """Emails a person about a change to their own access, unless they made the change themselves."""
    if user != actor.user:
        send_mail(subject, f"{text}\n\n{links.absolute(path)}", None, [user.email])


def tell_each(actor: Principal, users: Iterable[User], kind: str, subject: str, text: str, path: str) -> None:
    """Gives each of these people a personal notice and an email, except the one who made the change."""
    for user in sorted(set(users) - {actor.user}, key=lambda each: each.pk):
        raise_notice(actor.organization, kind, user.pk, text, path, by_email=False)
        tell_person(actor, user, subject, text, path)


def send_emails(notice: Notice, words: Words, contacts_of: Iterable[Agent] = ()) -> None:
    """Writes to the owners and admins, to the agent's contacts, and to the deputies of those who are away."""
    contacts = Membership.objects.filter(answers_for__in=[notice.agent] if notice.agent else contacts_of)
    readers = {*access.managers(notice.organization_id), *contacts.select_related("user")}
    if notice.agent or notice.kind == "outcome_unknown":
        readers |= {deputy for each in readers for deputy in access.deputies(each)}
    subject = words.email_subject or _kind(notice.kind).email_subject
    send_mail(subject, f"{words.text}\n\n{links.absolute(words.path)}", None, [each.user.email for each in readers])


def topic(organization_id: int) -> str:
    return f"notices:{organization_id}"


def _announce(organization_id: int) -> None:
    bus.publish_on_commit(topic(organization_id), {"type": "notices"})


def visible(actor: Principal) -> QuerySet[Notice]:
    """The rows that this person may see, oldest first. `worded` leaves out those whose cause is gone."""
    found = actor.organization.notices.filter(dismissed=False).select_related("agent").order_by("id")
    is_personal = Q(kind__in=[name for name, kind in kinds().items() if kind.is_personal])
    own = is_personal & Q(subject=str(actor.user.pk if actor.user else ""))
    if actor.manages:
        return found.filter(~is_personal | own)
    mine = Q(agent__in=access.answered_for(actor)) | own
    for absent in access.stood_in_for(actor):
        person = Principal.person(absent)
        mine |= (
            Q(agent__isnull=False) | Q(kind="outcome_unknown")
            if person.manages
            else Q(agent__in=access.answered_for(person))
        )
    return found.filter(mine)


def worded(rows: Iterable[Notice]) -> list[Worded]:
    """Those of one organization's notices whose cause still stands, in the same order, with what each says now."""
    rows, by_kind = list(rows), defaultdict(list)
    for each in rows:
        by_kind[each.kind].append(each)
    now = {each.pk: words for kind, found in by_kind.items() for each, words in _kind(kind).describe(found)}
    return [(each, now[each.pk]) for each in rows if each.pk in now]


def count(actor: Principal, most: int) -> int:
    """How many notices the person has, up to `most`. It deletes those that it finds to have lost their cause."""
    standing, began, newest = 0, timezone.now(), visible(actor).reverse()
    older = newest
    while standing < most and (rows := list(older[: 2 * most])):
        current = {each.pk for each, _ in worded(rows)}
        if ended := [each.pk for each in rows if each.pk not in current and not _kind(each.kind).is_alert]:
            Notice.objects.filter(pk__in=ended, created_at__lt=began).delete()
        standing += len(current)
        older = newest.filter(pk__lt=rows[-1].pk) if len(rows) == 2 * most else newest.none()
    return min(standing, most)


def dismiss(actor: Principal, notice_id: int) -> None:
    notice = visible(actor).filter(pk=notice_id).first()
    if notice is None:
        raise not_found("notice")
    audit.record(actor, "notice.dismissed", notice.agent or actor.organization, text=notice.text, about=notice.subject)
    Notice.objects.filter(pk=notice.pk).update(dismissed=True)
    _announce(notice.organization_id)
