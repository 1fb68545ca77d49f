"""What a caller may ask of the engine. Every edge parses into these."""

import base64
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, model_validator

from marketplace.lib import links
from marketplace.lib.bounds import When
from marketplace.lib.errors import Refusal

MAX_WAIT_SECONDS = 60


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("Text cannot hold a NUL character")
    return text


Words = Annotated[str, AfterValidator(_no_nul)]
Wait = Annotated[float, Field(ge=0, le=MAX_WAIT_SECONDS, strict=True)]
Note = Annotated[Words, Field(max_length=2000)]


class File(BaseModel):
    """A file's content in base64, or a URL, which is passed on and never fetched."""

    name: Words = Field(default="", max_length=1000)
    media_type: str = Field(default="application/octet-stream", max_length=255, pattern=r"^[ -~]+/[ -~]+$")
    base64: str | None = None
    url: str | None = Field(default=None, max_length=8000)

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if (self.base64 is None) == (self.url is None):
            raise ValueError("Give either base64 or url")
        last = self.name.replace("\\", "/").rpartition("/")[2]
        self.name = "".join(filter(str.isprintable, last)).strip(". ")[-255:] or "file"
        if self.base64 is not None:
            self.base64 = "".join(self.base64.split())
            try:
                base64.b64decode(self.base64, validate=True)
            except ValueError:
                raise ValueError(f"The content of {self.name} is not valid base64") from None
        else:
            try:
                links.clean_url(self.url or "")
            except Refusal as refusal:
                raise ValueError(refusal.detail) from None
        return self


class CallRequest(BaseModel):
    target: Words = Field(max_length=200, description="The address, as org/agent.")
    message: Words | None = None
    capability: Words | None = Field(default=None, max_length=300, description="Left out, it is chat.")
    arguments: dict[str, Any] | None = None
    files: list[File] = Field(default_factory=list, max_length=20)
    conversation_id: str | None = None
    wait: Wait = Field(default=0, description="Seconds to wait for the result. With 0 the call is a task.")
    expires_in: float | None = Field(
        default=None, gt=0, le=30 * 86_400, strict=True, description="It fails if still unsent after this long."
    )


class Remember(BaseModel):
    model_config = ConfigDict(extra="forbid")

    when: When | None = None
    until: date | None = None


class AnswerRequest(BaseModel):
    answers: Any = Field(default=None, description='Maps each item\'s id to {"selected": [ids]} or {"other": text}.')
    decline: StrictBool = False
    remember: Remember | StrictBool | None = None
    note: Note | None = None


class EscalateRequest(BaseModel):
    note: Note | None = None
    to: Literal["caller", "contacts"] | None = None


class ForwardRequest(BaseModel):
    to: Words = Field(description="A colleague's email.")
    note: Note | None = None
