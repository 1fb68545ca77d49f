"""Storing where an A2A caller wants to be notified of its call's changes."""

import json
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from delegation import bus_topics
from delegation.engine import events
from delegation.engine.locking import locked
from delegation.models import Call, PushConfig, Status
from marketplace.lib.concurrency import bus
from marketplace.lib.errors import invalid
from marketplace.lib.http import address_guard
from marketplace.lib.text import links

MAX_PER_CALL = 10


def set_push_config(call: Call, name: str, version: str, config: dict[str, Any]) -> PushConfig:
    """Stores the config for the call's own caller. If the call has stopped running, it is notified at once."""
    config["url"] = links.clean_url(config["url"])
    try:
        with suppress(ValueError):  # A name is checked when it is dialled.
            address_guard.check_address(urlsplit(config["url"]).hostname or "")
    except address_guard.Blocked as blocked:
        raise invalid(f"Nothing can be pushed to that URL: {blocked}.") from None
    with locked(call.root_id) as chain:
        call = chain.call(call.pk)
        if call.push_configs.exclude(name=name).count() >= MAX_PER_CALL:
            raise invalid(f"A task has at most {MAX_PER_CALL} push configs.")
        saved, _ = call.push_configs.update_or_create(
            name=name, defaults={"version": version, "config": json.dumps(config)}
        )
        chain.set(call, pushes=True)
        if call.status != Status.RUNNING:
            events.push(saved, call).save()
            bus.publish_on_commit(bus_topics.DELIVERIES, {"type": "deliveries"})
    return saved
