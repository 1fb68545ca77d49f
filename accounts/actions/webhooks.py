"""Setting and removing webhooks, and telling their owners when deliveries fail."""

import base64
import secrets
from collections.abc import Collection

from django.db import transaction

from accounts import audit, notices
from accounts.models import Agent, Webhook
from accounts.principals import Principal
from drivethru.protocol.cards import origin
from marketplace.lib import masking
from marketplace.lib.errors import invalid
from marketplace.lib.text import links

FORMATS = ("standard", "slack")


def new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def check_secret(secret: str) -> str:
    content = secret.strip().removeprefix("whsec_")
    try:
        if base64.b64decode(content + "=" * (-len(content) % 4), validate=True):
            return secret.strip()
    except ValueError:
        pass
    raise invalid("A webhook's secret is 'whsec_' and then base64, as Standard Webhooks has it.", "secret")


def shown_url(webhook: Webhook) -> str:
    return masking.masked(webhook.url, [webhook.url] if webhook.url_is_secret else [])


@transaction.atomic
def set_webhook(
    actor: Principal,
    agent: Agent | None,
    *,
    url: str | None,
    secret: str | None = None,
    format: str | None = None,
    hidden: Collection[str] = (),
) -> str:
    """Sets an agent's webhook, or the organization's. What is left out is kept, but no secret across origins.

    `hidden` are texts that came from the environment. Returns the signing secret if one had to be made, since
    nobody can read it later.
    """
    actor.must_manage(agent.organization_id if agent else None)
    if format not in (None, *FORMATS):
        raise invalid("The format is standard or slack.", "format")
    owner = {"organization": actor.organization, "agent": agent}
    webhook = Webhook.objects.filter(**owner).first() or Webhook(**owner)
    if not url and format not in (None, webhook.format):
        raise invalid("Give the URL that takes this format.", "url")
    before = webhook.url or ""
    url = links.clean_url(masking.restored(url or before, [before], [before] * webhook.url_is_secret, "url"))
    is_secret = any(each in url for each in hidden) or (webhook.url_is_secret and url == before)
    stays = origin(url) == origin(before) and (format or webhook.format) == webhook.format
    made = "" if secret or (stays and webhook.secret) else new_secret()
    secret = check_secret(secret) if secret else made or webhook.secret
    subject, was_stopped = agent or actor.organization, webhook.stopped
    values = {"url": url, "url_is_secret": is_secret, "secret": secret, "format": format, "stopped": False}
    audit.change(actor, "webhook.set", subject, webhook, **values)
    if was_stopped:
        Webhook.objects.filter(pk=webhook.pk).update(last_error="")
        notices.clear(subject, "webhook_stopped", "")
    return "" if webhook.format == "slack" else made


@transaction.atomic
def remove_webhook(actor: Principal, agent: Agent | None) -> None:
    actor.must_manage(agent.organization_id if agent else None)
    if actor.organization.webhooks.filter(agent=agent).delete()[0]:
        audit.record(actor, "webhook.removed", agent or actor.organization)
        for kind in ("webhook_stopped", "webhook_down"):
            notices.clear(agent or actor.organization, kind, "")


def note_health(webhook: Webhook, error: str) -> None:
    """Says once that its deliveries are failing or, with no error, that they arrive again."""
    owner = webhook.agent or webhook.organization
    if error:
        notices.alert(owner, "webhook_down", "")
    else:
        notices.recover(
            owner, "webhook_down", "", f"The webhook of {owner} is working again.", webhook.get_absolute_url()
        )


@transaction.atomic
def stop_webhook(webhook: Webhook, reason: str) -> None:
    """Stops sending to a webhook whose receiver has said that it is gone for good."""
    advice = "Nothing more is sent until it is saved again."
    Webhook.objects.filter(pk=webhook.pk).update(stopped=True, last_error=f"{reason} {advice}")
    owner = webhook.agent or webhook.organization
    notices.clear(owner, "webhook_down", "")
    text = f"The webhook of {owner} was stopped. {reason} {advice}"
    notices.raise_notice(owner, "webhook_stopped", "", text, webhook.get_absolute_url())
