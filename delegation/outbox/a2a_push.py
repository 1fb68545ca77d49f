"""Addressing an A2A push notification as its caller asked."""

import json

from delegation.models import PushConfig


def addressed(push: PushConfig) -> tuple[str, dict[str, str]]:
    config = json.loads(push.config)
    headers = {"X-A2A-Notification-Token": config["token"]} if config.get("token") else {}
    if push.version == "1.0":
        headers["Content-Type"] = "application/a2a+json"
    if config.get("credentials"):
        headers["Authorization"] = f"{config.get('scheme') or 'Bearer'} {config['credentials']}"
    return config["url"], headers
