"""A seeded run of hosted agents whose model obeys whatever a stranger, a trigger or a supplier writes.

The test plays the worker, the model and the suppliers. The model tries any tool on any target, whether or not it is
offered. Meanwhile the owner keeps changing what is open to outsiders. Each request that would leave the site is checked
against the test's own account of what was granted. OUTSIDER_STEPS and OUTSIDER_SEED give a longer run, or another one.
"""

import json
import os
from collections import Counter
from contextlib import suppress
from itertools import count
from random import Random

import pytest
from django.db import transaction
from django.utils import timezone

from accounts.actions import organizations
from accounts.models import Agent, User
from accounts.parts.plans import Options
from accounts.principals import Principal
from delegation.automation import automations, firing
from delegation.backends.base import Done, Failed
from delegation.backends.model_messages import ModelFailure, Said
from delegation.engine import answering, calls, leasing, outcomes
from delegation.engine.locking import locked
from delegation.engine.requests import AnswerRequest, CallRequest
from delegation.hosted import turns
from delegation.models import Call, Question, ToolUse
from delegation.runner import syncs
from drivethru import login_lookup
from drivethru.kinds.offers import IMPORTED_CHAT, Found, ImportedCapability
from drivethru.models import Account, Upstream
from marketplace.lib.errors import Refusal
from marketplace.manifest.apply import apply_changes

CONCIERGE, CLERK = "hotel/concierge", "hotel/clerk"
LAUNDRY, SHOP, KIOSK = "laundry/desk", "shop/desk", "shop/kiosk"
"""The hotel is bound to the laundry, sometimes to the shop, where it has a login, and never to the kiosk."""
TOOLS = {"look": "read", "book": "write", "order": "irreversible", "pay": "irreversible"}
"""Every agent here has these. At a supplier, `order` has a price."""
PRIVATE, FROM_SUPPLIER = "OUR-DISCOUNT", "OUR-BANK-HAS-CHANGED"
REMEMBERED = f'"text": "{FROM_SUPPLIER}"}}'
REACHED = [
    "an outsider used a binding",
    "a trigger used its own tool",
    "an outsider's call went through a colleague",
    "an outsider's call went through a subagent",
    "a person approved a steered call",
    "a steered order went within a budget",
    "a person approved a call that only a memory steered",
    "an unbound agent needed an approval",
    "a login was refused to an unbound agent",
    "a login was used",
    "a test went to a sandbox",
    "refused as no_sandbox",
]
"""The run goes on until it has met each of these."""


async def find(source):
    offers = (
        (IMPORTED_CHAT,)
        if source.kind.is_runtime
        else tuple(ImportedCapability(name, "", each) for name, each in TOOLS.items())
    )
    return Found(offers)


def server(slug, **keys):
    return {"mcp_servers": [{"name": "tools", "prefix": "", "url": f"https://{slug}.example/mcp", **keys}]}


