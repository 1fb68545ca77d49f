"""Requests' parameters, in a form that fits both versions."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, AwareDatetime, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from delegation.engine.requests import Words

_Id = Annotated[Words, Field(max_length=500)]
_Header = Annotated[str, Field(pattern=r"^[ -~]*$", max_length=4000)]


class _Params(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class Authentication(_Params):
    scheme: _Header = ""
    schemes: list[_Header] = Field(default_factory=list)
    credentials: _Header | None = None


class Push(_Params):
    id: _Id | None = None
    url: str
    token: _Header | None = None
    authentication: Authentication | None = None


class Configuration(_Params):
    blocking: bool | None = None
    return_immediately: bool = False
    history_length: int | None = Field(default=None, ge=0)
    push: Push | None = Field(
        default=None,
        validation_alias=AliasChoices(
            "taskPushNotificationConfig", "task_push_notification_config", "pushNotificationConfig"
        ),
    )


class Message(_Params):
    message_id: _Id = Field(min_length=1)
    role: Literal["user", "ROLE_USER", "agent", "ROLE_AGENT", 1, 2]
    parts: list[Any] = Field(min_length=1)
    task_id: str | None = None
    context_id: _Id | None = None
    metadata: dict[str, Any] | None = None


class Send(_Params):
    message: Message
    configuration: Configuration | None = None
    metadata: dict[str, Any] | None = None


class Task(_Params):
    id: str = Field(min_length=1)
    history_length: int | None = Field(default=None, ge=0)


class List(_Params):
    context_id: _Id | None = None
    status: str | None = None
    page_size: int = Field(default=50, ge=1, le=100)
    page_token: str = Field(default="", pattern=r"^([0-9]{1,16}-[0-9a-f]{32})?$")
    history_length: int = Field(default=0, ge=0)
    status_timestamp_after: Annotated[datetime, AwareDatetime] | None = None
    include_artifacts: bool = False
