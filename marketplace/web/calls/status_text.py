"""How calls and questions stand, in sentences."""

from delegation.engine import hooks
from delegation.engine.decision_records import APPROVE
from delegation.models import Call
from delegation.serializers.calls import CallJSON
from delegation.serializers.questions import Party, QuestionJSON
from drivethru.protocol import money
from drivethru.protocol.questions import Item
from drivethru.protocol.verdicts import MAY_HAVE_GONE_THROUGH

_PARTIES = {
    "contacts": "the contacts of {}",
    "organization": "someone at {}",
    "standing_answer": "a rule of {}",
    "approvers": "the approvers of {}",
}
_FAILURES = {
    "approval_denied": "The call to {} was not approved.",
    "hook_refused": "A check refused the call to {}, so it was not sent.",
    "question_expired": "{} asked a question that nobody answered in time.",
    "quote_failed": "{} gave no price, so the order was not sent.",
    "price_too_high": "The price at {} was not within the caller's limit, so nothing was ordered.",
    "timeout": "The call to {} ran out of time.",
    "upstream_unreachable": "{} could not be reached.",
    "outcome_unknown": "The call to {} was cut off. " + MAY_HAVE_GONE_THROUGH,
}


_WITHHELD = {"waiting": " (its price awaits approval)", "rejected": " (its price was not approved, so it was declined)"}


def party(who: Party) -> str:
    name = who["name"].partition("/")[2] or who["name"] if who["kind"] == "person" else who["name"]
    return _PARTIES.get(who["kind"], "{}").format(name)


def ending(call: CallJSON, took: str) -> str:
    return f"{_how_it_ended(call, took)} {call.get('gone_through', '')}".strip()


def _how_it_ended(call: CallJSON, took: str) -> str:
    if call["order_canceled"]:
        return f"This order at {call['target']} was placed, and has been canceled since."
    if call["claim"]:
        how = "has a claim that waits for an answer" if call["claim"]["status"] == "open" else "is disputed"
        return f"This order at {call['target']} {how}."
    if settlement := call["settlement"]:
        return (
            f"This order at {call['target']} is settled: it was {'placed' if settlement['placed'] else 'not placed'}."
        )
    if call["error"]:
        return _FAILURES.get(call["error"]["code"], "The call to {} failed.").format(call["target"])
    if call["status"] == "canceled":
        because = call.get("stopped_because", "")
        how = because.removeprefix("It ") if because.startswith("It was canceled") else f"was canceled. {because}"
        return f"The call to {call['target']} {how}".strip()
    return f"{call['target']} replied in {took}."


def claim(call: CallJSON, *, is_served_here: bool, is_recorded_by_buyer: bool = False) -> str:
    """What the order's claim asks for, and how it stands."""
    found, price = call["claim"], call["price"]
    if found is None or price is None:
        return ""
    is_ours = (found["side"] == "serving") == is_served_here
    other = "the buyer" if is_served_here else "the supplier"
    asked = (
        "to cancel this order"
        if found["cancel"]
        else f"for a charge of {money.in_words(found['charged'], price['currency'])}"
    )
    if found["status"] == "open":
        who, decides = (
            ("You ask", f"{other} accepts") if is_ours else (f"{other.capitalize()} asks", "your side accepts")
        )
        return f"{who} {asked}. Nothing changes until {decides}."
    who, refuser = ("You", other) if is_ours else (other.capitalize(), "your side")
    if is_recorded_by_buyer:
        advice = "If that changes, record the new amount."
    elif is_ours:
        advice = "It stays disputed until they agree to it, or you withdraw it."
    elif is_served_here:
        advice = "To agree after all, change the amount or cancel the order."
    else:
        advice = "To agree after all, ask the supplier to send the claim again."
    return f"{who} asked {asked}, and {refuser} did not accept. {advice}"


def waiting(call: CallJSON, question: QuestionJSON, is_mine: bool) -> str:
    is_approval = question["kind"] == "approval"
    holder = party(question["holder"]) if question["holder"] else "someone"
    if is_approval:
        whose = "your approval" if is_mine else f"approval from {holder}"
        return f"The call to {call['target']} is waiting for {whose}."
    return f"{question['asked_by']} is waiting for {'your answer' if is_mine else f'an answer from {holder}'}."


def _answers(question: QuestionJSON) -> str:
    said = []
    for item in map(Item.model_validate, question["items"]):
        answer = (question["answers"] or {}).get(item.id, {})
        said += [each.label for each in item.options if each.id in answer.get("selected", [])]
        said += filter(None, [answer.get("other")])
    return ", ".join(said)


def decision(question: QuestionJSON, is_mine: bool) -> str:
    """Who decided what, or with whom the question is."""
    status, by = question["status"], question["answered_by"]
    if status == "open":
        return "In your inbox." if is_mine or not question["holder"] else f"With {party(question['holder'])}."
    if status == "expired":
        return "No answer in time." + (f" The default applied: {_answers(question)}" if question["answers"] else "")
    if by is None:
        return "Withdrawn, with no answer on record."
    if question["kind"] == "approval":
        return f"{'Approved' if question['answers'] == APPROVE else 'Rejected'} by {party(by)}."
    return (
        f"Declined by {party(by)}."
        if status == "declined"
        else f"Answered by {party(by)}: {_answers(question)}{_WITHHELD.get(question.get('withheld', ''), '')}"
    )


def verdict_of_hook(ended: Call) -> tuple[str, str]:
    """The status whose look it takes, and its label."""
    shown = {True: ("completed", "Allowed it"), False: ("refused", "Refused it"), None: ("failed", "No verdict")}
    return shown[hooks.allows_call(ended)]
