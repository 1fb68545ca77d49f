"""An update to an order."""

from typing import Any

from typing_extensions import TypedDict

from delegation.models import OrderUpdate
from delegation.serializers.questions import moment


class UpdateJSON(TypedDict):
    id: str
    call_id: str
    side: str
    text: str
    status: str | None
    data: Any
    files: list[dict[str, Any]]
    charged: str | None
    cancel: bool
    claimed: bool
    """Its `charged` or `cancel` was only asked for, and waited for the other side."""
    invoice: str | None
    at: str


def update_json(update: OrderUpdate) -> UpdateJSON:
    return {
        "id": str(update.pk),
        "call_id": str(update.call_id),
        "side": str(update.side),
        "text": update.text,
        "status": update.status,
        "data": update.data,
        "files": update.files,
        "charged": update.charged,
        "cancel": update.cancel,
        "claimed": update.is_claim,
        "invoice": update.invoice,
        "at": moment(update.at),
    }


def update_frame(update: OrderUpdate) -> dict[str, Any]:
    """The update in the frame that sockets and webhooks get."""
    return {
        "type": "order.updated",
        "call_id": str(update.call_id),
        "test": update.call.test,
        "update": update_json(update),
    }
