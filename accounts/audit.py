"""Writing an organization's audit log."""

from datetime import date
from typing import Any

from django.db.models import Model
from encrypted_fields.fields import EncryptedFieldMixin

from accounts.models import AuditEntry
from accounts.principals import Principal
from marketplace.lib.fields import SealedJSON
from marketplace.lib.text import jsonio


def record(actor: Principal, action: str, subject: object, **detail: Any) -> None:
    """Adds an entry. `detail` is shown to owners and admins and exported, so it must hold no secret."""
    AuditEntry.objects.create(
        organization=actor.organization, actor=actor.address, action=action, subject=str(subject), detail=detail
    )


def change(actor: Principal, action: str, subject: object, row: Model, **values: Any) -> bool:
    """Sets the values that are not None, and saves and records the row if it is new or that changed it."""
    given = {name: value for name, value in values.items() if value is not None}
    changed = {name: value for name, value in given.items() if not jsonio.is_same(getattr(row, name), value)}
    is_new = row._state.adding
    told = [name for name in changed if not isinstance(row._meta.get_field(name), EncryptedFieldMixin | SealedJSON)]
    was = {} if is_new else {"was": {name: _plain(getattr(row, name)) for name in told}}
    for name, value in changed.items():
        setattr(row, name, value)
    if not changed and not is_new:
        return False
    row.save(update_fields=None if is_new else list(changed))
    record(actor, action, subject, changed=sorted(changed), **was, to={name: _plain(changed[name]) for name in told})
    return True


def _plain(value: Any) -> Any:
    return value.isoformat() if isinstance(value, date) else value
