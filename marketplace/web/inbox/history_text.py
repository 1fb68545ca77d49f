"""A question's way and its end, in sentences."""

from collections.abc import Collection

from django.utils.text import get_text_list

from accounts.principals import Principal
from delegation.engine.decision_records import APPROVE
from delegation.models import Hop
from delegation.serializers.calls import CallJSON
from delegation.serializers.questions import Party, PathEntry, QuestionJSON

_OUTCOMES = {
    None: "Waiting",
    "escalated": "Passed on",
    "timed_out": "No answer in time",
    "skipped": "Leaves questions to others",
    "not_needed": "No longer needed",
}
_BECAUSE = {
    "escalated": "{} passed it on",
    "timed_out": "{} did not answer in time",
}


def name(reader: Principal, party: Party) -> str:
    if party["kind"] == "person":
        return "you" if party["name"] == reader.address else party["name"].partition("/")[2]
    if party["kind"] == Hop.APPROVERS:
        return "the approvers"
    if party["kind"] == "contacts":
        return f"the contacts of {party['name']}" if "/" in party["name"] else "the owners and admins"
    return f"a standing rule of {party['name']}" if party["kind"] == "standing_answer" else party["name"]


def stop(reader: Principal, question: QuestionJSON, entry: PathEntry, away: Collection[str]) -> dict[str, str | None]:
    """`away` are the emails of the colleagues who are away now."""
    who, note = name(reader, entry["holder"]), entry["note"]
    outcome = _OUTCOMES.get(entry["outcome"]) or str(entry["outcome"]).capitalize()
    if entry["outcome"] in ("answered", "declined") and not _was_the_one(question, entry):
        outcome = "Settled by someone else"
    if (
        entry["holder"]["kind"] == "person"
        and entry["holder"]["name"].partition("/")[2] in away
        and not entry["outcome"]
    ):
        outcome = "Away"
    if entry.get("cause") == "deputy" and note and (entry["outcome"] or note.rpartition(" ")[2] not in away):
        note = note.replace("Standing", "Stood")
    who = who.capitalize() if who == "you" or who.startswith("the ") else who
    return {"who": who, "outcome": outcome, "note": note, "at": entry["at"]}


def _was_the_one(question: QuestionJSON, entry: PathEntry) -> bool:
    by, holder = question["answered_by"], entry["holder"]
    if holder["kind"] == Hop.APPROVERS:
        return True
    if by is None or holder["kind"] != "contacts":
        return bool(by and by["name"] == holder["name"])
    return by["kind"] == "person" and all(each["holder"]["name"] != by["name"] for each in question["path"])


def notes(question: QuestionJSON) -> list[str]:
    """What agents and colleagues wrote as they passed it on. A forwarding note names its writer already."""
    return [
        entry["note"] if entry.get("cause") == "forwarded" else f"{entry['holder']['name']}: {entry['note']}"
        for entry in question["path"]
        if entry["note"] and entry.get("cause") != "left" and not entry["note"].startswith("Standing in for ")
    ]


def why(reader: Principal, question: QuestionJSON, reached_by: Hop | None, away: Collection[str]) -> str:
    holder = question["holder"]
    assert holder is not None
    if reached_by is None or not reached_by.open:
        return f"It is waiting for {name(reader, holder)}."
    forwarded = [index for index, each in enumerate(question["path"]) if each.get("cause") == "forwarded"]
    since = question["path"][forwarded[-1] :] if forwarded else []
    if since and reached_by.cause != "unanswered" and all(each["holder"]["name"] != reader.address for each in since):
        deputies = " and ".join(name(reader, each["holder"]) for each in since if each.get("cause") == "deputy")
        absence = f", who is away, so it is also with {deputies}" if deputies else ""
        return f"Forwarded to {name(reader, since[0]['holder'])}{absence}. You can still answer it."
    return f"With you because {_reason(question, reached_by, away)}."


def _reason(question: QuestionJSON, hop: Hop, away: Collection[str]) -> str:
    if hop.cause == "deputy":
        absent = hop.note.rpartition(" ")[2]
        return f"you are standing in for {absent}" if absent in away else f"it came while {absent} was away"
    if hop.cause == "left":
        return hop.note
    if hop.cause in ("approver", "too_few"):
        return "you may sign for such an order" if hop.cause == "approver" else "too few people can sign for it"
    if hop.cause:
        return "a colleague forwarded it" if hop.cause == "forwarded" else "it has had no answer for a day"
    telling = [entry for entry in question["path"] if entry["outcome"] in _BECAUSE]
    if not telling:
        reasons = {Hop.PERSON: "you made the call", Hop.MANAGERS: "you are an owner or admin"}
        return reasons.get(hop.kind, f"you answer for {hop.name}")
    return _BECAUSE[str(telling[-1]["outcome"])].format(telling[-1]["holder"]["name"])


def outcome(reader: Principal, question: QuestionJSON, call: CallJSON | None) -> dict[str, str]:
    by, is_approval, is_claim = question["answered_by"], question["kind"] != "question", question["kind"] == "claim"
    if question["status"] == "expired":
        then = "it counts as rejected" if is_approval else "the default applied" if by else "the call failed"
        return {"tone": "amber", "icon": "clock", "text": f"Nobody answered in time, so {then}"}
    if by is None and is_claim:
        return {"tone": "plain", "icon": "ban", "text": "This claim was withdrawn or replaced"}
    if by is None:
        because = call and (call.get("stopped_because") or (call["error"] and call["error"]["message"]))
        return {
            "tone": "plain",
            "icon": "ban",
            "text": "Withdrawn: it no longer needs an answer",
            "because": because or "",
        }
    who = name(reader, by)
    if question["answers"] is None or (is_approval and question["answers"] != APPROVE):
        return {"tone": "plain", "icon": "circle-x", "text": f"{'Rejected' if is_approval else 'Declined'} by {who}"}
    who = get_text_list([name(reader, each) for each in question.get("approved_by", [by])], "and")
    said = f"{'Accepted' if is_claim else 'Approved' if is_approval else 'Answered'} by {who}"
    if question.get("withheld") == "waiting":
        return {
            "tone": "amber",
            "icon": "clock",
            "text": said,
            "because": "Its price needs an approval before it is sent.",
        }
    if question.get("withheld"):
        return {
            "tone": "plain",
            "icon": "circle-x",
            "text": said,
            "because": "Its price was not approved, so it was declined.",
        }
    return {"tone": "green", "icon": "circle-check", "text": said}
