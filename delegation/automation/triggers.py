"""A trigger's delivery: checking its signature, and starting its call once."""

import hashlib
import hmac
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote_to_bytes
from uuid import UUID

from django.db import transaction
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from accounts import access
from delegation import policy
from delegation.automation import automations, firing
from delegation.models import TRIGGER, Automation, Firing
from drivethru.protocol import schemas
from marketplace.lib.errors import Refusal, invalid, not_found
from marketplace.lib.text import jsonio, links

MAX_BODY_BYTES = 2**20
_GITHUB_EVENT = "github_event"
_UNSIGNED = {
    "standard": "Sign the body as Standard Webhooks describes, with its secret and a time within five minutes.",
    "github": "Sign the body in X-Hub-Signature-256, with this trigger's secret.",
}


@dataclass(frozen=True)
class Delivery:
    headers: Mapping[str, str]
    body: bytes


def url_of(trigger: Automation) -> str:
    return links.absolute(f"/agents/{trigger.agent.address}/triggers/{trigger.name}")


def find(address: str, name: str) -> Automation | None:
    agents = access.live_agents().filter(address=access.normal(address))
    return (
        Automation.objects.filter(agent__in=agents, kind=TRIGGER, name=access.normal(name))
        .select_related("agent")
        .first()
    )


def check_signature(trigger: Automation | None, delivery: Delivery) -> Automation:
    """Refuses a delivery whose signature is wrong. It compares in constant time, and does not parse the body."""
    if trigger is None:
        raise not_found("trigger")
    if trigger.secret and trigger.scheme == "github":
        expected = "sha256=" + hmac.new(trigger.secret.encode(), delivery.body, "sha256").hexdigest()
        if hmac.compare_digest(expected.encode(), delivery.headers.get("x-hub-signature-256", "").encode()):
            return trigger
    elif trigger.secret:
        with suppress(WebhookVerificationError):
            Webhook(trigger.secret).verify(delivery.body, dict(delivery.headers), json_parse=False)
            return trigger
    raise Refusal("unauthenticated", f"The signature is missing, wrong or stale. {_UNSIGNED[trigger.scheme]}")


def deliver(found: Automation, delivery: Delivery) -> UUID | None:
    """Returns the call's id, also for a repeat. GitHub's first ping starts nothing."""
    with transaction.atomic():
        current = find(found.agent.address, found.name)  # It may have been removed and made again.
        trigger = check_signature(current and firing.locked(current), delivery)
        if trigger.scheme == "github" and delivery.headers.get("x-github-event") == "ping":
            return None
        fired = _fire(trigger, delivery)
    if isinstance(fired, Refusal):
        raise fired
    return fired.call_id


def _fire(trigger: Automation, delivery: Delivery) -> Firing | Refusal:
    digest, is_github = hashlib.sha256(delivery.body).hexdigest(), trigger.scheme == "github"
    key = firing.key_of(trigger, digest if is_github else delivery.headers["webhook-id"])
    label = delivery.headers.get("x-github-delivery" if is_github else "webhook-id", "")[:100]
    if earlier := Firing.objects.filter(key=key).first():
        conflict = Refusal("idempotency_conflict", "That webhook-id was used for another body. Give each its own.")
        return earlier if earlier.body_digest == digest else conflict
    try:
        if trigger.paused:
            raise Refusal("capability_disabled", "This trigger is paused, so nothing was started.")
        body = jsonio.loads(_json_in(delivery) if is_github else delivery.body)
        if trigger.capability and not isinstance(body, dict):
            raise invalid("The body is the call's arguments, so it must be a JSON object.")
    except Refusal as refusal:
        return firing.refuse(trigger, refusal, label)
    arguments = body if isinstance(body, dict) else {"body": body}
    if is_github and (event := delivery.headers.get("x-github-event")) and _takes_event(trigger):
        arguments |= {_GITHUB_EVENT: event[:100]}
    return firing.fire(trigger, key, label, {"arguments": arguments | trigger.arguments}, body_digest=digest)


def _json_in(delivery: Delivery) -> bytes | str:
    """By default, GitHub sends its JSON as the field `payload` of a form."""
    if not delivery.body.startswith(b"payload="):
        return delivery.body
    return unquote_to_bytes(delivery.body.removeprefix(b"payload=").partition(b"&")[0].replace(b"+", b" "))


def _takes_event(trigger: Automation) -> bool:
    """A message always gets the event's name. A capability does only if it has that argument, or it could refuse."""
    if not trigger.capability:
        return True
    with suppress(Refusal):
        granted = policy.grant(automations.caller(trigger), trigger.target or trigger.agent.address)
        return _GITHUB_EVENT in schemas.properties(granted.schema(granted.capability(trigger.capability)))
    return False
