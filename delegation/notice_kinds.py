"""The notices about calls, orders, budgets, schedules and triggers."""

from uuid import UUID

from accounts import notices
from accounts.models import Notice
from accounts.notices import Words
from delegation.models import (
    SCHEDULE,
    AmountChange,
    Automation,
    Call,
    Connection,
    Document,
    Firing,
    Order,
    OrderUpdate,
    Side,
)
from delegation.money import budget_alerts
from drivethru import notice_kinds as about_suppliers
from drivethru.models import Capability
from marketplace.lib.ids import first_id_at


@notices.of_event("outcome_unknown", "Check whether a call went through", is_stated_by_its_page=True)
def _awaits_settling(notice: Notice) -> bool:
    calls = Call.objects.filter(pk=notice.subject).only("error_code", "is_order")
    return any(each.awaits_settling for each in calls)


@notices.of_event("gone_through", "A call was cut short after something had gone through", is_stated_by_its_page=True)
def _has_gone_through(notice: Notice) -> bool:
    return Call.objects.filter(pk=notice.subject).exclude(gone_through="").exists()


@notices.of_event("amount_needed", "Say what an order costs", is_stated_by_its_page=True)
def _awaits_amount(notice: Notice) -> bool:
    return Order.objects.filter(pk=UUID(notice.subject), charge_quote_at__isnull=False).exists()


@notices.of_event("price_rose", "An order costs more than it was quoted")
@notices.of_event("order_changed", "A supplier has lowered or canceled an order")
@notices.of_event("claim_decided", "Your claim was decided")
@notices.of_event("settled", "A supplier has said whether an order was placed")
def _has_same_amount(notice: Notice) -> bool:
    later = AmountChange.objects.filter(call=UUID(notice.subject), at__gt=notice.created_at)
    return Call.objects.filter(pk=notice.subject).exists() and not later.exists()


@notices.of_event("order_update", "A buyer has written about an order")
def _has_no_reply(notice: Notice) -> bool:
    newest = (
        OrderUpdate.objects.filter(call=UUID(notice.subject)).order_by("-id").values_list("side", flat=True).first()
    )
    return newest == Side.CALLING


@notices.of_event("quote_failed", "An order was lost because its quote had no amount")
def _has_had_no_quote_since(notice: Notice) -> bool:
    capability = Capability.objects.filter(agent=notice.agent_id or 0, name=notice.subject, gone=False).first()
    since = Call.objects.filter(target=notice.agent_id or 0, pk__gt=first_id_at(notice.created_at))
    quoted = since.filter(capability=notice.subject, order__quoted__isnull=False)
    return bool(capability and "quote" in capability.price) and not quoted.exists()


@notices.of_state("unavailable", "Something that your agent uses is no longer available", is_stated_by_its_page=True)
def _unavailable(notice: Notice) -> Words | None:
    wiring = Connection.objects.filter(agent=notice.agent_id or 0, target__address=notice.subject, target__deleted=True)
    return Words(notice.text, notice.path) if wiring.exists() else about_suppliers.of_binding(notice)


@notices.of_state("budget_low", "A budget is nearly spent", is_alert=True)
def _budget_low(notice: Notice) -> Words | None:
    return budget_alerts.words_if_low(notice.organization_id, int(notice.subject))


@notices.of_event("schedule_failing", "A schedule is failing", is_alert=True)
@notices.of_event("trigger_failing", "A trigger is failing", is_alert=True)
def _is_switched_on(notice: Notice) -> bool:
    named = {"agent": notice.agent_id, "kind": notice.kind.removesuffix("_failing"), "name": notice.subject}
    return Automation.objects.filter(**named, paused=False).exists()


@notices.of_event("schedule_missed", "A schedule has missed runs", accumulates=True)
def _was_not_run_by_hand(notice: Notice) -> bool:
    named = {"agent": notice.agent_id, "kind": SCHEDULE, "name": notice.subject}
    by_hand = Firing.objects.filter(**named, at__gt=notice.created_at, call__isnull=False).exclude(label="")
    return Automation.objects.filter(**named).exists() and not by_hand.exists()


@notices.of_event("upgrade", "Drive-Thru was upgraded, and one of your agents behaves differently")
def _may_need_a_step(notice: Notice) -> bool:
    """Only a migration raises one. Most tell of a new default, which lasts, so they stay until they are dismissed."""
    unread = Document.objects.filter(agent=notice.agent_id or 0, file_digest="").exclude(left_out=[])
    return notice.subject != "documents" or unread.exists()
