"""Email for those who are not looking. It only ever links: mail scanners follow links, so none may act."""

import asyncio
import logging
import smtplib
import time
from datetime import timedelta
from functools import cache
from uuid import UUID

from django.conf import settings
from django.core.mail import EmailMessage, get_connection, send_mass_mail
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from accounts import notices
from accounts.letters import UNREACHABLE
from accounts.models import Letter, Notice
from delegation.engine import people
from delegation.models import Hop, Question
from drivethru.protocol.questions import question_in_words
from marketplace.lib import db, links, visible

log = logging.getLogger(__name__)

PRESENCE_SECONDS = 45
_SUBJECTS = {
    "question": "has a question for you",
    "approval": "needs your approval",
    "claim": "asks to change an order",
}
_BATCH = 5
_GIVEN_UP = timedelta(days=3)


@transaction.atomic
def about_question(question_id: UUID) -> None:
    question, letters = Question.objects.get(pk=question_id), {}
    looking_since = timezone.now() - timedelta(seconds=PRESENCE_SECONDS)
    for hop in question.hops.filter(open=True, emailed=False).exclude(kind=Hop.AGENT):
        Hop.objects.filter(pk=hop.pk).update(emailed=True)
        subject = f"{hop.asked_by} {_SUBJECTS[question.kind]}"
        subject = f"[Test] {subject}" if question.call.test else subject
        link = links.absolute(question.get_absolute_url())
        body = f"{subject}. Answer it here:\n\n{link}\n\nIn its own words:\n\n"
        body += "\n".join(f"> {line}" for line in visible.marked(question_in_words(question.spec)[:4000]).splitlines())
        for user in (each.user for each in people.recipients(hop)):
            if user.seen_at is None or user.seen_at < looking_since:
                letters[user.email] = (subject, body, None, [user.email])
    send_mass_mail(letters.values())


def about_notices() -> None:
    """Writes the letters that did not go with their notice: those about an outage that has lasted, or an upgrade."""
    since = timezone.now() - timedelta(seconds=settings.EMAIL_AFTER_SECONDS)
    lasting = ~Q(kind__in=notices.MAY_PASS) | Q(created_at__lte=since)
    for notice in Notice.objects.filter(lasting, emailed=False).select_related("agent")[:50]:
        with transaction.atomic():
            if Notice.objects.filter(pk=notice.pk, emailed=False).update(emailed=True):
                notices.write_letters(notice)


def _claim() -> list[Letter]:
    now = timezone.now()
    due, held = (
        Letter.objects.filter(due_at__lte=now).order_by("id")[:_BATCH],
        now + _BATCH * timedelta(seconds=settings.EMAIL_TIMEOUT),
    )
    return [each for each in due if Letter.objects.filter(pk=each.pk, due_at=each.due_at).update(due_at=held)]


def _post(letter: Letter) -> tuple[str, bool]:
    """What went wrong, if anything did, and whether trying again could help."""
    subject, headers = " ".join(letter.subject.split()), {"Auto-Submitted": "auto-generated"}
    try:
        EmailMessage(
            subject, letter.body, to=[letter.to], headers=headers, connection=get_connection(settings.MAIL_CARRIER)
        ).send()
    except smtplib.SMTPRecipientsRefused as error:
        code = next(iter(error.recipients.values()))[0]
        return f"The mail server refused its address ({code}).", code < 500
    except (smtplib.SMTPDataError, ValueError) as error:
        return f"The letter was refused ({type(error).__name__}).", 400 <= getattr(error, "smtp_code", 500) < 500
    except OSError as error:
        return f"{UNREACHABLE} ({type(error).__name__}).", True
    return "", False


def _record(letter: Letter, error: str, may_help: bool) -> None:
    row = Letter.objects.filter(pk=letter.pk)
    if error:
        log.warning("A letter was not sent. %s", error)
    if may_help and letter.created_at > timezone.now() - _GIVEN_UP:
        wait = timedelta(seconds=min(2 * 2 ** min(letter.attempts, 20), 900))
        row.update(attempts=letter.attempts + 1, last_error=error, due_at=timezone.now() + wait)
    else:
        row.delete()


@cache
def _say_that_mail_is_off() -> None:
    log.warning("Mail is off, so letters wait in the outbox. Set EMAIL_URL to send them.")


async def send_due() -> None:
    """Each letter is sent by itself, so that one bad address holds up no other."""
    if not settings.MAIL_CARRIER:
        if await db.run(Letter.objects.exists):
            _say_that_mail_is_off()
        return
    end = time.monotonic() + 30
    while time.monotonic() < end and (claimed := await db.run(_claim)):
        for letter in claimed:
            await db.insist(_record, letter, *await asyncio.to_thread(_post, letter))
