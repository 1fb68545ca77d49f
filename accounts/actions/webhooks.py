import base64
import secrets

from django.db import transaction

from accounts import audit
from accounts.models import Agent, Webhook
from accounts.principals import Principal
from drivethru.sdk.cards import origin
from marketplace.lib import links
from marketplace.lib.errors import invalid

FORMATS = ("standard", "slack")


def new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def check_secret(secret: str) -> str:
    try:
        if base64.b64decode(secret.strip().removeprefix("whsec_") + "==", validate=False):
            return secret.strip()
    except ValueError:
        pass
    raise invalid("A webhook's secret is 'whsec_' and then base64, as Standard Webhooks has it.", "secret")


@transaction.atomic
def set_webhook(
    actor: Principal, agent: Agent | None, *, url: str | None, secret: str | None = None, format: str | None = None
) -> Webhook:
    """Sets an agent's webhook, or the organization's. What is left out is kept, but no secret across origins."""
    actor.must_manage(agent.organization_id if agent else None)
    if format not in (None, *FORMATS):
        raise invalid("The format is standard or slack.", "format")
    owner = {"organization": actor.organization, "agent": agent}
    webhook = Webhook.objects.filter(**owner).first() or Webhook(**owner)
    if not url and format not in (None, webhook.format):
        raise invalid("Give the URL that takes this format.", "url")
    url = links.clean_url(url or webhook.url or "")
    kept = webhook.secret if origin(url) == origin(webhook.url or "") else None
    secret = check_secret(secret) if secret else kept or new_secret()
    subject = agent or actor.organization
    audit.change(actor, "webhook.set", subject, webhook, url=url, secret=secret, format=format)
    return webhook


@transaction.atomic
def remove_webhook(actor: Principal, agent: Agent | None) -> None:
    actor.must_manage(agent.organization_id if agent else None)
    if actor.organization.webhooks.filter(agent=agent).delete()[0]:
        audit.record(actor, "webhook.removed", agent or actor.organization)
