"""Finding and reading A2A agent cards, as people really publish them."""

import json
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urljoin, urlsplit

import httpx

from drivethru.sdk.errors import CardError, Unauthenticated, Unreachable

__all__ = ["Card", "Skill"]

EXTENSION = "urn:drivethru:v1"
_WELL_KNOWN = ("/.well-known/agent-card.json", "/.well-known/agent.json")
_BINDINGS = {"jsonrpc": "JSONRPC", "jsonrpc20": "JSONRPC", "httpjson": "HTTP+JSON", "rest": "HTTP+JSON"}
_SCHEMA_KEYS = ("inputSchema", "input_schema", "parameters")


@dataclass(frozen=True)
class Skill:
    id: str
    name: str
    description: str = ""
    tags: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    input_schema: dict[str, Any] | None = None
    effect: str | None = None


@dataclass(frozen=True)
class Card:
    name: str
    description: str
    skills: tuple[Skill, ...]
    url: str
    """Where the card was found."""
    endpoint: str
    """Where the card says to send calls, which may be anywhere, or nothing."""
    binding: str
    version: str
    tenant: str = ""
    streaming: bool = False
    extensions: tuple[str, ...] = ()
    input_modes: tuple[str, ...] = ()
    deduplicates: bool = False
    """It runs a message at most once, however often that id is sent."""
    raw: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    def trusted_endpoint(self) -> str:
        """The endpoint, provided that it is on the card's own origin: credentials go nowhere else."""
        if self.endpoint and origin(self.endpoint) == origin(self.url):
            return self.endpoint
        names = f"names '{self.endpoint}', which is not on {origin(self.url)}" if self.endpoint else "is missing"
        raise CardError(f"The card's url {names}. Give the agent's endpoint yourself.", code="endpoint_needed")


def origin(url: str) -> str:
    try:
        parts = urlsplit(url)
        port = "" if parts.port in (None, {"http": 80, "https": 443}.get(parts.scheme)) else f":{parts.port}"
    except ValueError:
        return ""
    return f"{parts.scheme}://{parts.hostname}{port}"


def _places(url: str) -> list[str]:
    if not origin(url).startswith(("http://", "https://")):
        raise CardError(f"'{url}' is not a URL that starts with https:// or http://.")
    parts = urlsplit(url)
    if parts.path.endswith(".json"):
        return [url]
    under = [parts._replace(path=parts.path.rstrip("/") + name).geturl() for name in _WELL_KNOWN]
    at_origin = [parts._replace(path=name).geturl() for name in _WELL_KNOWN]
    # The URL itself goes before the origin, whose card may be another agent's.
    return list(dict.fromkeys([*under, *([url] if parts.path.strip("/") else []), *at_origin, url]))


async def fetch_card(http: httpx.AsyncClient, url: str, headers: dict[str, str] | None = None) -> Card:
    tried, broken, refused = [], None, False
    for place in _places(url.strip()):
        try:
            response = await http.get(place, headers={"Accept": "application/json", **(headers or {})}, timeout=15)
        except (httpx.TransportError, httpx.InvalidURL) as error:
            raise Unreachable(f"{origin(url)} could not be reached: {error}.") from error
        except httpx.DecodingError as error:
            raise CardError(f"{place} is not an agent card: {error}.") from error
        refused |= response.status_code in (401, 403)
        if response.status_code != 200:
            tried.append(f"{place} (HTTP {response.status_code})")
            continue
        try:
            return read_card(response.content, place)
        except CardError as error:
            broken = broken or CardError(f"{place} is not an agent card: {error}")
    if refused:
        raise Unauthenticated(f"The agent's card needs a credential, or ours was refused. Tried {', '.join(tried)}.")
    raise broken or CardError(f"No agent card was found. Tried {', '.join(tried)}.")


