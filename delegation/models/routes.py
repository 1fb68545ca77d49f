"""Where a call goes and what it takes along, as that was when its grant was last checked."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from marketplace.lib.fields import JSONText


@dataclass(frozen=True)
class QuoteRequest:
    """The call that asks for an order's price."""

    capability: str
    upstream: int
    tool: str
    operation: dict[str, Any]
    arguments: dict[str, Any] | None
    currency: str


@dataclass(frozen=True, kw_only=True)
class Route:
    upstream: int = 0
    upstream_version: int = 1
    tool: str = ""
    """The capability's name at the upstream."""
    operation: dict[str, Any] | None = None
    """How the request is made, if the upstream is a REST API."""
    sandbox: str = ""
    """The address of the colleague that serves it, if it is a test."""
    is_at_another_site: bool = False
    shares_order: bool = False
    """Its supplier's own Drive-Thru site has the same order, and the two are kept alike."""

    granted: list[str] = field(default_factory=list)
    """The names of all the capabilities that the caller may use."""
    caller_domain: str = ""
    customer_reference: str = ""
    """The publisher's own reference for the calling organization."""

    pins: dict[str, Any] | None = None
    pinned_arguments: dict[str, Any] | None = None
    """The caller's arguments with the pins filled in, if there are any pins."""
    template_arguments: dict[str, Any] | None = None
    """What a narrow capability's template makes of the arguments."""

    amount_path: str = ""
    """Where a result's data has the price."""
    quote: QuoteRequest | None = None
    quotes_for: list[str] = field(default_factory=list)
    """The capabilities for which this call's result is a quote."""
    quoted_capability: str = ""
    """If the call only asks for a price: the capability that would place the order."""

    after_hooks: list[int] = field(default_factory=list)
    """The ids of the hooks that are to run once it has ended."""
    quote_at_hook: dict[str, str] | None = None
    """While it waits for a hook: the quote that had just come back."""

    subagent: dict[str, Any] = field(default_factory=dict)
    """The definition of the subagent that it runs."""
    consulted: dict[str, list[str]] = field(default_factory=dict)
    """The `documents` and `skills` that its model has read."""

    def without_words(self) -> Self:
        """What is left of it after an erasure."""
        return replace(
            self, pins=None, pinned_arguments=None, template_arguments=None, quote=None, customer_reference=""
        )

    def as_stored(self) -> dict[str, Any]:
        stored = {_STORED_AS.get(name, name): value for name, value in vars(self).items() if value != _DEFAULTS[name]}
        return stored | {"quote": asdict(self.quote)} if self.quote else stored

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        values = {_FIELD_FOR.get(key, key): value for key, value in stored.items()}
        if "quote" in values:
            values["quote"] = QuoteRequest(**values["quote"])
        return cls(**values)


_DEFAULTS = vars(Route())
_STORED_AS = {
    "upstream_version": "version",
    "is_at_another_site": "another_site",
    "caller_domain": "domain",
    "customer_reference": "reference",
    "pinned_arguments": "filled",
    "template_arguments": "sent",
    "amount_path": "amount",
}
"""Every call stores a route, so the longer names are stored under short keys."""
_FIELD_FOR = {key: name for name, key in _STORED_AS.items()}


class RouteField(JSONText):
    def get_prep_value(self, value: Route) -> str | None:
        return super().get_prep_value(value.as_stored())

    def from_db_value(self, value: str | None, expression: Any, connection: Any) -> Route:
        return Route.from_stored(super().from_db_value(value, expression, connection))

    def deconstruct(self) -> Any:
        """A migration sees plain JSON, so that it never depends on what a route holds in a later release."""
        name, _, args, kwargs = super().deconstruct()
        return name, "marketplace.lib.fields.JSONText", args, kwargs | {"default": dict}

    def clone(self) -> Any:
        _, _, args, kwargs = self.deconstruct()
        return JSONText(*args, **kwargs)