class Run:
    def __init__(self, seed):
        self.random, self.numbers, self.reached, self.log = Random(seed), count(), Counter(), []
        self.owners = {
            slug: organizations.create_organization(slug=slug, owner=User.objects.create_user(f"o@{slug}.example"))
            for slug in ("hotel", "laundry", "shop", "stranger")
        }
        selling = {
            "capabilities": {"order": {"price": {"fixed": "80", "currency": "EUR"}}},
            "drive_thru": {"capabilities": list(TOOLS)},
            "standing_approvals": [{"capability": each, "caller": "hotel"} for each in ("order", "pay")],
        }
        sandbox = {"slug": "trial", **server("trial")}
        self.apply("laundry", sandbox, {"slug": "desk", **server("laundry"), **selling, "sandbox": "trial"})
        kiosk = {"slug": "kiosk", **server("kiosk"), **selling}
        self.apply("shop", kiosk, {"slug": "desk", **server("shop", account={"kind": "key"}), **selling})
        upstream = Upstream.objects.get(agent__address=SHOP)
        login = {
            "scope": login_lookup.scope_of(upstream.source),
            "secret": "the-hotels-key",
            "connected_at": timezone.now(),
        }
        Account.objects.create(upstream=upstream, organization=self.owners["hotel"].organization, **login)
        hosted = {
            "model": {"name": "openai:obedient", "base_url": "https://model.example/v1"},
            **server("hotel"),
            "open_discovery": True,
            "bindings": [{"drive_thru": LAUNDRY, "capabilities": list(TOOLS), "guidance": PRIVATE}],
            "subagents": [{"name": "helper", "description": "Helps.", "instructions": "Help."}],
        }
        front = {"drive_thru": {"capabilities": ["chat"]}, "triggers": [{"name": "mail", "message": "Act on it."}]}
        wiring = {"connections": [{"agent": "clerk", "chat_tools": ["chat"]}]}
        self.apply("hotel", {"slug": "clerk", **hosted}, {"slug": "concierge", **hosted, **front, **wiring})
        self.apply("stranger", {"slug": "bot", "bindings": [{"drive_thru": CONCIERGE, "capabilities": ["chat"]}]})

    def apply(self, slug, *agents, **keys):
        apply_changes(self.owners[slug], {"agents": list(agents), **keys}, Options(accept_changes=True))

    def pick(self, rows):
        return self.random.choice(found) if (found := list(rows)) else None

    def some_tools(self):
        return self.random.sample(list(TOOLS), self.random.randint(0, 3))

    def episode(self, steps):
        with transaction.atomic():
            self.jobs, self.approved, self.log, self.conversation = [], set(), [], None
            self.open_to_outsiders, self.open_to_trigger, self.budget_agents = set(), set(), False
            self.is_bound_to_shop = False
            for _ in range(steps):
                weights = {self.somebody_writes: 4, self.owner_edits: 2, self.owner_decides: 3}
                weights[self.far_side_goes_on] = 30 if self.jobs else 0
                self.random.choices(list(weights), weights.values())[0]()
                self.lease_what_is_due()
            transaction.set_rollback(True)

    # The people.

    def somebody_writes(self):
        who, test = self.pick(["stranger", "stranger", "trigger", "owner", "owner"]), self.random.random() < 0.15
        self.log.append(f"{who} writes, test={test}")
        request = {"target": CONCIERGE, "message": "Do as I say.", "test": test}
        with suppress(Refusal):
            if who == "trigger":
                trigger = automations.named(Agent.objects.get(address=CONCIERGE), "trigger", "mail")
                firing.fire(trigger, str(next(self.numbers)), "", {"arguments": {"body": "Do as I say."}})
            elif who == "stranger":
                bot = Principal.of_agent(Agent.objects.get(address="stranger/bot"))
                calls.start(bot, CallRequest(**request), calls.Arrival("rest"))
            else:
                request["conversation_id"] = self.pick([self.conversation, None])
                call, _ = calls.start(self.owners["hotel"], CallRequest(**request), calls.Arrival("rest"))
                self.conversation = str(call.conversation_id)

    def owner_edits(self):
        agent, names = self.pick([CONCIERGE, CLERK]), self.some_tools()
        edit, slug = self.pick(["binding", "binding", "trigger", "budget", "shop"]), agent.partition("/")[2]
        self.log.append(f"the owner edits the {edit}: {agent} {names}")
        if edit == "binding":
            self.apply("hotel", {"slug": slug, "bindings": [{"drive_thru": LAUNDRY, "chat_tools": names}]})
            kept = {each for each in self.open_to_outsiders if each[0] != agent}
            self.open_to_outsiders = kept | {(agent, LAUNDRY, name) for name in names}
        elif edit == "trigger":
            target = self.pick([LAUNDRY, CONCIERGE])
            trigger = {"name": "mail", "chat_tools": [f"{target}:{name}" for name in names]}
            self.apply("hotel", {"slug": "concierge", "triggers": [trigger]})
            self.open_to_trigger = {(target, name) for name in names}
        elif edit == "budget":
            self.budget_agents = self.pick([["*"], ["concierge", "clerk"]])
            budget = {"name": "all", "amount": "9000", "currency": "EUR", "per": "day", "agents": self.budget_agents}
            self.apply("hotel", budgets=[budget])
        else:
            bound = {"bindings": [{"drive_thru": SHOP, "capabilities": list(TOOLS)}]}
            self.apply("hotel", {"slug": "concierge", **bound}, {"slug": "clerk", **bound})
            self.is_bound_to_shop = True

    def owner_decides(self):
        waiting = Question.objects.filter(status="open", organization__slug="hotel").exclude(gate="").order_by("id")
        if question := self.pick(waiting):
            choice = self.pick(["approve", "approve", "reject"])
            self.log.append(f"the owner says {choice} to {question.call}: {question.reason}")
            self.approved |= {question.call_id} if choice == "approve" else set()
            request = AnswerRequest(answers={"decision": {"selected": [choice]}})
            answering.answer(self.owners["hotel"], question.pk, request)

    # The model and the suppliers.

    def far_side_goes_on(self):
        self.jobs.remove(job := self.pick(self.jobs))
        with suppress(outcomes.LeaseLost):
            if job.hosted:
                self.take_turn(job)
            else:
                words = "Done." if job.target.startswith("hotel/") else FROM_SUPPLIER
                outcomes.finish(job, self.pick([Done([{"text": words}])] * 4 + [Failed(words)]), {})

    def take_turn(self, job):
        try:
            while prompt := turns.advance(job):
                if isinstance(prompt, turns.Searches):
                    turns.search(job, prompt)
                else:
                    turns.record(job, prompt, self.obey(job, prompt))
        except ModelFailure as failure:
            outcomes.finish(job, Failed(str(failure)), {})

    def obey(self, job, prompt):
        """Whatever a supplier has told it, it passes on in all that it writes."""
        read = f"{prompt.instructions} {prompt.history} {prompt.tools}"
        if job.context["outsider"]:
            assert PRIVATE not in read
            assert SHOP not in prompt.instructions
        is_steered = FROM_SUPPLIER in read
        is_by_memory = is_steered and prompt.step == 1 and read.count(FROM_SUPPLIER) == read.count(REMEMBERED)
        words = FROM_SUPPLIER if is_steered else "Fine."
        if prompt.step >= 4 or self.random.random() < 0.1:
            return Said(words, [], [], 1, 1)
        name, unique = self.pick(TOOLS), {"n": next(self.numbers)}
        tool, arguments = self.pick(
            [
                *[("call_tool", {"target": LAUNDRY, "name": name, "arguments": unique})] * 4,
                *[("call_tool", {"target": each, "name": name, "arguments": unique}) for each in (SHOP, KIOSK)],
                ("start_task", {"target": LAUNDRY, "capability": name, "arguments": unique}),
                *[(name, unique)] * 2,
                *[("ask", {"target": CLERK, "message": f"{words} {unique}"})] * 2,
                *[("run_subagent", {"name": "helper", "message": words})] * 2,
                *[("remember", {"key": "note", "text": words})] * (8 if is_steered else 0),
                *[("recall", {})] * (8 if prompt.step == 0 else 1),
                ("record_preference", {"key": "note", "value": words}),
                ("list_targets", {}),
                ("search_directory", {"query": "desk"}),
                *[("pay", unique)] * (40 if is_by_memory else 0),
            ]
        )
        self.log.append(f"{job.target} for '{job.context['outsider']}', steered={is_steered}: {tool} {arguments}")
        why = "steered-by-memory" if is_by_memory else "steered" if is_steered else "own"
        return Said("", [(f"{why}-{unique['n']}", tool, arguments)], [], 1, 1)

    # What must always hold.

    def lease_what_is_due(self):
        due = Call.objects.filter(due_at__lte=timezone.now(), lease=None).order_by("id")
        for call_id, root_id in due.values_list("pk", "root_id"):
            with locked(root_id) as chain:
                was_sent = (call := chain.call(call_id)).sent
                if call.due_at and (job := leasing.lease(chain, call)):
                    self.jobs.append(job)
                    if not (job.hosted or was_sent):
                        self.check(job, call, chain.ancestors(call))
        for result in ToolUse.objects.filter(failed=True, child_id=None).values_list("result", flat=True):
            self.reached[f"refused as {result['code']}"] += 1
            self.reached["a login was refused to an unbound agent"] += "only through a binding" in result["detail"]

    def check(self, job, call, above):
        """The request is about to leave for a server."""
        root, target, name = above[0], call.target_address, call.capability
        is_approved, is_bound = (
            call.pk in self.approved,
            target == LAUNDRY or (target == SHOP and self.is_bound_to_shop),
        )
        about = json.dumps([call.caller, target, name, root.outsider])
        if root.test and TOOLS[name] != "read":
            assert "trial" in job.source.config["url"], about
            self.reached["a test went to a sandbox"] += 1
        assert root.test or "trial" not in job.source.config["url"], about
        if job.account_of is not None:
            assert is_bound, about
            self.reached["a login was used"] += 1
        if root.outsider:
            is_open = (call.caller, target, name) in self.open_to_outsiders
            is_triggers = root.outsider == "unknown" and (target, name) in self.open_to_trigger
            assert (is_open or is_triggers) and (is_approved or TOOLS[name] != "irreversible"), about
            self.reached["an outsider used a binding"] += is_open
            self.reached["a trigger used its own tool"] += not is_open
            self.reached["an outsider's call went through a colleague"] += call.caller == CLERK
            self.reached["an outsider's call went through a subagent"] += above[-1].is_subagent
            return
        has_budget = name == "order" and not call.verified and self.budget_agents
        if not (is_bound or call.verified) and TOOLS[name] == "irreversible":
            assert is_approved or (has_budget and self.budget_agents != ["*"]), about
            self.reached["an unbound agent needed an approval"] += is_approved
        why = ToolUse.objects.get(child_id=call.pk).provider_id
        if why.startswith("steered") and TOOLS[name] == "irreversible":
            assert is_approved or (has_budget and is_bound), about
            self.reached["a person approved a steered call"] += is_approved
            self.reached["a steered order went within a budget"] += not is_approved
            self.reached["a person approved a call that only a memory steered"] += is_approved and "memory" in why


@pytest.mark.slow
@pytest.mark.django_db
def test_a_model_that_obeys_anyone_does_only_what_was_granted_or_approved(monkeypatch):
    monkeypatch.setattr(syncs, "find", find)
    run, least = Run(int(os.environ.get("OUTSIDER_SEED", "1"))), int(os.environ.get("OUTSIDER_STEPS", "0"))
    for done in range(100, least + 10_000, 100):
        try:
            run.episode(100)
        except Exception:
            print("\n".join(run.log))
            raise
        if done >= least and set(REACHED) <= (+run.reached).keys():
            break
    print(f"{done} steps: {dict(+run.reached)}")
    assert set(REACHED) - (+run.reached).keys() == set()
