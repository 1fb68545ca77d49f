from typing import Any

from django.db.models import Model

from accounts.models import AuditEntry
from accounts.principals import Principal


def record(actor: Principal, action: str, subject: object, **detail: Any) -> None:
    """`detail` is shown to owners and admins and exported, so it must hold no secret."""
    AuditEntry.objects.create(
        organization=actor.organization, actor=actor.address, action=action, subject=str(subject), detail=detail
    )


def change(actor: Principal, action: str, subject: object, row: Model, **values: Any) -> bool:
    """Sets the values that are not None, and saves and records the row if it is new or that changed it."""
    changed = {name: value for name, value in values.items() if value is not None and getattr(row, name) != value}
    for name, value in changed.items():
        setattr(row, name, value)
    if not changed and not row._state.adding:
        return False
    row.save(update_fields=None if row._state.adding else list(changed))
    record(actor, action, subject, changed=sorted(changed))
    return True
