"""Where a binding really stands, in the words that its page and its notices both use."""

from dataclasses import dataclass, field

from drivethru.grants import Menu
from drivethru.models import Binding, Standing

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


def of(binding: Binding, menu: Menu | None) -> State:
    if menu is None or not menu.is_visible or not menu.listing.agent.organization.is_active:
        return State(binding, "gone", "No longer available")
    if not menu.is_admitted:
        return State(binding, *_WITHOUT_ACCESS.get(menu.standing, ("no_access", "No access")))
    usable, paused = list(menu.bound(binding)), list(menu.paused(binding))
    return State(
        binding, "ready", "", usable, paused, [each for each in binding.toggles if each not in (*usable, *paused)]
    )
