"""A question as JSON, as one reader may see it."""

from datetime import datetime
from typing import Any, NotRequired

from django.db.models import Prefetch, QuerySet, prefetch_related_objects
from typing_extensions import TypedDict

from accounts.principals import Principal
from delegation import access
from delegation.models import Hop, Question
from delegation.models.questions import holding
from drivethru.protocol.questions import Answers


class Party(TypedDict):
    kind: str
    name: str
    rule: NotRequired[str]
    in_place_of: NotRequired[str]
    """For a deputy's signature: the approver's email."""


class PathEntry(TypedDict):
    holder: Party
    outcome: str | None
    note: str | None
    at: str
    cause: NotRequired[str]


class QuestionJSON(TypedDict):
    id: str
    call_id: str
    kind: str
    """`question`, `approval` or `claim`."""
    status: str
    test: bool
    asked_by: str
    topic: str | None
    facts: dict[str, Any]
    audience: str
    expires_in: float
    items: list[dict[str, Any]]
    default: Answers | None
    holder: Party | None
    path: list[PathEntry]
    answers: Answers | None
    answered_by: Party | None
    note: str | None
    created_at: str
    expires_at: str
    link: NotRequired[str]
    parts: NotRequired[list[dict[str, Any]]]
    message: NotRequired[str | None]
    files: NotRequired[list[dict[str, Any]]]
    reason: NotRequired[str | None]
    price: NotRequired[dict[str, str]]
    withheld: NotRequired[str]
    changes: NotRequired[list[dict[str, str]]]
    """For a reworded capability: each `term`, as it was `before` and as it is `after`."""
    caller_domain: NotRequired[str]
    needs: NotRequired[int]
    """Under an approval tier: how many people must approve it."""
    approved_by: NotRequired[list[Party]]
    can_approve: NotRequired[list[Party]]


def moment(time: datetime) -> str:
    return time.isoformat(timespec="microseconds").replace("+00:00", "Z")


def loaded(questions: QuerySet[Question] | list[Question]) -> list[Question]:
    """The questions with all that showing them needs, in three queries however many there are."""
    rows = list(questions)
    hops = Hop.objects.select_related("via", "organization", "agent").defer("via__result", "via__files")
    prefetch_related_objects(rows, "call", Prefetch("hops", hops))
    return rows


def question_json(reader: Principal, question: Question) -> QuestionJSON:
    """Reads the question afresh. For many, use `shape` on what `loaded` returns."""
    return shape(reader, loaded(Question.objects.filter(pk=question.pk))[0])


def shape(reader: Principal, question: Question) -> QuestionJSON:
    question = question.seen_by(reader.organization.pk)
    hops, asked, call = list(question.hops.all()), question.asked, question.call.seen_by(reader.organization.pk)
    ours = [hop for hop in hops if hop.organization_id == reader.organization.pk]
    mine = [hop for hop in ours if reader.agent and hop.agent_id == reader.agent.pk] or ours
    nearest = next((each for each in (call, *(hop.via for hop in hops)) if access.sees(reader, each)), call)
    shown: QuestionJSON = {
        "id": str(question.pk),
        "call_id": str(nearest.pk),
        "kind": question.kind,
        "status": question.status,
        "test": call.test,
        "asked_by": mine[-1].asked_by if mine else question.asked_by,
        "topic": asked["topic"],
        "facts": asked["facts"],
        "audience": asked["audience"],
        "expires_in": int(asked["expires_in"]) if asked["expires_in"] % 1 == 0 else asked["expires_in"],
        "items": [_item(each) for each in asked["items"]],
        "default": question.default,
        "holder": party_at(reader, hops, holding(hops)),
        "path": [_entry(hop) for hop in ours],
        "answers": None if question.withheld and not ours else question.answers,
        "answered_by": _answerer(reader, question, hops),
        "note": question.note or None,
        "created_at": moment(question.created_at),
        "expires_at": moment(min(question.expires_at, call.send_by or question.expires_at)),
    }
    if question.withheld:
        shown["withheld"] = question.withheld
    if question.price:
        shown["price"] = question.price
    if question.wording_changes:
        shown["changes"] = question.wording_changes
    if asked.get("link"):
        shown["link"] = asked["link"]
    if asked.get("parts"):
        shown["parts"] = asked["parts"]
    if disagreement := question.disagreements.get(str(reader.organization.pk)):
        shown["reason"] = disagreement
    if question.gate == "callee" and not call.verified and call.route.caller_domain:
        shown["caller_domain"] = call.route.caller_domain
    if question.gate:
        files = [{"name": each["name"], "media_type": each["media_type"]} for each in call.files]
        shown |= {"message": call.message, "files": files, "reason": question.reason or None}
    if (signing := question.signing) and question.organization_id == reader.organization.pk:
        signed, able = ([_signer(reader, each) for each in signing[key]] for key in ("signed", "can_sign"))
        shown |= {"needs": signing["needs"], "approved_by": signed, "can_approve": able if question.is_open else []}
        shown["reason"] = "\n".join(filter(None, [signing["reason"], question.reason]))
    return shown


def _signer(reader: Principal, signer: dict[str, Any]) -> Party:
    party: Party = {"kind": "person", "name": f"{reader.organization.slug}/{signer['email']}"}
    return party if signer["user"] == signer["seat"] else party | {"in_place_of": signer["seat_email"]}


def _item(item: dict[str, Any]) -> dict[str, Any]:
    options = [{key: value for key, value in option.items() if value} for option in item["options"]]
    return {key: value for key, value in item.items() if (key, value) != ("required", True)} | {"options": options}


def _own(hop: Hop) -> Party:
    return {"kind": Hop.CONTACTS if hop.kind == Hop.MANAGERS else hop.kind, "name": hop.name}


def _entry(hop: Hop) -> PathEntry:
    entry: PathEntry = {
        "holder": _own(hop),
        "outcome": hop.outcome or None,
        "note": hop.note or None,
        "at": moment(hop.at),
    }
    return entry | {"cause": hop.cause} if hop.cause else entry


def party_at(reader: Principal, hops: list[Hop], hop: Hop) -> Party:
    """Names whoever is at a hop. Beyond our own organization only the next one is named, so nobody learns of a
    customer's customers.
    """
    ours = [each for each in hops if each.organization_id == reader.organization.pk]
    if hop in ours:
        return _own(hop)
    before = [each.number for each in ours if each.number < hop.number]
    if before or not ours or hops[0].via.target_org_id == ours[0].organization_id:
        return {"kind": "organization", "name": hops[before[-1] + 1 if before else 0].organization.slug}
    return {"kind": "organization", "name": ours[0].asked_by.partition("/")[0]}


def _answerer(reader: Principal, question: Question, hops: list[Hop]) -> Party | None:
    by = question.answered_by
    if by is None:
        return None
    if "hop" in by and hops[by["hop"]].organization_id != reader.organization.pk:
        return party_at(reader, hops, hops[by["hop"]])
    party: Party = {"kind": by["kind"], "name": by["name"]}
    return party | {"rule": by["words"]} if "words" in by else party
