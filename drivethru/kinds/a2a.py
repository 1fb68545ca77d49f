"""A remote agent that speaks A2A."""

import re
from collections.abc import Collection
from typing import Any

from drivethru.kinds.base import Kind, Plan, UpstreamSettings
from drivethru.kinds.offers import CHAT
from drivethru.kinds.signin import SECRETS, SignInSpec, check_account
from marketplace.lib.errors import invalid
from marketplace.lib.validation.specs import OptionalUrl, Url

_ENDPOINT_ON_A_SITE = re.compile(r"/agents/[^/]+/[^/]+/a2a/?$")


class A2ASpec(SignInSpec):
    url: Url | None = None
    endpoint: OptionalUrl | None = None
    caller_note: bool | None = None
    enforces_grants: bool | None = None


class A2A(Kind):
    name = key = "a2a"
    title, noun, icon = "Remote agent", "A2A agent", "globe"
    summary = "Paste the URL of an A2A agent. Its skills become capabilities."
    spec, secrets = A2ASpec, SECRETS
    syncs = takes_answer_parts = True
    attempt = "Reading the agent card at {}"
    advice = "Check the URL, and that the agent is running where this site can reach it. You can paste its card's URL."

    def check(self, config: dict[str, Any]) -> None:
        if not config.get("url"):
            raise invalid("Give its url.", "url")
        check_account(config, config.get("endpoint"))

    def is_another_site(self, source: UpstreamSettings, names: Collection[str]) -> bool:
        has_our_path = source.facts.get("knows_us") and _ENDPOINT_ON_A_SITE.search(source.facts["endpoint"])
        return bool(has_our_path or source.shares_orders)

    def called_urls(self, source: UpstreamSettings, operation: Plan | None) -> list[str]:
        return [url] if (url := source.facts.get("endpoint") or source.config.get("url")) else []

    def may_do_anything(self, source: UpstreamSettings, name: str) -> bool:
        """A stock agent ignores `skillId`. One with our extension keeps to the named skill, except in chat."""
        enforces_grants = source.config.get("enforces_grants") or source.shares_orders
        return not enforces_grants and (name == CHAT or not source.facts.get("keeps_to_skills"))
