"""The webhook of an agent, or of an organization."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

from accounts import access
from accounts.actions import webhooks
from accounts.models import Agent, Webhook
from accounts.parts.base import HiddenValue, Item, Part
from accounts.parts.permissions import Permission
from accounts.parts.plans import Owner, Plan
from accounts.parts.stored import OwnedRows, Stored
from accounts.principals import Principal
from drivethru.protocol.cards import origin
from marketplace.lib.validation.specs import Spec, Url, checked, one_of

_OF_AGENTS = OwnedRows(Webhook.objects.all())
_OF_ORGANIZATIONS = OwnedRows(Webhook.objects.filter(agent=None), "organization_id")


class WebhookSpec(Spec):
    url: Url | None = None
    secret: Annotated[str, checked(webhooks.check_secret)] | None = None
    format: Annotated[str, one_of(webhooks.FORMATS)] | None = None


def _as_agent(owner: object) -> Agent | None:
    return owner if isinstance(owner, Agent) else None


class WebhookPart(Part[Owner]):
    key = "webhook"
    address_keys, capability_references, customer_data = (), (), None

    def __init__(self, belongs_to: type[Owner]) -> None:
        self.belongs_to = belongs_to
        self._rows = _OF_AGENTS if issubclass(belongs_to, Agent) else _OF_ORGANIZATIONS

    def manifest_fields(self) -> dict[str, Any]:
        return {"webhook": WebhookSpec}

    def save(self, plan: Plan[Owner]) -> None:
        if (given := plan.spec.webhook) is None:
            return
        if given.format == "slack" and not given.url and not self._rows.of(plan.owner).exists():
            plan.warn(f"The Slack webhook of {plan.owner} is not set up, because it has no url. An export lacks that.")
            return
        with plan.problems_at("webhook"):
            agent = _as_agent(plan.owner)
            if secret := webhooks.set_webhook(plan.actor, agent, **given.model_dump(), hidden=plan.options.hidden):
                plan.run.result.secrets[str(plan.owner)] = secret

    def export(self, stored: Stored, reader: Principal, owner: Owner) -> dict[str, Any]:
        for each in stored.rows(self._rows, owner) if access.sees_private_setup(reader) else ():
            return {"webhook": {"format": "slack"} if each.format == "slack" else {"url": webhooks.shown_url(each)}}
        return {}

    def is_unchanged(self, plan: Plan[Owner], exported: dict[str, Any]) -> bool:
        """Its secret is not exported, and saving it again restarts a webhook that was stopped."""
        return plan.spec.webhook is None

    def preview(self, stored: Stored, reader: Principal, owner: Owner) -> dict[str, Any]:
        shown = self.export(stored, reader, owner)
        for each in stored.rows(self._rows, owner):
            shown["webhook"]["secret"] = HiddenValue.of([each.secret, each.url])
            shown["webhook"] |= {"stopped": "until it is saved again"} if each.stopped else {}
        return shown

    def items(self, stored: Stored, owner: Owner) -> list[Item]:
        remove = partial(webhooks.remove_webhook, agent=_as_agent(owner))
        return [Item("webhook", "", remove) for _ in stored.rows(self._rows, owner)]

    def listed(self, plan: Plan[Owner]) -> set[str]:
        return set() if plan.spec.webhook is None else {""}

    def delete(self, owner: Owner) -> None:
        self._rows.of(owner).delete()

    def permissions(self, stored: Stored, owner: Owner) -> Iterator[Permission]:
        for each in stored.rows(self._rows, owner):
            text = f"The events of {owner} are sent to a new webhook."
            yield Permission(("webhook", str(origin(each.url))), text, is_evident=True)
