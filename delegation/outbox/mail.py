"""Email for people who are not on the site. An email only links to pages, since mail scanners follow links."""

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
from accounts.email_queue import UNREACHABLE
from accounts.models import Notice, QueuedEmail
from delegation.engine import asking_people
from delegation.models import Hop, Question
from drivethru.protocol.questions import question_in_words
from marketplace.lib.database import async_db
from marketplace.lib.text import invisible_characters, links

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
    question, emails = Question.objects.get(pk=question_id), {}
    looking_since = timezone.now() - timedelta(seconds=PRESENCE_SECONDS)
    for hop in question.hops.filter(open=True, emailed=False).exclude(kind=Hop.AGENT):
        Hop.objects.filter(pk=hop.pk).update(emailed=True)
        subject = f"{hop.asked_by} {_SUBJECTS[question.kind]}"
        subject = f"[Test] {subject}" if question.call.test else subject
        link = links.absolute(question.get_absolute_url())
        body = f"{subject}. Answer it here:\n\n{link}\n\nIn its own words:\n\n"
        body += "\n".join(
            f"> {line}" for line in invisible_characters.marked(question_in_words(question.spec)[:4000]).splitlines()
        )
        for user in (each.user for each in asking_people.recipients(hop)):
            if user.seen_at is None or user.seen_at < looking_since:
                emails[user.email] = (subject, body, None, [user.email])
    send_mass_mail(emails.values())


def about_notices() -> None:
    """Writes the emails that did not go with their notice: those about an outage that has lasted, or an upgrade."""
    since = timezone.now() - timedelta(seconds=settings.EMAIL_AFTER_SECONDS)
    lasting = ~Q(kind__in=notices.MAY_PASS) | Q(created_at__lte=since)
    for notice in Notice.objects.filter(lasting, emailed=False).select_related("agent")[:50]:
        with transaction.atomic():
            if Notice.objects.filter(pk=notice.pk, emailed=False).update(emailed=True):
                for _, words in notices.worded([notice]):
                    notices.send_emails(notice, words)


def _claim() -> list[QueuedEmail]:
    now = timezone.now()
    due, held = (
        QueuedEmail.objects.filter(due_at__lte=now).order_by("id")[:_BATCH],
        now + _BATCH * timedelta(seconds=settings.EMAIL_TIMEOUT),
    )
    return [each for each in due if QueuedEmail.objects.filter(pk=each.pk, due_at=each.due_at).update(due_at=held)]


def _post(email: QueuedEmail) -> tuple[str, bool]:
    """Sends one email. Returns what went wrong, if anything did, and whether trying again could help."""
    subject, headers = " ".join(email.subject.split()), {"Auto-Submitted": "auto-generated"}
    try:
        EmailMessage(
            subject, email.body, to=[email.to], headers=headers, connection=get_connection(settings.MAIL_CARRIER)
        ).send()
    except smtplib.SMTPRecipientsRefused as error:
        code = next(iter(error.recipients.values()))[0]
        return f"The mail server refused its address ({code}).", code < 500
    except (smtplib.SMTPDataError, ValueError) as error:
        return f"The email was refused ({type(error).__name__}).", 400 <= getattr(error, "smtp_code", 500) < 500
    except OSError as error:
        return f"{UNREACHABLE} ({type(error).__name__}).", True
    return "", False


def _record(email: QueuedEmail, error: str, may_help: bool) -> None:
    row = QueuedEmail.objects.filter(pk=email.pk)
    if error:
        log.warning("An email was not sent. %s", error)
    if may_help and email.created_at > timezone.now() - _GIVEN_UP:
        wait = timedelta(seconds=min(2 * 2 ** min(email.attempts, 20), 900))
        row.update(attempts=email.attempts + 1, last_error=error, due_at=timezone.now() + wait)
    else:
        row.delete()


@cache
def _say_that_mail_is_off() -> None:
    log.warning("Mail is off, so emails wait in the outbox. Set EMAIL_URL to send them.")


async def send_due() -> None:
    """Sends the emails that are due, each by itself, so that one bad address holds up no other."""
    if not settings.MAIL_CARRIER:
        if await async_db.run(QueuedEmail.objects.exists):
            _say_that_mail_is_off()
        return
    end = time.monotonic() + 30
    while time.monotonic() < end and (claimed := await async_db.run(_claim)):
        for email in claimed:
            await async_db.run_until_it_succeeds(_record, email, *await asyncio.to_thread(_post, email))
