"""The documents that a hosted agent knows: keeping them, and searching them by passage."""

import hashlib
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from django.db import transaction
from django.db.models import Count, QuerySet, Sum
from django.utils import timezone

from accounts import audit, names
from accounts.models import Agent
from accounts.principals import Principal
from delegation.hosted import passages
from delegation.models import Audience, Document
from drivethru.models import Passage, Searchable
from drivethru.search import stemming
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.text import documents

MAX_DOCUMENTS, MAX_PASSAGES, MAX_BYTES = 1000, 20_000, 12 * 2**20
"""For one agent."""
_SHOWN = 5


@dataclass(frozen=True)
class Content:
    """A document's text, made ready before any transaction is opened."""

    text: str
    passages: list[dict[str, Any]]
    file_digest: str = ""
    left_out: list[str] = field(default_factory=list)


def clean_name(text: str) -> str:
    if not (name := names.clean_name(text)) or not name.isprintable():
        raise invalid("Give the document a name of plain text.", "name")
    return name


def name_in_use(agent: Agent, text: str) -> str:
    """The name of the agent's document that differs from this only in letter case, or else this one."""
    name = clean_name(text)
    return next((each for each in of(agent).values_list("name", flat=True) if each.casefold() == name.casefold()), name)


def digest(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def from_text(name: str, text: str) -> Content:
    try:
        text = documents.tidied(text)
    except Refusal as refusal:
        raise invalid(f"{name} was not loaded. {refusal.detail}", "text") from None
    cut = list(islice(passages.of(text), MAX_PASSAGES + 1))
    if len(cut) > MAX_PASSAGES:
        raise invalid(f"{name} has over {MAX_PASSAGES:,} passages, which is more than an agent can know.")
    title = stemming.spaced(name)
    terms = [
        {"place": place, "text": each, "terms": stemming.counted(f"{title} {place} {each}")} for place, each in cut
    ]
    return Content(text, terms)


def from_file(name: str, file_name: str, content: bytes) -> Content:
    reading = documents.read(file_name, content)
    return replace(from_text(name, reading.text), file_digest=digest(content), left_out=reading.left_out)


def what_is_left_out(name: str, left_out: list[str]) -> str:
    """A sentence on what the model does not get of a document. It is empty if nothing."""
    return f"The model does not get these parts of {name}: {'; '.join(left_out)}." if left_out else ""


def of(agent: Agent, *, for_outsider: bool = False) -> QuerySet[Document]:
    found = Document.objects.filter(agent=agent).defer("text").order_by("name")
    return found.filter(audience=Audience.CUSTOMERS) if for_outsider else found


@transaction.atomic
def save(actor: Principal, agent: Agent, name: str, content: Content | None, audience: str | None = None) -> None:
    """Adds a document, or changes the one of that name. Whatever is None keeps its value."""
    actor.must_manage(agent.organization_id)
    Agent.objects.select_for_update(no_key=True).get(pk=agent.pk)
    document = of(agent).filter(name=(name := clean_name(name))).first() or Document(agent=agent, name=name)
    if audience not in (None, *Audience.values):
        raise invalid("The audience is organization or customers.", "audience")
    if content is None and not document.pk:
        raise invalid(f"Give '{name}' its text, or a file.", "text")
    before, replaced = (document.digest, document.audience, document.file_digest), None
    document.audience = audience or document.audience
    is_new_file = content and content.file_digest not in ("", document.file_digest)
    if content and (is_new_file or digest(content.text) != document.digest):
        replaced, document.file_digest, document.left_out = (
            document.searchable_id,
            content.file_digest,
            content.left_out,
        )
        _fill(document, content)
    if before != (document.digest, document.audience, document.file_digest):
        document.save()
        Searchable.objects.filter(pk=replaced or 0).delete()
        audit.record(actor, "document.saved", f"{agent} {name}", audience=str(document.audience), bytes=document.size)


def _fill(document: Document, content: Content) -> None:
    document.size, document.passages = len(content.text.encode()), len(content.passages)
    others = of(document.agent).exclude(name=document.name)
    held = others.aggregate(count=Count("pk"), bytes=Sum("size", default=0), cut=Sum("passages", default=0))
    for total, most, words_for_it in (
        (held["count"] + 1, MAX_DOCUMENTS, f"{MAX_DOCUMENTS:,} documents"),
        (held["bytes"] + document.size, MAX_BYTES, f"{MAX_BYTES // 2**20} MiB of text"),
        (held["cut"] + document.passages, MAX_PASSAGES, f"{MAX_PASSAGES:,} passages"),
    ):
        if total > most:
            raise invalid(f"{document.name} was not loaded. An agent knows at most {words_for_it}. Remove some first.")
    document.searchable = searchable = Searchable.objects.create()
    Passage.objects.bulk_create((Passage(searchable=searchable, **each) for each in content.passages), 500)
    document.text, document.digest, document.updated_at = content.text, digest(content.text), timezone.now()


@transaction.atomic
def remove(actor: Principal, document: Document) -> None:
    actor.must_manage(document.agent.organization_id)
    audit.record(actor, "document.removed", f"{document.agent} {document.name}")
    Searchable.objects.filter(pk=document.searchable_id).delete()


def search(agent: Agent, query: str, *, for_outsider: bool) -> list[dict[str, Any]]:
    """The best few passages. For an outsider, no document of the organization's own is even looked at."""
    from drivethru.search.ranking import ranked

    visible = dict(of(agent, for_outsider=for_outsider).values_list("searchable", "name"))
    hits = ranked(("knowledge", agent.pk, for_outsider), visible, query, _SHOWN)
    found = Passage.objects.only("place", "text").in_bulk([hit.passage_id for hit in hits])
    return [
        {"document": visible[hit.searchable_id]}
        | ({"place": passage.place} if passage.place else {})
        | {"text": passage.text}
        | ({"weak_match": True} if hit.is_weak else {})
        for hit in hits
        if (passage := found.get(hit.passage_id))
    ]
