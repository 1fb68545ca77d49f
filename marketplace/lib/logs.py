"""Formats log records as JSON lines."""

import logging
from contextvars import ContextVar
from typing import Any

from pythonjsonlogger.json import JsonFormatter

about: ContextVar[dict[str, str] | None] = ContextVar("about", default=None)
"""Ids that every line logged by this task carries."""


class JSONFormatter(JsonFormatter):
    def __init__(self) -> None:
        super().__init__(["name", "message"], rename_fields={"name": "logger", "exc_info": "exception"}, timestamp="at")

    def add_fields(self, log_data: dict[str, Any], record: logging.LogRecord, message_dict: dict[str, Any]) -> None:
        super().add_fields(log_data, record, message_dict)
        log_data.update(about.get() or {}, level=record.levelname.lower())
