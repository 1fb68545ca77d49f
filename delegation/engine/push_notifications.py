"""Which devices are told of a question, and what they are told."""

from collections.abc import Iterator

from django.db.models import Q
from django.utils import timezone

from accounts import access
from accounts.models import Membership
from delegation.engine import asking_people
from delegation.models import Delivery, Device, Hop, Question
from marketplace.lib.text import invisible_characters

_MOST_CHARACTERS = 300


def of(members: list[Membership]) -> list[Device]:
    """The devices whose session or key still works for this organization."""
    by_key = Q(key__membership__in=members, key__revoked=False)
    by_session = Q(key=None, user__in=[each.user_id for each in members if not access.lacks_second_factor(each)])
    found = Device.objects.filter(by_key | by_session, user__is_active=True).exclude(expires_at__lt=timezone.now())
    return [
        each
        for each in found.select_related("user")
        if each.key_id or each.session_hash == each.user.get_session_auth_hash()
    ]


def deliveries(question: Question, hops: list[Hop], hops_before: int) -> Iterator[Delivery]:
    """A push for each device that the question has newly reached or, once it has closed, a withdrawal for each."""
    told = set()
    newest_first = sorted(hops, key=lambda each: each.number < hops_before) if question.signing else hops
    for hop in (each for each in newest_first if each.kind != Hop.AGENT):
        if question.is_open and hops[-1].number < hops_before:
            return
        for device in (each for each in of(asking_people.recipients(hop)) if each not in told):
            told.add(device)
            if not question.is_open:
                yield Delivery(device=device, body=_closed(question))
            elif hop.number >= hops_before:
                yield Delivery(device=device, body=_opened(question, hop))


def _closed(question: Question) -> dict[str, str]:
    """It takes the place of the first notification, since browsers punish a push that shows nothing."""
    title = "Answered" if question.status in ("answered", "declined") else "No longer waiting"
    return {"type": "question.closed", "id": str(question.pk), "title": title, "url": question.get_absolute_url()}


def _opened(question: Question, hop: Hop) -> dict[str, str]:
    needs = {"question": "needs your answer", "approval": "needs your approval", "claim": "asks to change an order"}
    title = f"{hop.asked_by} {needs[question.kind]}"
    return {
        "type": "question.opened",
        "id": str(question.pk),
        "organization": hop.organization.slug,
        "title": "[Test] " * question.call.test + title,
        "body": invisible_characters.marked(question.spec.items[0].text[:_MOST_CHARACTERS])[:_MOST_CHARACTERS],
        "url": f"{question.get_absolute_url()}?as={hop.organization.slug}",
    }
