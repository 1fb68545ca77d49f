"""Importing a REST API's operations from its OpenAPI document."""

import asyncio
from urllib.parse import urlencode

import httpx

from delegation.backends import auth
from drivethru.kinds.base import UpstreamSettings
from drivethru.kinds.offers import MAX_CAPABILITIES, Choice, Found, ImportedCapability
from drivethru.protocol.cards import origin
from drivethru.protocol.errors import DriveThruError
from drivethru.protocol.openapi import documents, operations
from drivethru.protocol.openapi.documents import BadDocument, Document, Unusable, mapping
from drivethru.protocol.openapi.operations import Operation
from drivethru.protocol.openapi.plans import Planner
from drivethru.protocol.verdicts import Ending, Trouble, ending_of
from marketplace.lib.concurrency import fair_scheduler
from marketplace.lib.http import outbound
from marketplace.lib.validation.parsing import suggestion

_MOST_NOTES = 100
_LONGEST_DESCRIPTION = 4000


async def inspect(source: UpstreamSettings) -> Found:
    content = await _fetch(source) if source.document is None else source.document
    return await asyncio.to_thread(fair_scheduler.charge_for, lambda: _read(source, Document(content)))


async def _fetch(source: UpstreamSettings, *, retried: bool = False) -> bytes:
    """Fetches the OpenAPI document. The API's credentials are sent only if the document is on the API's own origin."""
    url, headers = source.config["url"], {}
    if origin(url) == origin(source.config.get("server") or url):
        headers = await auth.headers(source)
        if query := source.secrets.get("query"):
            url += ("&" if "?" in url else "?") + urlencode(query)
    accept = {"Accept": "application/vnd.oai.openapi+json, application/json, application/yaml;q=0.9, */*;q=0.1"}
    try:
        response = await outbound.client().get(
            url, headers=accept | headers, extensions={outbound.MOST_BYTES: documents.MAX_BYTES}
        )
    except httpx.DecodingError as error:
        raise BadDocument(documents.TOO_LARGE if "is over" in str(error) else f"It was not read: {error}.") from None
    except (httpx.TransportError, httpx.InvalidURL) as error:
        raise Trouble(Ending.UNSENT, f"The document could not be fetched: {error}.") from None
    if response.is_success:
        return response.content
    status, ending = response.status_code, ending_of(response.status_code)
    if ending is Ending.UNAUTHENTICATED:
        if auth.refused(source, headers) and not retried:
            return await _fetch(source, retried=True)
        raise Trouble(ending, f"The document wants a credential, or refused ours (HTTP {status}).")
    if response.has_redirect_location:
        elsewhere = origin(str(response.url.join(response.headers["location"])))
        raise BadDocument(f"Its URL redirects to {elsewhere}. If you trust that, give the URL that it leads to.")
    raise Trouble(ending, f"There is no document at that URL (HTTP {status}).")


def _read(source: UpstreamSettings, document: Document) -> Found:
    everything, notes = operations.operations(document)
    if not everything:
        raise BadDocument(" ".join(["The document lists no operation under 'paths'.", *notes[:3]]))
    wanted = {operations.selector(each): each for each in source.config.get("operations", [])}
    chosen = {each.name: each for each in everything if not wanted or not each.selectors.isdisjoint(wanted)}
    notes += _unmatched(source, wanted, everything)
    offers = _offers(source, document, list(chosen.values()), notes) if len(chosen) <= MAX_CAPABILITIES else ()
    if notes[_MOST_NOTES:]:
        notes[_MOST_NOTES:] = [f"{len(notes) - _MOST_NOTES:,} more operations were left out."]
    choices = tuple(
        Choice(each.name, each.method, each.path, _summary(each), tuple(each.tags), each.name in chosen)
        for each in everything
    )
    about = {key: value for key, value in mapping(document.root.get("info")).items() if isinstance(value, str)}
    description = about.get("description", "").strip()[:_LONGEST_DESCRIPTION]
    return Found(offers, about.get("title", ""), description, {"chosen": sorted(wanted)}, tuple(notes), choices=choices)


def _summary(operation: Operation) -> str:
    return (operation.text("summary") or operation.text("description").partition("\n")[0])[:200]


def _unmatched(source: UpstreamSettings, wanted: dict[str, str], everything: list[Operation]) -> list[str]:
    """Deals with chosen operations that the document lacks. One that never matched is a mistake, and one that did has
    been removed.
    """
    known = {selector for each in everything for selector in each.selectors}
    missing = [each for each in wanted if each not in known]
    for each in (each for each in missing if each not in source.facts.get("chosen", ())):
        tags = (f"tag:{tag}" for operation in everything for tag in operation.tags)
        spellings = [*(text for operation in everything for text in (operation.name, operation.label)), *tags]
        words = f"The document has no operation '{wanted[each][:200]}'.{suggestion(each, spellings[:5000])}"
        raise DriveThruError(words, code="unknown_operation")
    return [f"The document no longer has the operation '{wanted[each]}'." for each in missing]


def _offers(
    source: UpstreamSettings, document: Document, chosen: list[Operation], notes: list[str]
) -> tuple[ImportedCapability, ...]:
    """Makes a capability of each operation, and adds a note for each one that is left out."""
    headers = (*source.secrets.get("headers", {}), source.account.get("header", ""))
    ours = [*(("header", name) for name in headers), *(("query", name) for name in source.secrets.get("query", {}))]
    planner, url, offers = Planner(document, ours), "" if "server" in source.config else source.config["url"], []
    servers = [operations.default_server(document, url, each) for each in chosen] if url else []
    if servers and all(origin(each) != origin(url) for each in servers):
        words = f"The document sends calls to {servers[0][:200]}, which is not its own origin."
        raise DriveThruError(f"{words} If you trust that address, give it as the server.", code="server_needed")
    for each in chosen:
        try:
            base = {"base": operations.base_path(document, url, each)} if url else {}
            plan, schema = planner.plan(each)
        except Unusable as reason:
            notes.append(f"The operation '{each.name}' ({each.label}) was left out: {reason}.")
            continue
        texts = dict.fromkeys(filter(None, (each.text("summary"), each.text("description"))))
        description = "\n\n".join(texts)[:_LONGEST_DESCRIPTION]
        effect, title = "read" if each.only_reads else "irreversible", each.text("summary")[:200]
        operation = plan | base | {"kind": source.kind.name}
        offers.append(
            ImportedCapability(
                each.name,
                description,
                effect,
                schema,
                title=title,
                operation=operation,
                output_schema=planner.result(each),
            )
        )
    if chosen and not offers:
        raise BadDocument(" ".join(["None of its operations can be used.", *notes[:5]]))
    return tuple(offers)
