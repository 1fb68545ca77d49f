"""A question's way and its end, in sentences."""

from accounts.principals import Principal
from delegation.engine.approvals import APPROVE
from delegation.models import Hop
from delegation.shapes.questions import Party, PathEntry, QuestionJSON

_OUTCOMES = {
    None: "Waiting",
    "escalated": "Passed on",
    "timed_out": "No answer in time",
    "skipped": "Leaves questions to others",
}
_BECAUSE = {
    "escalated": "{} passed it on",
    "timed_out": "{} did not answer in time",
}


def name(reader: Principal, party: Party) -> str:
    if party["kind"] == "person":
        return "you" if party["name"] == reader.address else party["name"].partition("/")[2]
    if party["kind"] == "contacts":
        return f"the contacts of {party['name']}" if "/" in party["name"] else "the owners and admins"
    return f"a standing rule of {party['name']}" if party["kind"] == "standing_answer" else party["name"]


def stop(reader: Principal, entry: PathEntry) -> dict[str, str | None]:
    who = name(reader, entry["holder"])
    return {
        "who": who.capitalize() if who == "you" or who.startswith("the ") else who,
        "outcome": _OUTCOMES.get(entry["outcome"]) or str(entry["outcome"]).capitalize(),
        "note": entry["note"],
        "at": entry["at"],
    }


def notes(question: QuestionJSON) -> list[str]:
    """What agents and colleagues wrote as they passed it on. A forwarding note names its writer already."""
    return [
        entry["note"] if "cause" in entry else f"{entry['holder']['name']}: {entry['note']}"
        for entry in question["path"]
        if entry["note"] and entry.get("cause") != "deputy"
    ]


def why(reader: Principal, question: QuestionJSON, reached_by: Hop | None) -> str:
    holder = question["holder"]
    assert holder is not None
    if reached_by is None:
        return f"It is waiting for {name(reader, holder)}."
    if holder["name"] != reader.address and holder["kind"] == "person" and _was_forwarded(question):
        return f"Forwarded to {name(reader, holder)}. You can still answer it."
    return f"With you because {_reason(question, reached_by)}."


def _was_forwarded(question: QuestionJSON) -> bool:
    """A forwarded question's deputy or reminder comes after the forwarding, and is told why instead."""
    return question["path"][-1].get("cause") == "forwarded"


def _reason(question: QuestionJSON, hop: Hop) -> str:
    if hop.cause == "deputy":
        return f"you are {hop.note[:1].lower()}{hop.note[1:]}"
    if hop.cause:
        return "a colleague forwarded it" if hop.cause == "forwarded" else "it has had no answer for a day"
    telling = [entry for entry in question["path"] if entry["outcome"] in _BECAUSE]
    if not telling:
        return "you made the call" if hop.kind == Hop.PERSON else f"you answer for {hop.name}"
    return _BECAUSE[str(telling[-1]["outcome"])].format(telling[-1]["holder"]["name"])


def outcome(reader: Principal, question: QuestionJSON) -> dict[str, str]:
    by, is_approval = question["answered_by"], question["kind"] == "approval"
    if question["status"] == "expired":
        then = "it counts as rejected" if is_approval else "the default applied" if by else "the call failed"
        return {"tone": "amber", "icon": "clock", "text": f"Nobody answered in time, so {then}"}
    if by is None:
        return {"tone": "plain", "icon": "ban", "text": "Withdrawn, because its call ended"}
    who = name(reader, by)
    if question["answers"] is None or (is_approval and question["answers"] != APPROVE):
        return {"tone": "plain", "icon": "circle-x", "text": f"{'Rejected' if is_approval else 'Declined'} by {who}"}
    return {"tone": "green", "icon": "circle-check", "text": f"{'Approved' if is_approval else 'Answered'} by {who}"}
