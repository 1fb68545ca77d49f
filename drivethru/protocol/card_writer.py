"""Writing an agent card."""

from collections.abc import Iterable
from typing import Any

from drivethru.protocol.cards import EXTENSION, Skill

_MODES = ["text/plain", "application/json", "*/*"]


def card(
    name: str,
    description: str,
    url: str,
    skills: Iterable[Skill],
    *,
    version: str,
    bearer: bool,
    platform: dict[str, str] | None = None,
    for_site_key: bool = False,
) -> dict[str, Any]:
    """An agent card. With `version` 1.0 it is pure 1.0, and otherwise both versions can read it.

    `platform` is the provider of an agent that is served by Drive-Thru itself.
    """
    extension: dict[str, Any] = {"uri": EXTENSION, "description": "Structured questions, and who is calling."}
    capabilities: dict[str, Any] = {"streaming": True, "pushNotifications": bool(platform), "extensions": [extension]}
    skills = list(skills)
    # A strict 1.0 reader drops a skill's extra fields, so they are in the extension too.
    extras = {each.id: {"effect": each.effect, "inputSchema": each.input_schema} for each in skills}
    for each in (each for each in skills if each.output_schema):
        extras[each.id]["outputSchema"] = each.output_schema
    for each in (each for each in skills if each.price):
        extras[each.id]["price"] = each.price
    promises = dict.fromkeys(("deduplicates", "tests", "maxPrice", "orders"), bool(platform))
    extension["params"] = promises | ({"siteKey": True} if for_site_key else {}) | {"skills": extras}
    written: dict[str, Any] = {
        "name": name,
        "description": description or name,
        "version": "1",
        "supportedInterfaces": [
            {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": v} for v in ("1.0", "0.3")
        ],
        "capabilities": capabilities,
        "defaultInputModes": _MODES,
        "defaultOutputModes": _MODES,
        "skills": [_skill(each, version) for each in skills],
    }
    if platform:
        written["provider"], capabilities["extendedAgentCard"] = platform, True
    if bearer:
        written["securitySchemes"] = {"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}}
        written["securityRequirements"] = [{"schemes": {"bearer": {"list": []}}}]
    if version == "1.0":
        return written
    if bearer:
        written["securitySchemes"]["bearer"] |= {"type": "http", "scheme": "Bearer"}
        written["security"] = [{"bearer": []}]
    old = {"url": url, "protocolVersion": "0.3.0", "preferredTransport": "JSONRPC"}
    return written | old | {"supportsAuthenticatedExtendedCard": bool(platform)}


def _skill(skill: Skill, version: str) -> dict[str, Any]:
    written: dict[str, Any] = {"id": skill.id, "name": skill.name, "description": skill.description or skill.name}
    written |= {"tags": list(skill.tags) or [skill.effect or "general"]} | (
        {"examples": list(skill.examples)} if skill.examples else {}
    )
    if skill.input_schema is not None and version != "1.0":
        written |= {"inputSchema": skill.input_schema, "parameters": skill.input_schema}
    return written
