"""Says what had already gone through when a call was canceled or failed, so that its status misleads nobody."""

from django.db.models import Q

from accounts import notices
from delegation.engine import order_updates
from delegation.engine.chain import Chain
from delegation.models import SENT, Call, Side, Status
from drivethru.kinds.offers import CHAT

_MOST_NAMED = 5
_TOO_LATE = "The cancel came too late: it had already gone through."


def may_have(call: Call) -> bool:
    """Whether the call, or any call under it, has changed something or still could."""
    if call.is_open or call.status == Status.COMPLETED:
        return True
    if call.order and call.order.settlement:
        return bool(call.order.settlement["placed"])
    if call.error_code == "outcome_unknown":
        return True
    below = Call.objects.filter(root_id=call.root_id, parent_id=call.pk)
    return call.sent and any(each.may_change_something and may_have(each) for each in below)


def is_or_made_irreversible_call(call: Call) -> bool:
    irreversible = Call.objects.filter(SENT, root_id=call.root_id, effect="irreversible")
    return call.effect == "irreversible" or any(
        str(call.pk) in lineage for lineage in irreversible.values_list("lineage", flat=True)
    )


def note(chain: Chain, call: Call) -> None:
    """Updates what has gone through, on a call that has just ended and on each call above it that was cut short."""
    for each in (call, *reversed(chain.ancestors(call))):
        is_too_late = each.status == Status.COMPLETED and each.stop == "canceled" and each.effect != "read"
        if each.sent and not each.is_open and (is_too_late or each.status != Status.COMPLETED):
            changes = _changes_under(each)
            words = " ".join([*([_TOO_LATE] if is_too_late else []), *_in_words(each, changes)])
            if words != each.gone_through:
                chain.set(each, gone_through=words)
                chain.changed_calls[each.pk] = each
                _tell(chain, each, changes)


def _changes_under(call: Call) -> list[Call]:
    """The calls under this one that have changed something, or may have."""
    placed = Q(status=Status.COMPLETED) | Q(error_code="outcome_unknown")
    candidates = Call.objects.filter(placed, root_id=call.root_id, hosted=False).exclude(effect="read").order_by("id")
    return [
        each
        for each in candidates.defer("message", "arguments", "files", "result")
        if call.pk in each.ancestor_ids and may_have(each) and not _was_only_talk(each)
    ]


def _was_only_talk(call: Call) -> bool:
    """Whether the call was a mere chat. Any orders that it led to are calls of their own, below it."""
    return call.capability == CHAT and call.effect != "irreversible" and call.status == Status.COMPLETED


def _in_words(call: Call, changes: list[Call]) -> list[str]:
    """The sentence that both sides of the call read, so it names nothing inside another organization."""
    if changes and not call.verified:
        return [f"Before it ended, {call.target_address} had already acted on it."]
    return _naming_each(call, changes)


def _naming_each(call: Call, changes: list[Call]) -> list[str]:
    """The sentence for the serving organization.

    What happened inside a supplier is named by the call to that supplier.
    """
    if not changes:
        return []
    to_suppliers = Call.objects.filter(root_id=call.root_id, verified=False).defer("arguments", "files", "result")
    leaving = to_suppliers.in_bulk()

    def name(made: Call) -> str:
        between = made.ancestor_ids[made.ancestor_ids.index(call.pk) + 1 :]
        return _name(next((leaving[each] for each in between if each in leaving), made))

    sure = [name(each) for each in changes if not each.awaits_settling]
    unsure = [name(each) for each in changes if each.awaits_settling]
    openings = (("Before it ended, this had already gone through", sure), ("This may have gone through", unsure))
    return [f"{opening}: {_listed(list(dict.fromkeys(names)))}." for opening, names in openings if names]


def _name(call: Call) -> str:
    """Names one call. In work for an outsider it omits the order number, which an erasure could not find here."""
    number = f" (order {call.reference})" if call.reference and not call.acting_for else ""
    return f"{call.capability} at {call.target_address}{number}"


def _listed(names: list[str]) -> str:
    more = f", and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _tell(chain: Chain, call: Call, changes: list[Call]) -> None:
    """Tells each organization about its highest call that was cut short."""
    parent, has_failed = chain.parent(call), call.status == Status.FAILED
    sides = [] if parent and (parent.stop or parent.status in (Status.CANCELED, Status.FAILED)) else [Side.CALLING]
    if not call.verified and call.status != Status.COMPLETED:
        sides.append(Side.SERVING)
    matters = not has_failed or any(each.effect == "irreversible" for each in changes)
    how = "failed" if has_failed else "was canceled"
    for side in sides:
        party = order_updates.party(call, side)
        if call.gone_through and matters and not call.test and not call.is_on_another_site(side):
            what = " ".join(_naming_each(call, changes)) if side == Side.SERVING else call.gone_through
            text = f"The call from {call.public_caller} to {call.target_address} {how}. {what}"
            notices.raise_notice(party, "gone_through", call.pk, text, call.get_absolute_url())
        else:
            notices.clear(party, "gone_through", call.pk)
