"""Columns that behave the same on SQLite and PostgreSQL, whatever strangers put in them."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NoReturn, TypeVar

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


class ReadOnlyDict(dict[str, Any]):
    """A dictionary that can be a key, and that is quick to look up by however large it is."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self._hash = hash(frozenset(self.items()))

    def __hash__(self) -> int:  # type: ignore[override]
        return self._hash

    def __reduce__(self) -> Any:
        return dict, (dict(self),)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("This dictionary is shared, so it cannot be changed. Change a copy.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


@lru_cache(maxsize=256)
def _read_only(text: str) -> ReadOnlyDict:
    return ReadOnlyDict(json.loads(text))


class ReadOnlyJSONObject(JSONText):
    """A flat JSON object that may be large and is read often. Readers of the same text share one `ReadOnlyDict`."""

    def from_db_value(self, value: str | None, expression: Any, connection: Any) -> Any:
        return None if value is None else _read_only(value)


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
