"""Email for those who are not looking. It only ever links: mail scanners follow links, so none may act."""

import asyncio
from datetime import timedelta
from uuid import UUID

from django.core.mail import send_mass_mail
from django.db.models import Q
from django.utils import timezone

from accounts import access
from accounts.models import Notice
from delegation.engine import people
from delegation.models import Hop, Question
from marketplace.lib import db, links

Letter = tuple[str, str, None, list[str]]

PRESENCE_SECONDS = 45
_BLIP = timedelta(minutes=5)
_SUBJECTS = {
    "outcome_unknown": "Check whether a call went through",
    "access_requested": "An organization asks for access",
    "paused": "A capability is paused until you accept a change",
    "taken_down": "A drive-thru was taken down",
    "upstream_down": "An agent is not working",
}


def _question_letters(question_id: UUID) -> list[Letter]:
    question, letters = Question.objects.get(pk=question_id), {}
    looking_since = timezone.now() - timedelta(seconds=PRESENCE_SECONDS)
    for hop in question.hops.filter(open=True, emailed=False).exclude(kind=Hop.AGENT):
        Hop.objects.filter(pk=hop.pk).update(emailed=True)
        subject = f"{hop.asked_by} {'needs your approval' if question.gate else 'has a question for you'}"
        link = links.absolute(question.get_absolute_url())
        body = f"{subject}. Answer it here:\n\n{link}\n\nIn its own words:\n\n"
        body += "\n".join(f"> {line}" for line in question.spec.in_words()[:4000].splitlines())
        for user in (each.user for each in people.recipients(hop)):
            if user.seen_at is None or user.seen_at < looking_since:
                letters[user.email] = (subject, body, None, [user.email])
    return list(letters.values())


def _notice_letters() -> list[Letter]:
    letters: list[Letter] = []
    lasting = ~Q(kind="upstream_down") | Q(created_at__lte=timezone.now() - _BLIP)
    for notice in Notice.objects.filter(lasting, emailed=False).select_related("agent")[:50]:
        if Notice.objects.filter(pk=notice.pk, emailed=False).update(emailed=True):
            readers = {*access.managers(notice.organization_id), *access.contacts(notice.agent)}
            body = f"{notice.text}\n\n{links.absolute(notice.path)}"
            letters += [(_SUBJECTS[notice.kind], body, None, [each.user.email]) for each in readers]
    return letters


async def _post(letters: list[Letter]) -> None:
    if letters:
        await asyncio.to_thread(send_mass_mail, letters)


async def about_question(question_id: UUID) -> None:
    await _post(await db.run(_question_letters, question_id))


async def about_notices() -> None:
    await _post(await db.run(_notice_letters))
