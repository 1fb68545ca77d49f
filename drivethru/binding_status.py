"""Where a binding really stands, in the words that its page and its notices both use."""

from dataclasses import dataclass, field

from drivethru.grants import CustomerOffer
from drivethru.models import Binding, Standing
from drivethru.terms import PendingChanges

_WITHOUT_ACCESS: dict[str, tuple[str, str]] = {
    Standing.REQUESTED: ("requested", "Waiting for access"),
    Standing.REFUSED: ("refused", "Access refused"),
}


@dataclass(frozen=True)
class State:
    binding: Binding
    code: str
    """`ready`, `gone`, `requested`, `refused` or `no_access`."""
    label: str = ""
    usable: list[str] = field(default_factory=list)
    paused: list[str] = field(default_factory=list)
    """They changed, and wait for the buyer to accept that."""
    missing: list[str] = field(default_factory=list)
    """The buyer has them on, but the publisher does not offer them to it."""
    pending: PendingChanges | None = None
    """What the publisher has changed. It is None while the binding grants nothing anyway."""

    @property
    def icon(self) -> str:
        return "clock" if self.code == "requested" else "ban"

    @property
    def loss(self) -> str:
        """What its buyer must be told that it has lost. Empty if nothing."""
        agent, target = self.binding.agent, self.binding.target
        if self.code in ("gone", "no_access"):
            how = "is no longer available" if self.code == "gone" else "now serves only the customers that it accepts"
            return f"{target} {how}, so {agent} cannot call it. The binding and its guidance are kept."
        return f"{target} no longer offers {', '.join(self.missing)}, which {agent} has on." if self.missing else ""


def of(binding: Binding, offer: CustomerOffer | None) -> State:
    if offer is None or not offer.is_visible or not offer.listing.agent.organization.is_active:
        return State(binding, "gone", "No longer available")
    if not offer.is_admitted:
        return State(binding, *_WITHOUT_ACCESS.get(offer.standing, ("no_access", "No access")))
    usable, pending = offer.bound(binding), offer.pending_changes(binding)
    paused = pending.paused
    missing = [name for name in binding.toggles if name not in usable and name not in paused]
    return State(binding, "ready", "", list(usable), paused, missing, pending)
