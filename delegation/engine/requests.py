"""What a caller may ask of the engine. Every edge parses into these."""

from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, model_validator

from delegation.rules.rule_actions import Limit
from drivethru.protocol.parts import file_name, standard_base64
from marketplace.lib.text import jsonio
from marketplace.lib.validation.bounds import When
from marketplace.lib.validation.specs import Amount, Currency

MAX_WAIT_SECONDS = 60
MAX_NOTE_LENGTH = 2000
MAX_REFERENCE_LENGTH = 200
MAX_UPDATE_LENGTH = 4000
MAX_STATUS_LENGTH = 50
MAX_QUOTES = 10
MAX_PRICE_HELP = "The most that you will pay. Above it, the call fails unsent. The supplier never sees it."


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("Text cannot hold a NUL character")
    return text


Words = Annotated[str, AfterValidator(_no_nul)]
Wait = Annotated[float, Field(ge=0, le=MAX_WAIT_SECONDS, strict=True)]
Note = Annotated[Words, Field(max_length=MAX_NOTE_LENGTH)]
Reference = Annotated[Words, Field(max_length=MAX_REFERENCE_LENGTH)]


class Request(BaseModel):
    """A misspelt field is refused, since ignoring it could place an order that was not meant."""

    model_config = ConfigDict(extra="forbid")


class File(Request):
    """A file's content in base64, or a URL of any scheme, which is passed on and never fetched."""

    name: Words = Field(default="", max_length=1000)
    media_type: str = Field(default="application/octet-stream", max_length=255, pattern=r"^[ -~]+$")
    base64: str | None = None
    url: str | None = Field(default=None, pattern=r"^[^\x00-\x1f\x7f]+$")

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if (self.base64 is None) == (self.url is None):
            raise ValueError("Give either base64 or url")
        self.name = file_name(self.name)
        try:
            self.base64 = self.base64 and standard_base64(self.base64)
        except ValueError:
            raise ValueError(f"The content of {self.name} is not valid base64") from None
        return self


class MaxPrice(Request):
    amount: Annotated[Amount, Field(min_length=1)]
    currency: Currency


class CallRequest(Request):
    target: Words = Field(max_length=200, description="The address, as org/agent.")
    message: Words | None = None
    capability: Words | None = Field(default=None, max_length=300, description="Left out, it is chat.")
    arguments: dict[str, Any] | None = None
    files: list[File] = Field(default_factory=list, max_length=20)
    reference: Reference | None = Field(default=None, description="Your own number for this order.")
    test: StrictBool | None = Field(default=None, description="A test goes to a sandbox, and counts for nothing.")
    max_price: MaxPrice | None = Field(default=None, description=MAX_PRICE_HELP)
    conversation_id: str | None = None
    wait: Wait = Field(default=0, description="Seconds to wait for the result. With 0 the call is a task.")
    expires_in: float | None = Field(
        default=None, gt=0, le=30 * 86_400, strict=True, description="It fails if still unsent after this long."
    )
    idempotency_key: str | None = Field(default=None, description="The same as the Idempotency-Key header.")


class QuotedOrder(Request):
    target: Words = Field(max_length=200, description="The address, as org/agent.")
    capability: Words = Field(min_length=1, max_length=300, description="The one that would place the order.")
    arguments: dict[str, Any] | None = None
    test: StrictBool | None = Field(default=None, description="A test's quote comes from the sandbox.")


class QuotesRequest(Request):
    orders: list[QuotedOrder] = Field(min_length=1, max_length=MAX_QUOTES)


class Remember(Request):
    when: When | None = Field(default=None, description="An amount that this leaves out is held to what it is now.")
    until: date | None = None
    any_wording: StrictBool = Field(default=False, description="The rule also answers other wordings of the topic.")
    raise_limit: Limit | None = Field(default=None, description="For a call over a limit: what that limit becomes.")


class AnswerRequest(Request):
    answers: Any = Field(default=None, description='Maps each item\'s id to {"selected": [ids]} or {"other": text}.')
    decline: StrictBool = False
    remember: Remember | StrictBool | None = None
    note: Note | None = None


class EscalateRequest(Request):
    note: Note | None = None
    to: Literal["caller", "contacts"] | None = None


class ForwardRequest(Request):
    to: Words = Field(description="A colleague's email.")
    note: Note | None = None


_ALWAYS_IN_DIGEST = ("text", "status", "data", "charged")


class UpdateRequest(Request):
    text: Annotated[Words, Field(min_length=1, max_length=MAX_UPDATE_LENGTH)]
    status: Annotated[Words, Field(max_length=MAX_STATUS_LENGTH)] | None = Field(
        default=None, description="Your word, such as shipped."
    )
    data: Any = None
    files: list[File] = Field(default_factory=list, max_length=20)
    charged: Annotated[Amount, Field(min_length=1)] | None = Field(
        default=None, description="The order's new total, in its own currency. It may become a claim."
    )
    cancel: StrictBool | None = Field(default=None, description="Cancels the order. From the buyer, it is a claim.")
    invoice: Reference | None = Field(default=None, description="The seller's own number for its invoice.")

    @model_validator(mode="after")
    def _charges_nothing_if_canceled(self) -> Self:
        if self.cancel and self.charged and Decimal(self.charged):
            raise ValueError("A canceled order is charged nothing. Give either cancel or charged")
        return self

    def digest(self) -> str:
        """Tells a retry from another update under the same idempotency key. A field that is not used adds nothing."""
        given = self.model_dump()
        return jsonio.digest({name: each for name, each in given.items() if each or name in _ALWAYS_IN_DIGEST})


class FeedbackRequest(Request):
    good: StrictBool
    note: Note | None = Field(default=None, description="The serving organization reads it.")


class SettleRequest(Request):
    placed: StrictBool
    note: Note | None = None