def read_card(content: bytes, url: str) -> Card:
    if content.lstrip().startswith(b"<"):
        raise CardError("it is a page of HTML, not JSON.")
    try:
        raw = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise CardError(f"it is not valid JSON ({error}).") from None
    if not isinstance(raw, dict):
        raise CardError("it must be a JSON object.")
    card = raw
    if "name" not in raw:
        wrapped: dict[str, Any] = next(
            (raw[key] for key in ("agent", "agentCard", "card", "identity") if _map(raw.get(key))), {}
        )
        card = raw | wrapped
    if not _text(card.get("name")):
        raise CardError("name is missing, or is not text.")
    if not card.keys() & {"skills", "capabilities", "url", "supportedInterfaces", "supported_interfaces"}:
        raise CardError("it has none of skills, capabilities, url and supportedInterfaces.")
    capabilities = _map(card.get("capabilities"))
    extensions = {_text(_map(each).get("uri")): _map(each) for each in _list(capabilities.get("extensions"))}
    ours = _map(extensions.get(EXTENSION, {}).get("params"))
    endpoint, binding, version, tenant = _interface(card)
    try:
        endpoint = urljoin(url, endpoint) if endpoint.startswith(("/", ".")) or endpoint.islower() else endpoint
    except ValueError:
        endpoint = ""
    return Card(
        name=_text(card["name"]),
        description=_text(card.get("description")),
        skills=_skills(card.get("skills"), _map(ours.get("skills"))),
        url=url,
        endpoint=endpoint,
        binding=binding,
        version=version,
        tenant=tenant,
        streaming=capabilities.get("streaming") is True,
        extensions=tuple(extensions),
        deduplicates=ours.get("deduplicates") is True,
        input_modes=_texts(_either(card, "defaultInputModes", "default_input_modes"))
        + tuple(mode for each in _list(card.get("skills")) for mode in _texts(_map(each).get("inputModes"))),
        raw=raw,
    )


def _interface(card: dict[str, Any]) -> tuple[str, str, str, str]:
    """The endpoint, binding, dialect and tenant: 1.0 before 0.3, and otherwise in the card's own order."""
    old = {"url": card.get("url"), "transport": _either(card, "preferredTransport", "preferred_transport")}
    listed = [
        *_list(_either(card, "supportedInterfaces", "supported_interfaces")),
        old,
        *_list(_either(card, "additionalInterfaces", "additional_interfaces")),
    ]
    usable = []
    for each in map(_map, listed):
        stated = _text(_either(each, "protocolBinding", "protocol_binding", "transport")) or "JSONRPC"
        binding = _BINDINGS.get("".join(filter(str.isalnum, stated.lower())))
        # A card of the old shape that says "1.0" means its own version, and speaks 0.3.
        is_new = bool(each.keys() & {"protocolBinding", "protocol_binding"})
        version = str(_either(each, "protocolVersion", "protocol_version") or ("1.0" if is_new else "0.3"))
        if binding and _text(each.get("url")):
            dialect = "0.3" if version.startswith("0") else "1.0"
            usable.append((_text(each["url"]), binding, dialect, _text(each.get("tenant"))))
    return min(usable, key=lambda each: each[2] != "1.0", default=("", "JSONRPC", "0.3", ""))


def _skills(listed: Any, extras: dict[str, Any]) -> tuple[Skill, ...]:
    if isinstance(listed, dict):
        listed = [{"id": id, **_map(each)} for id, each in listed.items()]
    if not isinstance(listed, list | None):
        raise CardError("skills must be a list.")
    skills: dict[str, Skill] = {}
    for index, each in enumerate(listed or []):
        skill = {"id": each} if isinstance(each, str) else _map(each)
        id = str(skill.get("id") or skill.get("name") or "").strip()
        if not id or len(id) > 200 or not id.isprintable():
            raise CardError(f"skills[{index}].id must be one line of 1 to 200 characters.")
        if id in skills:
            raise CardError(f"skills[{index}].id repeats '{id}'.")
        extra = _map(extras.get(id))
        schemas = (_map((extra | skill).get(key)) for key in _SCHEMA_KEYS)
        skills[id] = Skill(
            id=id,
            name=_text(skill.get("name")) or id,
            description=_text(skill.get("description")),
            tags=_texts(skill.get("tags")),
            examples=_texts(skill.get("examples")),
            input_schema=next((each for each in schemas if _is_schema(each)), None),
            effect=_text(extra.get("effect")) or None,
        )
    return tuple(skills.values())


def _is_schema(value: dict[str, Any]) -> bool:
    return value.get("type") == "object" or bool(value.keys() & {"properties", "$ref", "$schema"})


def _either(mapping: dict[str, Any], *keys: str) -> Any:
    return next((mapping[key] for key in keys if mapping.get(key)), None)


def _map(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else ""


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(filter(None, map(_text, _list(value))))
