"""Telling everyone concerned what a transaction changed: hints after the commit, and outbox rows inside it."""

from collections.abc import Iterator

from django.utils import timezone

from accounts import access
from accounts.models import Webhook
from accounts.principals import Principal, caller_key
from delegation import bus_topics
from delegation.engine import asking_people, push_notifications
from delegation.engine.chain import Chain
from delegation.models import Call, Delivery, Hop, OrderFeed, OrderUpdate, PushConfig, Question, SharedOrder, Side
from delegation.serializers import a2a
from delegation.serializers.calls import call_json
from delegation.serializers.orders import update_frame
from delegation.serializers.questions import question_json
from drivethru.models import Upstream
from marketplace.lib.concurrency import bus
from marketplace.lib.database import fast_queries
from marketplace.lib.ids import new_id


def tell(chain: Chain) -> None:
    deliveries: list[Delivery] = []
    for question_id, hops_before in chain.changed_questions.items():
        question = chain.question(question_id)
        # Whoever it reached only in the moment that it closed never knew of it.
        hops = [hop for hop in chain.hops(question) if hop.reached and (question.is_open or hop.number < hops_before)]
        for key in {key for hop in hops for key in _keys(hop)}:
            bus.publish_on_commit(bus_topics.principal(key), {"type": "question", "question": str(question.pk)})
        Call.objects.filter(pk__in={question.call_id, *(hop.via_id for hop in hops)}).update(indexed=False)
        deliveries += _question_deliveries(question, hops, hops_before)
        deliveries += push_notifications.deliveries(question, hops, hops_before)
    for call in chain.changed_calls.values():
        hint = {"type": "call", "call": str(call.pk), "state": [call.status, call.waiting_on or None]}
        if call.pk not in chain.added:  # Only whoever started it knows of a new call, and has it in hand.
            bus.publish_on_commit(bus_topics.call(call.pk), bus.HintWithPayload(hint, call))
        bus.publish_on_commit(bus_topics.principal(call.caller_key), hint)
        deliveries += _call_deliveries(call)
    for update in chain.updates:
        keys, webhooks = _readers_of(update, chain.call(update.call_id))
        for key in keys:
            bus.publish_on_commit(bus_topics.principal(key), {"type": "update", "update": str(update.pk)})
        deliveries += [Delivery(webhook=each, body=update_frame(update)) for each in webhooks]
    for call_id in {*chain.changed_calls, *(update.call_id for update in chain.updates)}:
        deliveries += _tell_other_site(chain, chain.call(call_id))
    if chain.changed_calls or chain.changed_questions or chain.updates:
        bus.publish_on_commit(bus_topics.chain(chain.root_id), {"type": "chain", "root": str(chain.root_id)})
    if deliveries:
        Delivery.objects.bulk_create(deliveries)
        bus.publish_on_commit(bus_topics.DELIVERIES, {"type": "deliveries"})


def _tell_other_site(chain: Chain, call: Call) -> list[Delivery]:
    """Marks a call of which another site has a copy, so that the two are compared."""
    could_differ = call.effect != "read" or call.is_order or call.waiting_on
    if call.route.shares_order and call.sent and could_differ and fast_queries.exists(Upstream, pk=call.route.upstream):
        OrderFeed.objects.bulk_create([OrderFeed(upstream_id=call.route.upstream)], ignore_conflicts=True)
        shared = SharedOrder(call_id=call.pk, feed_id=call.route.upstream, change_id=new_id())
        SharedOrder.objects.bulk_create(
            [shared], update_conflicts=True, update_fields=["change_id"], unique_fields=["call"]
        )
    if call.order_changed_at is None or call.pk in chain.added:
        return []
    fast_queries.update(Call, call.pk, order_changed_at=timezone.now())
    is_pushed_already = call.pk in chain.changed_calls or not call.pushes
    return [] if is_pushed_already else [push(config, call) for config in PushConfig.objects.filter(call=call)]


def _keys(hop: Hop) -> list[str]:
    if hop.kind == Hop.AGENT:
        return [caller_key(hop.organization_id, hop.agent_id, None)]
    return [caller_key(hop.organization_id, None, each.user_id) for each in asking_people.recipients(hop)]


def _reader(webhook: Webhook) -> Principal:
    return Principal(webhook.organization, webhook.agent)


def _question_deliveries(question: Question, hops: list[Hop], hops_before: int) -> Iterator[Delivery]:
    for webhook in Webhook.objects.filter(organization__in={hop.organization_id for hop in hops}, stopped=False):
        ours = [hop for hop in hops if hop.organization_id == webhook.organization_id]
        ours = [hop for hop in ours if webhook.agent_id in (None, hop.agent_id)]
        if webhook.format == "slack":
            ours = [hop for hop in ours if hop.kind != Hop.AGENT and hop.number >= hops_before]
        elif webhook.agent_id:
            ours = [hop for hop in ours if hop.kind == Hop.AGENT]
        if ours:
            kind = "closed" if not question.is_open else "opened" if ours[0].number >= hops_before else "updated"
            body = {"type": f"question.{kind}", "question": question_json(_reader(webhook), question)}
            yield Delivery(webhook=webhook, body=body)


def _webhooks(organization_id: int, agent_id: int | None) -> list[Webhook]:
    """The organization's own webhook, and that agent's."""
    standard = fast_queries.every(Webhook, organization=organization_id, format="standard", stopped=False)
    return [each for each in standard if each.agent_id in (None, agent_id)]


def _readers_of(update: OrderUpdate, call: Call) -> tuple[list[str], list[Webhook]]:
    """The keys of the other side's sockets, and its webhooks."""
    if update.side == Side.SERVING:
        return [call.caller_key], _webhooks(call.caller_org_id, call.caller_agent_id)
    seller = call.target.organization_id
    managers = [caller_key(seller, None, each.user_id) for each in access.managers(seller)]
    return [caller_key(seller, call.target_id, None), *managers], _webhooks(seller, call.target_id)


def _call_deliveries(call: Call) -> Iterator[Delivery]:
    for webhook in _webhooks(call.caller_org_id, call.caller_agent_id):
        yield Delivery(webhook=webhook, body={"type": "call.updated", "call": call_json(_reader(webhook), call)})
    if call.pushes:
        for config in PushConfig.objects.filter(call=call):
            yield push(config, call)


def push(config: PushConfig, call: Call) -> Delivery:
    task = a2a.task(
        call_json(Principal(call.caller_org, call.caller_agent), call), a2a.context_id(call), config.version
    )
    return Delivery(push_config=config, body={"task": task} if config.version == "1.0" else task)
