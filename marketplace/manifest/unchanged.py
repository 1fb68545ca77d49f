"""Finding what a manifest would leave as it is, so that applying that part takes no write lock.

It compares the manifest with the export. When in doubt it says that something has changed, which costs only time.
"""

from typing import Any

from marketplace.manifest.spec import AgentSpec, OrganizationSpec

_NAME_SETS = ("capabilities", "contacts", "operators", "confirm", "chat_tools", "covered_by", "blocked", "pinned")
_ENTRIES = ("connections", "bindings", "customers", "members", "budgets", "skills")
_RULES = ("standing_answers", "standing_approvals")


def _says_the_same(given: dict[str, Any], stored: dict[str, Any]) -> bool:
    return all(_is_same(key, value, stored.get(key)) for key, value in given.items() if value is not None)


def _is_same(key: str, given: Any, stored: Any) -> bool:
    if key == "webhook":
        return False  # Its secret is not exported, and saving it again starts one that was stopped.
    if key == "knowledge":
        return not given  # Its text is too large to compare here.
    if key in (*_RULES, "subagents", "schedules", "triggers"):
        return all(each in (stored or []) for each in given)
    if key in _ENTRIES:
        return all(any(_says_the_same(each, other) for other in stored or []) for each in given)
    if key == "drive_thru" and isinstance(given, dict):
        named = {each["organization"] for each in given.get("customers") or []}
        may_unblock = named & set((stored or {}).get("blocked", [])) and given.get("blocked") is None
        return (
            bool(stored) and "live" not in stored and not may_unblock and _says_the_same(given, stored | {"live": True})
        )
    if key == "capabilities" and isinstance(given, dict):
        return all(_says_the_same(each, (stored or {}).get(name, {})) for name, each in given.items())
    if key in _NAME_SETS and stored is not None:
        return bool(sorted(given) == sorted(stored))
    return bool(given == stored and isinstance(given, bool) == isinstance(stored, bool))


def organization(spec: OrganizationSpec, exported: dict[str, Any]) -> bool:
    """Its agents aside."""
    return _says_the_same(spec.model_dump(mode="json", exclude_unset=True, exclude={"agents"}), exported)


def agent(spec: AgentSpec, exported: dict[str, Any]) -> bool:
    """Its sources aside."""
    sources = {str(where[0]) for where, *_ in spec.sources()}
    return _says_the_same(spec.model_dump(mode="json", exclude_unset=True, exclude=sources), exported)
