"""Push notification configs, as each version spells them."""

import json
from typing import Any

from delegation.actions import a2a_push_configs
from delegation.models import Call, PushConfig
from marketplace.a2a import params
from marketplace.a2a.errors import TASK_NOT_FOUND, ProtocolError
from marketplace.a2a.session import Session
from marketplace.lib.ids import new_id
from marketplace.lib.validation import parsing


def _shown(session: Session, config: PushConfig) -> dict[str, Any]:
    stored = json.loads(config.config)
    body = {"id": config.name, "url": stored["url"]} | ({"token": stored["token"]} if stored["token"] else {})
    if stored["scheme"]:
        body["authentication"] = (
            {"scheme": stored["scheme"]} if session.version == "1.0" else {"schemes": [stored["scheme"]]}
        )
    task = {"taskId": str(config.call_id)}
    return task | body if session.version == "1.0" else task | {"pushNotificationConfig": body}


def save(session: Session, call: Call, given: params.Push, spare_id: str) -> PushConfig:
    session.actor.must_not_only_read()
    authentication = given.authentication or params.Authentication()
    scheme = authentication.scheme or next(iter(authentication.schemes), "")
    config = {"url": given.url, "token": given.token, "scheme": scheme, "credentials": authentication.credentials}
    return a2a_push_configs.set_push_config(call, given.id or spare_id, session.version, config)


def _task_id(given: dict[str, Any]) -> Any:
    return given.get("taskId") or given.get("task_id")  # Protobuf's JSON allows either spelling.


def _named(session: Session, given: dict[str, Any]) -> tuple[Call, str]:
    if session.version == "1.0":
        return session.call(_task_id(given)), str(given.get("id") or "")
    return session.call(given.get("id")), str(given.get("pushNotificationConfigId") or "")


def create(session: Session, given: dict[str, Any]) -> Any:
    config = parsing.parse(params.Push, given if session.version == "1.0" else given.get("pushNotificationConfig"))
    return _shown(session, save(session, session.call(_task_id(given)), config, str(new_id())))


def get(session: Session, given: dict[str, Any]) -> Any:
    call, name = _named(session, given)
    for config in (call.push_configs.filter(name=name) if name else call.push_configs.order_by("id"))[:1]:
        return _shown(session, config)
    raise ProtocolError(TASK_NOT_FOUND, "This task has no such push config.", "not_found")


def list_all(session: Session, given: dict[str, Any]) -> Any:
    configs = [_shown(session, each) for each in _named(session, given)[0].push_configs.order_by("id")]
    return {"configs": configs, "nextPageToken": ""} if session.version == "1.0" else configs


def delete(session: Session, given: dict[str, Any]) -> Any:
    session.actor.must_not_only_read()
    call, name = _named(session, given)
    call.push_configs.filter(name=name).delete()
    return {} if session.version == "1.0" else None
