"""Columns that behave the same on SQLite and PostgreSQL, whatever strangers put in them."""

import json
from functools import lru_cache
from typing import Any, TypeVar

import django_stubs_ext
from django.db import models
from encrypted_fields.fields import EncryptedTextField

django_stubs_ext.monkeypatch()  # Makes fields subscriptable, as their type stubs are.

_compact = json.JSONEncoder(separators=(",", ":")).encode
_Set = TypeVar("_Set", contravariant=True)
_Get = TypeVar("_Get", covariant=True)


class Text(models.TextField[_Set, _Get]):
    """Text, in which NUL and lone surrogates (which PostgreSQL refuses) are replaced."""

    def get_prep_value(self, value: Any) -> Any:
        text = value if isinstance(value, str) else super().get_prep_value(value)
        return text and text.replace("\0", "\ufffd").encode(errors="replace").decode()


class JSONText(models.Field[Any, Any]):
    """JSON kept as written. `jsonb` would reorder keys, rewrite numbers and refuse NUL."""

    def get_internal_type(self) -> str:
        return "TextField"

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else "{}" if value == {} else "[]" if value == [] else _compact(value)

    def from_db_value(self, value: str | None, expression: Any, connection: Any) -> Any:
        return None if value is None else {} if value == "{}" else [] if value == "[]" else json.loads(value)

    def value_to_string(self, obj: models.Model) -> Any:
        return self.value_from_object(obj)


_sealer = EncryptedTextField()


@lru_cache(maxsize=1024)
def _opened(sealed: str) -> str:
    return str(_sealer.to_python(sealed))


class SealedJSON(JSONText):
    """JSON that is encrypted at rest."""

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else str(_sealer.get_prep_value(_compact(value)))

    def from_db_value(self, value: str | None, expression: Any, connection: Any) -> Any:
        return None if value is None else json.loads(_opened(value))


def seal(value: dict[str, Any]) -> str:
    """Encrypts a secret that is kept inside a JSON column."""
    return str(_sealer.get_prep_value(json.dumps(value)))


def unseal(text: str) -> dict[str, Any]:
    """Decrypts what `seal` made. It is empty if the key that it was sealed with is gone."""
    opened = _sealer.to_python(text)
    return {} if opened == text else dict(json.loads(opened))
