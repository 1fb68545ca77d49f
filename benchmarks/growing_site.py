"""Builds an organization that has some of everything, through the same actions as the site. No upstream is dialled."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.utils import timezone

from accounts import notices
from accounts.actions import agents, domains, keys, members, organizations
from accounts.models import Agent, ClientGrant, Membership, User
from accounts.principals import Principal
from delegation.actions import approval_tiers, budgets, connections, suppliers
from delegation.automation import automations, firing
from delegation.engine import answering, calls, orders, questions, transitions
from delegation.engine.locking import locked
from delegation.engine.requests import AnswerRequest, CallRequest, UpdateRequest
from delegation.hosted import knowledge, setup
from delegation.models import Call, Experiment, Memory
from delegation.reports import call_search
from delegation.rules import rule_actions
from drivethru import grants, kinds
from drivethru.actions import (
    accepting_terms,
    bindings,
    customers,
    listings,
    narrow_capabilities,
    preferences,
    prices,
    upstreams,
)
from drivethru.kinds.base import UpstreamSettings
from drivethru.kinds.offers import IMPORTED_CHAT, Found, ImportedCapability
from drivethru.models import Binding
from drivethru.protocol.questions import QuestionSpec

FOUND = Found((IMPORTED_CHAT, ImportedCapability("order", effect="irreversible")))
_OPTIONS = [{"id": "partial", "label": "Ship what is there"}, {"id": "wait", "label": "Wait for the rest"}]
_QUESTION = QuestionSpec.model_validate(
    {"topic": "shortage", "facts": {"short_by": 2}, "items": [{"id": "what", "text": "What now?", "options": _OPTIONS}]}
)


def organization(slug: str) -> Principal:
    return organizations.create_organization(slug=slug, owner=User.objects.create_user(f"owner@{slug}.example"))


def desk_of(actor: Principal, slug: str = "desk") -> Agent:
    agent = agents.create_agent(actor, slug=slug)
    upstreams.save_upstream(actor, agent, UpstreamSettings(kinds.of("connected")), FOUND)
    listings.update_agent(actor, agent, hold_seconds=0, contacts=[str(actor.user)], operators=[str(actor.user)])
    listings.publish(actor, agent, live=True, capabilities=["chat", "order"])
    return agent


def start(caller: Principal, target: Agent, **request: Any) -> Call:
    return calls.start(caller, CallRequest(target=target.address, message="Hello", **request), calls.Arrival("web"))[0]


def change(call: Call, transition: Callable[..., Any], *args: Any) -> Any:
    with locked(call.root_id) as chain:
        return transition(chain, chain.call(call.pk), *args)


def begin() -> tuple[Principal, Agent, Call, Call]:
    """The organization that grows, its main agent, a call that this agent is serving, and one that has ended."""
    acme = organization("acme")
    desk = desk_of(acme)
    domains.claim(acme, "acme.example")
    Experiment.objects.create(agent=desk, name="shorter", share=0.5, instructions="Be brief.")
    root, first = start(acme, desk), start(acme, desk)
    change(first, transitions.complete, [])
    Call.objects.filter(pk=root.pk).update(send_state="sent")
    return acme, desk, root, first


def grow(acme: Principal, desk: Agent, root: Call, thread: UUID, n: int) -> None:
    """One more of everything that can be listed. Some things have a limit of 100."""
    other, colleague = organization(f"other{n}"), desk_of(acme, f"agent{n}")
    theirs = desk_of(other)
    member = members.add_member(Principal.command_line(acme.organization), email=f"m{n}@acme.example", role="admin")
    Membership.objects.filter(pk=member.pk).update(
        away_until=timezone.now() + timedelta(9), deputy=Membership.objects.get(user=acme.user)
    )
    members.invite_member(acme, email=f"guest{n}@acme.example", role="member")
    keys.create_key(acme, colleague, name=f"key{n}")
    keys.create_key(Principal.person(member), member, name=f"own{n}")
    ClientGrant.objects.create(membership=member, agent=colleague, client_id=f"c{n}", grant_id=f"g{n}")
    source = UpstreamSettings(kinds.of("mcp"), f"s{n}", {"url": "http://127.0.0.1:9/mcp"})
    upstreams.save_upstream(acme, desk, source, Found((ImportedCapability("look", effect="read"),)))
    outside = suppliers.create_supplier(acme, slug=f"outside{n}" if n else "desk", name=f"Outside {n}")
    elsewhere = UpstreamSettings(kinds.of("mcp"), "shop", {"url": f"http://127.0.0.1:9/{n}/mcp"})
    upstreams.save_upstream(acme, outside, elsewhere, Found((ImportedCapability("order", effect="irreversible"),)))
    connections.connect(acme, desk, colleague)
    connections.connect(acme, colleague, desk)
    bindings.bind(acme, desk, theirs.address, capabilities=["chat"])
    bindings.bind(acme, colleague, "other0/desk", capabilities=["chat"])
    bindings.bind(other, theirs, desk.address, capabilities=["chat", "order"])
    customers.set_customer(acme, desk, other.organization, reference=f"C-{n}")
    customers.invite_customer(acme, desk, email=f"buyer{n}@guests.example")
    for keeper, about in ((desk, other), (theirs, acme), (Agent.objects.get(address="other0/desk"), acme)):
        preferences.store(keeper.pk, about.organization.pk, f"key{n}", n)
    preferences.store(desk.pk, Agent.objects.get(address="other0/desk").organization_id, f"more{n}", n)
    Memory.objects.create(agent=desk, key=f"key{n}", text="Tuesdays")
    automations.save(acme, desk, "schedule", name=f"s{n}", cron="0 6 * * *", message="Go.")
    automations.save(acme, colleague, "hook", name=f"h{n}", after=["order"], target="desk", capability=f"s{n}_look")
    for name in ("s0", f"s{n}"):
        firing.run_now(acme, automations.named(desk, "schedule", name), None)
    for each in (desk, colleague):
        knowledge.save(acme, each, f"notes{n}", knowledge.from_text("notes", "Tuesdays"))
        setup.save_skill(acme, each, name=f"skill{n}", description="When asked.", instructions="Do it.")
    notices.raise_notice(colleague, "upgrade", n, "Look", "/")
    rule_actions.save_answer(acme, desk, asked_by=theirs.address, topic="t", answers={"a": {"selected": ["b"]}})
    rule_actions.save_approval(
        acme, desk, capability="order", caller=theirs.address, when={"n": {"max": 1}}, limit={"per": "day", "calls": 3}
    )
    start(Principal.of_agent(theirs), desk, capability="order")
    approval_tiers.save_tier(acme, str(10_000 + n % 40), "EUR", approvers=[str(acme.user)])
    budgets.save_budget(acme, f"b{n}", amount="100", currency="EUR", per="month", per_call="1", agents=[desk.slug])
    for price in ("1", "2"):  # The second is past the budget.
        prices.set_price(other, theirs, "chat", {"fixed": price, "currency": "EUR"})
        binding = Binding.objects.get(agent=desk, target=theirs)
        offer = grants.visible_offer(theirs.address, acme.organization)
        accepting_terms.accept_changes(acme, binding, offer.digests(binding.toggles))
        order = start(Principal.of_agent(Agent.objects.get(pk=desk.pk)), theirs, reference=f"PO-{n}-{price}")
        if price == "1":
            Call.objects.filter(pk=order.pk).update(send_state="sent")
            change(order, transitions.complete, [])
            orders.post_update(other, order.pk, UpdateRequest(text="Sent.", charged="9"), None)
    prices.set_price(acme, desk, "order", {"fixed": str(n + 1), "currency": "EUR"})
    narrow_capabilities.define(acme, desk, f"narrow{n}", broad="order")
    operated = Principal(acme.organization, colleague, acme.user)
    change(start(operated, desk), questions.ask, _QUESTION)
    serving = Principal(acme.organization, desk, call_id=root.pk, scope=root.conversation_id)
    asked = change(start(serving, colleague), questions.ask, _QUESTION)
    answering.answer(acme, asked.pk, AnswerRequest(decline=True))
    change(start(acme, desk, conversation_id=str(thread)), transitions.complete, [{"text": "Done"}])
    while call_search.index_some(of=acme.organization):
        pass


def add_the_rest(acme: Principal, desk: Agent) -> Call:
    """One each of what `grow` leaves out. Returns a call by the main agent, whose question that agent holds."""
    listings.update_agent(acme, desk, hold_seconds=3600, open_discovery="all")
    automations.save(acme, desk, "trigger", name="t0", message="Go.")
    automations.save(acme, desk, "hook", name="h0", before=["order"], capability="s0_look")
    served = Call.objects.filter(target=desk, status="completed")
    served.update(experiment_id=Experiment.objects.get().pk, variant="trial")
    Experiment.objects.update(counted_from=timezone.now() - timedelta(days=1))
    setup.save_subagent(acme, desk, name="subagent0", description="When asked.", instructions="Do it.")
    source = UpstreamSettings(kinds.of("api"), "api0", {"url": "http://127.0.0.1:9/openapi.json"})
    upstreams.save_upstream(acme, desk, source, Found((ImportedCapability("look", effect="read"),)))
    call = start(Principal.of_agent(desk), Agent.objects.get(address="acme/agent0"))
    change(call, questions.ask, _QUESTION)
    return call
