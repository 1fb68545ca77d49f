import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

about: ContextVar[dict[str, str] | None] = ContextVar("about", default=None)
"""Ids that every line logged by this task carries."""


class JSONFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "at": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **(about.get() or {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)
