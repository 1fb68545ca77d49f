"""Queueing email. Whatever Django or allauth sends becomes a row for each reader, which a worker then posts."""

from collections.abc import Sequence

from django.conf import settings
from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend

from accounts.models import QueuedEmail
from marketplace.lib.concurrency import bus

QUEUED = "emails"
"""The topic on which workers hear of a new email."""


class Outbox(BaseEmailBackend):
    def send_messages(self, email_messages: Sequence[EmailMessage]) -> int:
        QueuedEmail.objects.bulk_create(
            QueuedEmail(to=reader, subject=str(each.subject), body=str(each.body))
            for each in email_messages
            for reader in each.recipients()
        )
        bus.publish_on_commit(QUEUED, {"type": "emails"})
        return len(email_messages)


def trouble() -> str:
    """Why an email would not leave now, in words for a page. Empty if mail works."""
    if not settings.MAIL_CARRIER:
        return "Mail is off on this site, so emails wait unsent. Whoever runs it can set EMAIL_URL."
    if QueuedEmail.objects.exclude(last_error="").filter(last_error__startswith=UNREACHABLE).exists():
        return "This site cannot reach its mail server at present. Emails wait, and are sent once it can."
    return ""


UNREACHABLE = "The mail server could not be used"
