"""What comes back from a call."""

import base64
import mimetypes
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from drivethru.protocol.parts import Part, data_of, file_part, text_of
from drivethru.protocol.questions import Question


@dataclass(frozen=True)
class File:
    """A file's content, or else a URL, which nothing here fetches. Its name came from a stranger: it is no path."""

    name: str
    content: bytes | None = field(default=None, repr=False)
    media_type: str = "application/octet-stream"
    url: str | None = None

    @classmethod
    def read(cls, path: str | Path) -> Self:
        path = Path(path)
        return cls(path.name, path.read_bytes(), mimetypes.guess_type(path)[0] or "application/octet-stream")

    @classmethod
    def _of(cls, file: dict[str, Any]) -> Self:
        content = base64.b64decode(file["base64"]) if "base64" in file else None
        return cls(file["name"], content, file["media_type"], file.get("url"))

    def _part(self) -> Part:
        return file_part(self.name, self.media_type, self.url, base64.b64encode(self.content or b"").decode())


@dataclass(frozen=True)
class Reply:
    status: str
    """`completed`, `input_required`, `canceled` or `running`. A failure raises `CallFailed` instead."""
    parts: list[dict[str, Any]] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)
    session_id: str = ""
    call_id: str = ""
    test: bool = False
    """It was a test call, so nothing real was ordered."""

    @property
    def text(self) -> str:
        return text_of(self.parts)

    @property
    def data(self) -> Any:
        return data_of(self.parts)

    @property
    def files(self) -> list[File]:
        return [File._of(part["file"]) for part in self.parts if "file" in part]


@dataclass(frozen=True)
class StreamEvent:
    kind: Literal["status", "chunk", "reply"]
    """A `status` has any words of progress, a `chunk` a piece of the reply, and the last event the whole `reply`."""
    text: str = ""
    call_id: str = ""
    reply: Reply | None = None
