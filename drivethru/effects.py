"""What a capability may do to the world, and when its publisher must approve a call."""

from marketplace.lib.errors import invalid

EFFECTS = {"read": "Reads only", "write": "Makes changes", "irreversible": "Can't be undone"}
"""Each with its label, from the weakest to the strongest."""
APPROVALS = {"never": "Never", "outsiders": "For outside callers", "always": "Always"}


def strength(effect: str) -> int:
    return list(EFFECTS).index(effect)


def strongest(*effects: str) -> str:
    return max(filter(None, effects), key=strength)


def strictest(*approvals: str) -> str:
    return max(filter(None, approvals), key=list(APPROVALS).index)


def approval_for(effect: str, stated: str) -> str:
    """The approval that applies. An outsider never does something irreversible without one."""
    return "outsiders" if (effect, stated) == ("irreversible", "never") else stated


def check(effect: str | None, approval: str | None) -> None:
    if effect not in (None, *EFFECTS):
        raise invalid("The effect is read, write or irreversible.", "effect")
    if approval not in (None, *APPROVALS):
        raise invalid("The approval is never, outsiders or always.", "approval")
    if effect and approval and approval_for(effect, approval) != approval:
        raise invalid("What cannot be undone needs an approval of outsiders or always.", "approval")
