"""The notices about calls, orders, budgets, schedules and triggers."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from django.db.models import Max, OuterRef, QuerySet, Subquery
from django.utils import timezone

from accounts import notices
from accounts.models import Agent, Notice, Organization
from accounts.notices import Worded, Words
from delegation.models import SCHEDULE, Automation, Call, Connection, Document, Experiment, Firing, OrderUpdate, Side
from delegation.money import budget_alerts
from delegation.reports import inbox_stats
from drivethru import notice_kinds as about_suppliers
from drivethru.models import Capability
from marketplace.lib.ids import first_id_at


def _calls(found: list[Notice]) -> QuerySet[Call]:
    return Call.objects.filter(pk__in=notices.subjects(found))


def _about_calls(found: list[Notice], calls: QuerySet[Call]) -> Iterable[Notice]:
    return notices.about(found, calls.values_list("pk", flat=True))


@notices.of_event("outcome_unknown", "Check whether a call went through", is_stated_by_its_page=True)
def _unsettled(found: list[Notice]) -> Iterable[Notice]:
    return _about_calls(found, _calls(found).filter(order__settlement=None))


@notices.of_event("gone_through", "A call was cut short after something had gone through", is_stated_by_its_page=True)
def _gone_through(found: list[Notice]) -> Iterable[Notice]:
    return _about_calls(found, _calls(found).exclude(gone_through=""))


@notices.of_event("amount_needed", "Say what an order costs", is_stated_by_its_page=True)
def _without_amount(found: list[Notice]) -> Iterable[Notice]:
    return _about_calls(found, _calls(found).filter(order__charge_quote_at__isnull=False))


@notices.of_event("price_rose", "An order costs more than it was quoted")
@notices.of_event("order_changed", "A supplier has lowered or canceled an order")
@notices.of_event("claim_decided", "Your claim was decided")
@notices.of_event("settled", "A supplier has said whether an order was placed")
def _with_same_amount(found: list[Notice]) -> Iterable[Notice]:
    changed_at = {str(pk): at for pk, at in _calls(found).values_list("pk").annotate(Max("amount_changes__at"))}
    kept = (each for each in found if each.subject in changed_at)
    return (each for each in kept if (changed_at[each.subject] or each.created_at) <= each.created_at)


@notices.of_event("order_update", "A buyer has written about an order")
def _without_reply(found: list[Notice]) -> Iterable[Notice]:
    return _last_written_by(Side.CALLING, found)


@notices.of_event("supplier_update", "A supplier has written about an order")
def _recent_and_without_reply(found: list[Notice]) -> Iterable[Notice]:
    unanswered = _last_written_by(Side.SERVING, found)
    return (each for each in unanswered if timezone.now() - each.created_at < timedelta(days=7))


def _last_written_by(side: Side, found: list[Notice]) -> Iterable[Notice]:
    newest = Subquery(OrderUpdate.objects.filter(call=OuterRef("pk")).order_by("-id").values("side")[:1])
    return _about_calls(found, _calls(found).alias(newest=newest).filter(newest=side))


@notices.of_event("orders_unshared", "Earlier orders no longer follow their supplier's site")
def _while_it_is_a_supplier(found: list[Notice]) -> Iterable[Notice]:
    remaining = set(Agent.objects.filter(pk__in=notices.agents(found), deleted=False).values_list("pk", flat=True))
    return (each for each in found if each.agent_id in remaining)


@notices.of_event("quote_failed", "An order was lost because its quote had no amount")
def _with_no_quote_since(found: list[Notice]) -> Iterator[Notice]:
    named = Capability.objects.filter(agent__in=notices.agents(found), name__in=notices.subjects(found), gone=False)
    for notice in notices.about(found, ((each.agent_id, each.name) for each in named if "quote" in each.price)):
        since = Call.objects.filter(target=notice.agent_id or 0, pk__gt=first_id_at(notice.created_at))
        if not since.filter(capability=notice.subject, order__quoted__isnull=False).exists():
            yield notice


@notices.of_state("unavailable", "Something that your agent uses is no longer available", is_stated_by_its_page=True)
def _unavailable(found: list[Notice]) -> Iterator[Worded]:
    wiring = Connection.objects.filter(agent__in=notices.agents(found), target__deleted=True)
    of_colleagues = list(notices.about(found, wiring.values_list("agent", "target__address")))
    yield from ((each, Words(each.text, each.path)) for each in of_colleagues)
    yield from about_suppliers.of_bindings(found)


@notices.of_state("budget_low", "A budget is nearly spent", is_alert=True)
def _budget_low(found: list[Notice]) -> Iterator[Worded]:
    low = budget_alerts.words_for_low_ones(found[0].organization_id)
    return ((each, low[int(each.subject)]) for each in found if int(each.subject) in low)


@notices.of_event(
    "tier_changed", "Who signs for orders has changed", accumulates=True, is_stated_by_its_page=True, is_personal=True
)
def _changed_lately(found: list[Notice]) -> Iterable[Notice]:
    return (each for each in found if timezone.now() - each.created_at < timedelta(days=7))


@notices.of_state("rule_suggested", "An agent suggests a standing answer", is_stated_by_its_page=True)
def _rule_suggested(found: list[Notice]) -> Iterator[Worded]:
    organization = Organization.objects.get(pk=found[0].organization_id)
    suggested = {each.kind_of_rule: each for each in inbox_stats.from_agents(organization)}
    for notice in found:
        if suggestion := suggested.get(notice.subject):
            text = f"{suggestion.suggested_by} suggests a standing answer to {suggestion.rule.asked_by}."
            yield notice, Words(f"{text} Read it in the inbox, and save it if you agree.", "/inbox/")


@notices.of_event("schedule_failing", "A schedule is failing", is_alert=True)
@notices.of_event("hook_failing", "A hook is failing", is_alert=True)
@notices.of_event("trigger_failing", "A trigger is failing", is_alert=True)
def _switched_on(found: list[Notice]) -> Iterable[Notice]:
    ours = Automation.objects.filter(agent__in=notices.agents(found), kind=found[0].kind.removesuffix("_failing"))
    return notices.about(found, ours.filter(paused=False).values_list("agent", "name"))


@notices.of_event("trial_failing", "An experiment's model is failing", is_alert=True)
def _still_running(found: list[Notice]) -> Iterable[Notice]:
    return notices.about(found, Experiment.objects.filter(agent__in=notices.agents(found)).values_list("agent", "name"))


@notices.of_event("schedule_missed", "A schedule has missed runs", accumulates=True)
def _not_run_by_hand(found: list[Notice]) -> Iterable[Notice]:
    runs = Firing.objects.filter(agent__in=notices.agents(found), kind=SCHEDULE, call__isnull=False).exclude(label="")
    run_at = {(agent, name): at for agent, name, at in runs.values_list("agent", "name").annotate(Max("at"))}
    return (
        each for each in found if run_at.get((each.agent_id or 0, each.subject), each.created_at) <= each.created_at
    )


@notices.of_event("upgrade", "Drive-Thru was upgraded, and one of your agents behaves differently")
def _may_need_a_step(found: list[Notice]) -> Iterable[Notice]:
    """Only a migration raises one. Most tell of a new default, which lasts, so they stay until they are dismissed."""
    unread = Document.objects.filter(agent__in=notices.agents(found), file_digest="").exclude(left_out=[])
    with_unread = set(unread.values_list("agent", flat=True))
    return (each for each in found if each.subject != "documents" or each.agent_id in with_unread)
