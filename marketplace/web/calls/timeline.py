"""An order's history as one list: its quotes, approvals, changes of amount, updates, claims and settlement."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

from accounts.principals import Principal
from delegation.models import AmountChange, Basis, Call, OrderUpdate, Question, Side
from delegation.serializers.calls import Approval, CallJSON
from drivethru.protocol import money
from marketplace.web import files
from marketplace.web.calls import status_text
from marketplace.web.files import Attachment

_WHY: dict[str, str] = {
    Basis.EARLIER_QUOTE: "That is the quote that {} had been shown.",
    Basis.LAST_PAID: "That is what {} last paid for the same order.",
    Basis.PERSON: "Agreed by {}.",
    Basis.RULE: "Agreed by a rule of {}.",
    Basis.TOLERANCE: "It is within the tolerance of {}.",
    Basis.BUYERS_SITE: "Agreed on the buyer's own site.",
    Basis.SELLER: "Set by {}.",
    Basis.OPTION: "That is the price of the option that was chosen.",
    Basis.OVERDUE: "The supplier never stated the amount, so the quote was charged.",
}
_BUYERS_OWN = (Basis.EARLIER_QUOTE, Basis.LAST_PAID, Basis.RULE, Basis.TOLERANCE)
"""How a buyer came to agree is its own business, so the seller reads only that it did."""


@dataclass(frozen=True)
class Entry:
    at: datetime
    icon: str
    title: str
    detail: str = ""
    text: str = ""
    """What a person or an agent wrote."""
    status: str = ""
    data: Any = None
    files: list[Attachment] = field(default_factory=list)


def entries(
    reader: Principal,
    call: Call,
    shown: CallJSON,
    changes: list[AmountChange],
    updates: list[OrderUpdate],
    claims_under_tiers: list[Question],
) -> list[Entry]:
    """Oldest first. `call`, `updates` and the claims are as the reader's organization has them."""
    found = [Entry(call.created_at, "shopping-cart", f"Ordered by {_name(reader, call.caller)}")]
    found += _amount_entries(reader, call, changes)
    found += map(_approval_entry, shown["approvals"])
    found += (_update_entry(reader, call, *each) for each in _with_effect_on_claims(updates))
    for signature in (each for claim in claims_under_tiers for each in claim.signing["signed"]):
        at = datetime.fromisoformat(signature["at"])
        found.append(Entry(at, "signature", f"The claim was signed by {signature['email']}"))
    if settlement := shown["settlement"]:
        title = f"It was settled as {'placed' if settlement['placed'] else 'not placed'}"
        found.append(Entry(datetime.fromisoformat(settlement["at"]), "scale", title, text=settlement["note"] or ""))
    return sorted(found, key=lambda each: each.at)


def _name(reader: Principal, address: str) -> str:
    """A person in another organization is shown as that organization."""
    organization, _, rest = address.partition("/")
    if "@" not in rest:
        return address
    return rest if organization == reader.organization.slug else organization


def _amount_entries(reader: Principal, call: Call, changes: list[AmountChange]) -> Iterator[Entry]:
    is_buyer, was_agreed, was_charged = reader.organization.pk == call.caller_org_id, False, False
    for change in changes:
        amount = money.in_words(change.amount, change.currency) if change.amount else ""
        why = _WHY.get(change.basis, "").format(_name(reader, change.by))
        if change.basis in _BUYERS_OWN and not is_buyer:
            why = f"Agreed by {call.caller_org.slug}."
        if change.stage == AmountChange.Stage.OFFERED:
            yield Entry(change.at, "tag", f"Quoted at {amount}", "The buyer had not agreed to that much.")
        elif change.stage == AmountChange.Stage.CHARGED:
            yield Entry(change.at, "receipt-text", f"{'The charge became' if was_charged else 'Charged'} {amount}", why)
            was_charged = True
        elif was_agreed:
            yield Entry(change.at, "tag", f"The price became {amount}" if amount else "Its price was taken away", why)
        else:
            verb = "Quoted" if change.basis == Basis.FIRST_QUOTE else "Agreed"
            yield Entry(change.at, "tag", f"{verb} at {amount}", why)
            was_agreed = True


def _approval_entry(approval: Approval) -> Entry:
    by = approval["by"]
    title = f"{approval['outcome'].capitalize()} by {status_text.party(by)}" if by else "Nobody approved it in time"
    at = datetime.fromisoformat(approval["at"])
    icon = {"approved": "shield-check", "signed": "signature"}.get(approval["outcome"], "ban")
    title += f", in place of {by['in_place_of']}" if by and "in_place_of" in by else ""
    return Entry(at, icon, title, (by and by.get("rule")) or "", approval["note"] or "")


def _with_effect_on_claims(updates: list[OrderUpdate]) -> Iterator[tuple[OrderUpdate, str]]:
    """Each update, with a sentence if it ended an earlier claim that had not been accepted."""
    claim: OrderUpdate | None = None
    for update in updates:
        ends_it = claim and update.charged and (update.is_claim or update.side == claim.side)
        verb = "replaced" if update.is_claim else "withdrew"
        yield update, f"This {verb} the earlier claim." if ends_it else ""
        is_met = claim and update.charged and Decimal(update.charged) <= Decimal(claim.charged or 0)
        if update.is_claim or ends_it or is_met:
            claim = update if update.is_claim else None


def _update_entry(reader: Principal, call: Call, update: OrderUpdate, effect: str) -> Entry:
    who = _name(reader, update.by or (call.target_address if update.side == Side.SERVING else call.caller))
    if update.side == Side.SERVING and call.is_to_outside_supplier and update.by.startswith(f"{call.caller_org.slug}/"):
        who = f"{call.target_address} (recorded by {who})"
    amount = money.in_words(update.charged, call.price.currency) if update.charged and call.price else ""
    if update.is_claim:
        asks = "to cancel the order" if update.cancel else f"for a charge of {amount}"
        icon, title = "hand", f"{who} asked {asks}"
    elif update.cancel:
        icon, title = "ban", f"{who} canceled the order"
    else:
        icon, title = "message-square-text", f"Update from {who}"
    attached = files.attachments(update.files, f"{call.get_absolute_url()}updates/{update.pk}/files/")
    detail = f"{effect} Invoice {update.invoice}".strip() if update.invoice else effect
    return Entry(update.at, icon, title, detail, update.text, update.status or "", update.data, attached)
