"""Finding and reading A2A agent cards, as people really publish them."""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urljoin, urlsplit

import httpx

from drivethru.protocol import jsontext
from drivethru.protocol.errors import CardError, Unauthenticated, Unreachable
from drivethru.protocol.parts import either
from drivethru.protocol.verdicts import Ending, ending_of

EXTENSION = "urn:drivethru:v1"
_WELL_KNOWN = ("/.well-known/agent-card.json", "/.well-known/agent.json")
_BINDINGS = {"jsonrpc": "JSONRPC", "jsonrpc20": "JSONRPC", "httpjson": "HTTP+JSON", "rest": "HTTP+JSON"}
_UNDER_A_LISTING = re.compile(r"(https?://[^/?#]+/agents/[\w.-]+/[\w-]+)(?:[/?#]|$)")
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
    output_schema: dict[str, Any] | None = None
    price: dict[str, Any] | None = None
    """On a Drive-Thru site: its `currency`, with a `fixed` amount or with `quote` true."""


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
    unknown_required_extensions: tuple[str, ...] = ()
    input_modes: tuple[str, ...] = ()
    deduplicates: bool = False
    """It runs a message at most once, however often that id is sent."""
    takes_tests: bool = False
    """It sends a call that is marked as a test to no live system."""
    takes_max_price: bool = False
    """It fails a call whose price is above its `max_price`, and keeps that limit from the seller."""
    shares_orders: bool = False
    """It has the methods with which another Drive-Thru site follows its orders."""
    has_site_key: bool = False
    """The card was read with a key that was made for another site."""
    raw: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)


def trusted_endpoint(card: Card) -> str:
    """The endpoint, provided that it is on the card's own origin: credentials go nowhere else."""
    if card.endpoint and origin(card.endpoint) == origin(card.url):
        return card.endpoint
    names = f"names '{card.endpoint}', which is not on {origin(card.url)}" if card.endpoint else "is missing"
    raise CardError(f"The card's url {names}. Give the agent's endpoint yourself.", code="endpoint_needed")


def origin(url: str) -> str:
    try:
        parts = urlsplit(url)
        port = "" if parts.port in (None, {"http": 80, "https": 443}.get(parts.scheme)) else f":{parts.port}"
    except ValueError:
        return ""
    return f"{parts.scheme}://{parts.hostname}{port}"


def listing_url(url: str) -> str | None:
    """If the URL could be that of any page or endpoint of a listing on a Drive-Thru site: the listing's own URL."""
    found = _UNDER_A_LISTING.match(url.strip())
    return f"{found[1]}/" if found else None


def _places(url: str) -> tuple[list[str], list[str]]:
    """Where the agent's own card may be, and then the places at its origin, whose card may be another agent's."""
    if not origin(url).startswith(("http://", "https://")):
        raise CardError(f"'{url}' is not a URL that starts with https:// or http://.")
    parts = urlsplit(url)
    if parts.path.endswith(".json"):
        return [url], []
    own = [*(parts._replace(path=parts.path.rstrip("/") + name).geturl() for name in _WELL_KNOWN), url]
    if listing := listing_url(url):
        own += [each for each in [listing.rstrip("/") + _WELL_KNOWN[0]] if each not in own]
    at_origin = [parts._replace(path=name).geturl() for name in _WELL_KNOWN]
    return own, [each for each in at_origin if each not in own]


async def fetch_card(
    http: httpx.AsyncClient, url: str, headers: dict[str, str] | None = None, *, only_at: str = "", endpoint: str = ""
) -> Card:
    """Looks for the card of the agent at `url`, or reads it `only_at` the place where it was found before.

    If the agent's `endpoint` is known, a card at the origin counts only if it names that endpoint.
    """
    own, at_origin = ([only_at], []) if only_at else _places(url.strip())
    tried, broken, endings = [], None, set[Ending]()
    for place in (*own, *at_origin):
        if place in at_origin and endings & {Ending.GARBLED, Ending.BUSY}:
            break  # Its own card may well be there once the trouble is over.
        try:
            response = await http.get(place, headers={"Accept": "application/json", **(headers or {})}, timeout=15)
        except (httpx.TransportError, httpx.InvalidURL) as error:
            raise Unreachable(f"{origin(url)} could not be reached: {error}.") from error
        except httpx.DecodingError as error:
            raise CardError(f"{place} is not an agent card: {error}.") from error
        if response.status_code != 200:
            tried.append(f"{place} (HTTP {response.status_code})")
            endings |= {ending_of(response.status_code)} if response.is_error else set()
            continue
        try:
            card = read_card(response.content, place)
        except CardError as error:
            broken = broken or CardError(f"{place} is not an agent card: {error}")
            continue
        if place in own or endpoint in ("", card.endpoint):
            return card
    if Ending.UNAUTHENTICATED in endings:
        raise Unauthenticated(f"The agent's card needs a credential, or ours was refused. Tried {', '.join(tried)}.")
    moved = " If it has moved, give the card's new URL." if only_at else ""
    raise broken or CardError(f"No agent card was found. Tried {', '.join(dict.fromkeys(tried))}.{moved}")


def read_card(content: bytes, url: str) -> Card:
    if content.lstrip().startswith(b"<"):
        raise CardError("it is a page of HTML, not JSON.")
    try:
        raw = jsontext.whole_characters(jsontext.loads(content))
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
        unknown_required_extensions=tuple(
            uri for uri, each in extensions.items() if each.get("required") is True and uri != EXTENSION
        ),
        deduplicates=ours.get("deduplicates") is True,
        takes_tests=ours.get("tests") is True,
        takes_max_price=ours.get("maxPrice") is True,
        shares_orders=ours.get("orders") is True and (binding, version) == ("JSONRPC", "1.0"),
        has_site_key=ours.get("siteKey") is True,
        input_modes=_texts(either(card, "defaultInputModes", "default_input_modes"))
        + tuple(mode for each in _list(card.get("skills")) for mode in _texts(_map(each).get("inputModes"))),
        raw=raw,
    )


def _interface(card: dict[str, Any]) -> tuple[str, str, str, str]:
    """The endpoint, binding, dialect and tenant: 1.0 before 0.3, and otherwise in the card's own order."""
    old = {"url": card.get("url"), "transport": either(card, "preferredTransport", "preferred_transport")}
    listed = [
        *_list(either(card, "supportedInterfaces", "supported_interfaces")),
        old,
        *_list(either(card, "additionalInterfaces", "additional_interfaces")),
    ]
    usable = []
    for each in map(_map, listed):
        stated = _text(either(each, "protocolBinding", "protocol_binding", "transport")) or "JSONRPC"
        binding = _BINDINGS.get("".join(filter(str.isalnum, stated.lower())))
        # A card of the old shape that says "1.0" means its own version, and speaks 0.3.
        is_new = bool(each.keys() & {"protocolBinding", "protocol_binding"})
        version = str(either(each, "protocolVersion", "protocol_version") or ("1.0" if is_new else "0.3"))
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
            output_schema=_map(either(extra | skill, "outputSchema", "output_schema")) or None,
            price=_map(extra.get("price")) or None,
        )
    return tuple(skills.values())


def _is_schema(value: dict[str, Any]) -> bool:
    return value.get("type") == "object" or bool(value.keys() & {"properties", "$ref", "$schema"})


def _map(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _text(value: Any) -> str:
    return value.strip() if isinstance(value, str) else ""


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(filter(None, map(_text, _list(value))))
