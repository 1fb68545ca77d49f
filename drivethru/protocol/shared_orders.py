"""What two Drive-Thru sites send each other about an order. `docs/two-sites-protocol.md` specifies it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool
from pydantic.alias_generators import to_camel

from drivethru.protocol.money import Price

GET_ORDER = "drivethru/GetOrder"
LIST_CHANGED_ORDERS = "drivethru/ListChangedOrders"
POST_ORDER_UPDATE = "drivethru/PostOrderUpdate"
DECIDE_CLAIM = "drivethru/DecideClaim"
MOST_CHANGED_ORDERS = 500
MOST_UPDATES = 20

_Id = Annotated[str, Field(pattern=r"^[ -~]{0,200}$")]
_Words = Annotated[str, Field(max_length=8000, pattern=r"^[^\x00]*$")]


class _Wire(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, serialize_by_alias=True)


class OrderMark(_Wire):
    """In a message's metadata. It says that another site is ordering, and will keep its own copy of the order."""

    depth: int = Field(default=1, ge=1, le=1000, strict=True)
    quote: StrictBool = False
    may_repeat: StrictBool = False
    """The buyer wants a new order even if it has placed an identical one under the same order number."""


class ListRequest(_Wire):
    cursor: _Id = ""


class ChangedOrder(_Wire):
    task_id: _Id
    version: _Id


class ChangedOrders(_Wire):
    orders: list[ChangedOrder] = Field(max_length=MOST_CHANGED_ORDERS)
    cursor: _Id
    more: bool = False


class AboutOrder(_Wire):
    message_id: _Id
    """The id of the message that placed the order. The buyer knows it even if no reply ever reached it."""


class GetRequest(AboutOrder):
    after: _Id = ""


class UpdateToPost(AboutOrder):
    id: _Id = Field(min_length=1)
    update: dict[str, Any]


class ClaimDecision(AboutOrder):
    accepted: Price | None
    """The amount that the buyer accepts, or None if it rejects the claim."""
    text: _Words = Field(min_length=1)


class SellersUpdate(_Wire):
    id: _Id = Field(min_length=1)
    by_person: bool = False
    update: dict[str, Any]


class Claim(_Wire):
    side: Literal["calling", "serving"]
    status: Literal["open", "rejected"]
    charged: Price
    cancel: bool = False
    rejection: _Words = ""


class Settlement(_Wire):
    placed: StrictBool
    note: _Words | None = None


class OrderState(_Wire):
    task_id: _Id
    version: _Id
    status: Literal["running", "waiting", "input_required", "completed", "failed", "canceled", "unknown"]
    question_ids: list[_Id] = Field(default_factory=list)
    test: bool = False
    charged: Price | None = None
    canceled: bool = False
    gone_through: bool = False
    """It failed or was canceled, but only after the seller had acted on it."""
    claim: Claim | None = None
    settlement: Settlement | None = None
    updates: list[SellersUpdate] = Field(default_factory=list, max_length=MOST_UPDATES)
    more: bool = False

    @property
    def is_open(self) -> bool:
        return self.status in ("running", "waiting", "input_required")

    @property
    def was_placed(self) -> bool | None:
        """None while the seller's site does not know."""
        if self.is_open or self.status == "unknown" or self.gone_through:
            return self.settlement.placed if self.settlement else None
        return self.status == "completed"
