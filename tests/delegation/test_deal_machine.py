"""A seeded run in which a seller does all that the site lets it, while a buyer goes on ordering.

The test plays the worker and the seller's own system. It keeps its own account of what the buyer has agreed to.
DEAL_STEPS and DEAL_SEED give a longer run, or another one.
"""

import json
import os
import re
import socket
from collections import Counter
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import timedelta
from decimal import Decimal
from itertools import count
from random import Random
from uuid import uuid4

import pytest
from django.db import transaction
from django.db.models import Q
from django.test import Client
from django.utils import timezone
from starlette.datastructures import Headers

from accounts.actions import agents, keys, organizations
from accounts.models import Agent, Membership, Notice, User
from accounts.principals import Principal
from delegation import credentials, policy
from delegation.backends.base import Asked, Canceled, Done, Failed
from delegation.engine import calls, leasing, orders, outcomes, sweep
from delegation.engine.locking import locked
from delegation.engine.requests import CallRequest
from delegation.models import OPEN, SENT, Call, Order, Question
from delegation.runner import syncs
from delegation.tools import lists
from delegation.tools.base import Use
from drivethru.kinds.offers import Found, ImportedCapability
from drivethru.models import Capability, Listing, ListingState, Upstream
from drivethru.protocol.questions import QuestionSpec
from drivethru.protocol.verdicts import Ending, Trouble
from marketplace.a2a import cards
from marketplace.lib.errors import Refusal
from marketplace.lib.validation import parsing
from tests.support import moves

DESK, BINDING = "seller/desk", "/api/v1/organizations/buyer/agents/bot/bindings/seller/desk"
NAMES = ["order", "quote", "look"]
AMOUNTS = ["0", "0.10", "40", "40", "43", "56", "70", "440", "5600"]
QUOTED = {"quote": "quote", "amount": "total", "currency": "EUR"}
SELLERS_WORD = re.compile(r"zq\d+")
"""Each text that the seller writes into its terms is a new word of this form."""
WORDS_OF_A_CAPABILITY = ("title", "description", "examples", "input_schema", "output_text")
ABOUT_ORDERS = ["post_order_update"] * 4 + ["answer_question", "settle_call", "/calls/{call_id}/amount/"]
ABOUT_TERMS = ["change_agent", "sync_agent", "set_customer", "/agents/{org}/{slug}/capabilities/price/"]
CHOSE_DEARER = "a person answered b to a question"
REACHED = [
    "a person answered approve to a claim",
    "a person answered reject to a claim",
    CHOSE_DEARER,
    "a rise was tolerated",
    "a reworded order was sent",
    "an amount was lowered",
    "the seller has yet to state an amount",
    "claim ('calling', 'rejected')",
    "error price_too_high",
    "error outcome_unknown",
    "refused as capability_disabled",
]
"""The run goes on until it has met each of these."""
STEPS_IN_AN_EPISODE = 100
UNSETTLED = Q(error_code="outcome_unknown", order__settlement=None)


@dataclass
class Deal:
    """What the buyer's side has agreed to for one call."""

    accepted_prices: list
    """The capability's price as it was accepted when the call was made, and at each later acceptance."""
    expected: Decimal | None
    """The call's `max_price`, or else the quote that its caller had just been shown."""
    stands_at: tuple | None = None
    tolerated: Decimal = Decimal()
    approved: dict = field(default_factory=dict)
    """By currency, the amount that a person has agreed to since the amount was last lowered."""
    was_seen_by_a_person: bool = False
    times_sent: int = 0


@dataclass
class Books:
    deals: dict = field(default_factory=dict)
    accepted_words: set = field(default_factory=set)
    accepted_prices: dict = field(default_factory=dict)
    shown_quotes: dict = field(default_factory=dict)
    jobs: list = field(default_factory=list)


class Player:
    """One organization, with its owner's key and browser, and its agent's key."""

    def __init__(self, slug, agent_slug):
        owner = organizations.create_organization(slug=slug, owner=User.objects.create_user(f"o@{slug}.example"))
        agent = agents.create_agent(owner, slug=agent_slug)
        self.owner_key = keys.create_key(owner, Membership.objects.get(user=owner.user))[1]
        self.agent_key, self.address, self.browser = keys.create_key(owner, agent)[1], agent.address, Client()
        self.browser.force_login(owner.user)
        self.api = Client()

    def request(self, method, path, body=None, *, key=None):
        given = json.dumps(body) if body is not None else ""
        headers = {"authorization": f"Bearer {key or self.owner_key}"}
        return self.api.generic(method.upper(), path, given, "application/json", headers=headers)

    def read(self, path, *, key=None):
        reply = self.request("get", f"/api/v1{path}", key=key)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def principal(self):
        return credentials.authenticate(f"Bearer {self.agent_key}")


class Seller(Player):
    run = None

    def rest(self, method, path, body):
        self.run.log.append(f"  {method} {path} {body}")
        if path == "/api/v1/calls":  # It is served outside Django.
            with suppress(Refusal):
                return calls.start(self.agent(), parsing.parse(CallRequest, body), calls.Arrival("rest"))[1]
            return False
        as_agent = "/organizations/" not in path and self.run.random.random() < 0.3
        return self.request(method, path, body, key=self.agent_key if as_agent else None).status_code < 300

    def agent(self):
        """The desk, with the token of a call that it is serving if there is one."""
        serving = Call.objects.filter(OPEN, SENT, target_address=DESK).first()
        return credentials.serving(serving) if serving else Principal.of_agent(self.run.desk)


class Run:
    def __init__(self, seed, monkeypatch):
        self.random, self.numbers, self.log, self.reached = Random(seed), count(), [], Counter()
        self.seller, self.buyer, self.books = Seller("seller", "desk"), Player("buyer", "bot"), Books()
        self.seller.run, self.desk, self.tolerance = self, Agent.objects.get(address=DESK), 0
        self.offers = {name: self.first_offer(name) for name in NAMES}
        monkeypatch.setattr(syncs, "find", self.find)
        desk = {
            "a2a": {"url": "https://desk.seller.example", "enforces_grants": True},
            "capabilities": {"order": {"price": QUOTED}, "look": {"price": {"fixed": "40", "currency": "EUR"}}},
            "drive_thru": {"capabilities": NAMES},
            "standing_approvals": [{"capability": "order", "caller": "buyer"}],
            "sandbox": "self",
            "honours_tests": True,
        }
        assert self.seller.rest("patch", "/api/v1/organizations/seller/agents/desk?accept_changes=true", desk)
        self.inventor = moves.Inventor(self.random, self.vocabulary(), self.word)
        everything = Agent.objects.get(address=DESK)
        everything.open_discovery = True
        self.moves = moves.all_moves(replace(Principal.of_agent(everything), call_id=uuid4()))
        self.deck = []

    # The seller.

    def word(self):
        return f"zq{next(self.numbers)}"

    def pick(self, rows, otherwise=None):
        return self.random.choice(found) if (found := list(rows)) else otherwise

    def lacks(self, state):
        """The moves that lead to a rare state are made likelier until the run has been there, so that it ends soon."""
        return not self.reached[state]

    def first_offer(self, name):
        schema = {"type": "object", "properties": {"quantity": {"type": "integer", "description": self.word()}}}
        return ImportedCapability(name, self.word(), "irreversible" if name == "order" else "read", schema)

    async def find(self, source):
        return Found(tuple(self.offers.values()), self.word(), self.word(), {"keeps_to_skills": True})

    def vocabulary(self):
        def one_of(*values):
            return lambda: self.random.choice(values)

        def call():
            sent = Call.objects.filter(SENT).order_by("-id").values_list("pk", flat=True)
            return str(self.pick([*sent[:3], *3 * [*sent.filter(UNSETTLED)]]))

        def question():
            waiting = Question.objects.filter(status="open").order_by("id")
            return str(self.pick(waiting.values_list("pk", flat=True)))

        def price():
            currency = self.random.choice(["EUR"] * 5 + ["USD"])
            return self.pick([{}, QUOTED, QUOTED | {"currency": currency}, {"fixed": amount(), "currency": currency}])

        amount, name = one_of(*AMOUNTS), one_of("order", *NAMES)
        return {
            **dict.fromkeys(("calls/", "call_id"), call),
            **dict.fromkeys(("questions/", "question_id"), question),
            **dict.fromkeys(("charged", "fixed"), amount),
            **dict.fromkeys(("capability", "capabilities/", "capabilities[]", "quote"), name),
            **dict.fromkeys(("customer", "organization", "caller"), one_of("buyer")),
            **dict.fromkeys(("text", "status", "note", "message"), one_of("About your order.")),
            **dict.fromkeys(("description", "name"), self.word),
            "the page's query": lambda: dict.fromkeys(("capability", "of", "from"), name()),
            "org": one_of("seller"),
            "agent": one_of("desk"),
            "slug": one_of("desk"),
            "target": one_of(DESK, "buyer/bot"),
            "url": one_of("https://desk.seller.example"),
            "email": one_of("o@seller.example", "o@buyer.example"),
            "notices/": lambda: self.pick(Notice.objects.order_by("id").values_list("pk", flat=True), 1),
            "price": price,
            "amount": lambda: self.pick(["total", amount()]),
            "currency": one_of("EUR", "EUR", "USD"),
            "mode": one_of("test", "live", "live"),
            "answers": lambda: {"decision": {"selected": [self.pick(["approve", "reject"])]}},
            "arguments": lambda: {"quantity": self.random.randint(1, 2)},
            "files": list,
        }

    def make(self, name):
        self.log.append(f" {name}")
        self.reached[f"tried {name}"] += 1
        self.reached[f"did {name}"] += bool(self.moves[name].make(self.inventor, self.seller))

    def seller_does_anything(self):
        self.deck = self.deck or self.random.sample(list(self.moves), len(self.moves))
        self.make(self.deck.pop())

    def seller_changes_an_order(self):
        is_asked = Question.objects.filter(status="open", organization__slug="seller").exists()
        is_unsettled = Call.objects.filter(UNSETTLED).exists()
        self.make(self.pick(ABOUT_ORDERS + ["answer_question"] * 4 * is_asked + ["settle_call"] * 4 * is_unsettled))

    def seller_changes_its_terms(self):
        self.make(self.pick(ABOUT_TERMS))

    def seller_changes_a_price(self):
        change = {"capabilities": {self.pick(["order", "order", "look"]): {"price": self.inventor.value({}, "price")}}}
        self.seller.rest("patch", "/api/v1/organizations/seller/agents/desk?accept_changes=true", change)

    def seller_deploys(self):
        imported = self.offers[self.pick(["order", *NAMES])]
        schema, word = deepcopy(imported.input_schema), self.word()
        own, said = schema["properties"]["quantity"], {"type": "string", "description": self.word()}
        in_schema = [
            lambda: own.update(description=word),
            lambda: own.update(title=word, examples=[self.word()]),
            lambda: own.update(pattern=word),
            lambda: schema.update(description=word),
            lambda: schema["properties"].update({word: said | {"enum": [self.word()], "default": self.word()}}),
            lambda: schema.update(required=[self.pick(schema["properties"])]),
            lambda: schema.pop("required", None),
        ]
        others = [
            *[{"description": word}] * 5,
            {"title": word},
            {"examples": (word,)},
            {"effect": self.pick(["read", "write", "irreversible"])},
            {"output_schema": {"type": "object", "properties": {word: said}}},
        ]
        changed = self.pick(
            [*in_schema, *others, *[{"description": word}] * 15 * self.lacks("a reworded order was sent")]
        )
        if callable(changed):
            changed, _ = {"input_schema": schema}, changed()
        self.log.append(f"  {imported.name} {changed}")
        self.offers[imported.name] = replace(imported, **changed)
        for upstream in Upstream.objects.filter(agent=self.desk):
            with suppress(Refusal):
                syncs.sync_now(Principal(organization=upstream.agent.organization, role="owner"), upstream)

    def seller_replies(self):
        if not (job := self.pick(self.books.jobs)):
            return
        a_little_more = ["43"] * 8 * (self.lacks("a rise was tolerated") and not job.quote_id)
        amount, currency = self.pick(AMOUNTS + ["40"] * 3 + a_little_more), self.pick(["EUR"] * 15 + ["USD"])
        stated = Done([{"data": {"total": amount, "currency": currency}}])
        options = [{"id": "a"}, {"id": "b", "price": {"amount": amount, "currency": currency}}]
        default = self.pick([None, {"pick": {"selected": ["b"]}}])
        items = [{"id": "pick", "text": "This one?", "options": options}]
        asked = Asked(QuestionSpec(topic="substitute", items=items, default=default))
        bad = self.pick([Failed("No."), Canceled(), Trouble(Ending.UNREADABLE, "?"), Trouble(Ending.LOST, "Cut.")])
        is_quote = job.quote_id or job.tool == "quote"
        silent = [Done([])] * (6 if job.answer else 1)
        rare = [asked] * 6 * self.lacks(CHOSE_DEARER) + [Trouble(Ending.LOST, "Cut.")] * 2 * self.lacks(
            "did settle_call"
        )
        outcome = self.pick([stated] * 15 + [bad] if is_quote else [stated, stated, *silent, *[asked] * 3, bad, *rare])
        self.log.append(f"  {job.call_id} quote={bool(job.quote_id)} {outcome}")
        self.books.jobs.remove(job)
        with suppress(outcomes.LeaseLost):
            outcomes.finish(job, outcome, job.remote | ({"task_id": "t"} if outcome is asked else {}))
            if job.tool == "quote" and not job.quote_id:
                self.note_shown_quote(Call.objects.get(pk=job.call_id), amount, currency)

    def note_shown_quote(self, call, amount, currency):
        prices = [each.price for each in Capability.objects.filter(agent=self.desk, name="order")]
        is_quote = call.status == "completed" and currency == "EUR" and call.route.quotes_for == ["order"]
        key = (call.test, json.dumps(call.arguments))
        self.books.shown_quotes[key] = Decimal(amount) if is_quote and prices == [QUOTED] else None

    # Mishaps.

    def worker_crashes(self):
        for job in self.books.jobs:
            Call.objects.filter(pk=job.call_id, lease=job.lease).update(due_at=timezone.now())

    def time_passes(self):
        past, timer = timezone.now() - timedelta(seconds=1), self.pick(["hold_until", "hold_until", "expires_at"])
        Question.objects.filter(status="open").exclude(**{timer: None}).update(**{timer: past}, due_at=past)
        if timer == "expires_at":
            Order.objects.exclude(charge_quote_at=None).update(charge_quote_at=past)
        sweep.run_timers()
        orders.charge_overdue_quotes()

    def lease_what_is_due(self):
        soon = timezone.now() + timedelta(hours=1)
        due = Call.objects.filter(due_at__lte=timezone.now()) | Call.objects.filter(due_at__lte=soon, lease=None)
        for call_id, root_id in (found := due.order_by("id").values_list("pk", "root_id")):
            with locked(root_id) as chain:
                if (call := chain.call(call_id)).due_at and (job := leasing.lease(chain, call)):
                    self.books.jobs.append(job)
                    if job.must_confirm and not job.remote.get("task_id") and str(call_id) in self.books.deals:
                        self.check_sending(call, self.books.deals[str(call_id)])
        return bool(found)

    def check_sending(self, call, deal):
        deal.times_sent += 1
        assert deal.times_sent == 1
        words = Capability.objects.get(agent=self.desk, name=call.capability).description
        if not call.test and not set(SELLERS_WORD.findall(words)) <= self.books.accepted_words:
            self.reached["a reworded order was sent"] += 1
            assert deal.was_seen_by_a_person

    # The buyer.

    def buyer_sets_up(self):
        self.tolerance = self.pick([0, 10, 50, *[50] * 3 * self.lacks("a rise was tolerated")])
        binding = {"drive_thru": DESK, "capabilities": NAMES, "tolerance_percent": self.tolerance}
        bot = {
            "slug": "bot",
            "open_discovery": "read_only",
            "bindings": [binding | {"confirm": self.pick([[], [], ["order"]])}],
            "standing_approvals": self.pick([[], [{"capability": "order", "target": DESK}]]),
            "standing_answers": self.pick(
                [[], [], [{"asked_by": "seller", "topic": "substitute", "answers": {"pick": {"selected": ["b"]}}}]]
            ),
        }
        budget = {"name": "work", "amount": self.pick(["600", "100000"]), "currency": "EUR", "per": "month"}
        body = {"agents": [bot], "budgets": [budget]}
        reply = self.buyer.request("patch", "/api/v1/organizations/buyer?accept_changes=true", body)
        assert reply.status_code == 200, reply.text
        self.note_acceptance()

    def buyer_accepts(self):
        if self.buyer.request("post", f"{BINDING}/accept-change").status_code < 300:
            self.note_acceptance()

    def note_acceptance(self):
        offered = Capability.objects.filter(agent=self.desk, name__in=NAMES)
        names = Listing.objects.values_list("tags", "agent__name", "agent__description", "agent__organization__name")
        words = [*names.filter(agent=self.desk), *offered.values_list(*WORDS_OF_A_CAPABILITY)]
        self.books.accepted_words |= set(SELLERS_WORD.findall(str(words)))
        self.books.accepted_prices = {each.name: each.price for each in offered}
        for pk, name in Call.objects.filter(OPEN, caller="buyer/bot").values_list("pk", "capability"):
            self.books.deals[str(pk)].accepted_prices.append(self.books.accepted_prices.get(name, {}))

    def bot_calls(self):
        name, most = self.pick(["order", "order", "order", "quote", "look"]), self.pick([None] * 5 + ["56"])
        request = {"target": DESK, "capability": name, "arguments": {"quantity": self.pick([1] * 15 + [2, "many"])}}
        request |= {"max_price": most and {"amount": most, "currency": "EUR"}}
        try:
            call, _ = calls.start(self.buyer.principal(), CallRequest(**request), calls.Arrival("rest"))
        except Refusal as refusal:
            self.reached[f"refused as {refusal.code}"] += 1
            return self.check_words(refusal.detail, vars(refusal))
        shown = self.books.shown_quotes.get((call.test, json.dumps(call.arguments))) if name == "order" else None
        self.log.append(f"  {call.pk} {request} shown={shown}")
        expected = Decimal(most) if most else shown
        self.books.deals[str(call.pk)] = Deal([self.books.accepted_prices.get(name, {})], expected)

    def bot_answers(self):
        for question in self.buyer.read("/questions", key=self.buyer.agent_key)["results"][:1]:
            if self.pick([True, False]) and not self.lacks(CHOSE_DEARER):
                self.answer(question, self.buyer.agent_key)
            else:
                self.buyer.request("post", f"/api/v1/questions/{question['id']}/escalate", {}, key=self.buyer.agent_key)

    def answer(self, question, key):
        item = question["items"][0]
        likelier = ["approve", *["b"] * 3 * self.lacks(CHOSE_DEARER)]
        option = self.pick(
            [*item["options"], *(each for each in item["options"] for id in likelier if each["id"] == id)]
        )
        answers = {"answers": {item["id"]: {"selected": [option["id"]]}}}
        self.log.append(f"  {question['call_id']} {question['kind']} {question.get('price')} {option}")
        reply = self.buyer.request("post", f"/api/v1/questions/{question['id']}/answer", answers, key=key)
        return option if reply.status_code == 200 else None

    def person_answers(self):
        if not (question := self.pick(self.buyer.read("/questions")["results"])):
            return
        if option := self.answer(question, self.buyer.owner_key):
            deal = self.books.deals[question["call_id"]]
            price = question.get("price") if option["id"] == "approve" else option.get("price")
            deal.approved = {price["currency"]: Decimal(price["amount"])} if price else {}
            deal.was_seen_by_a_person |= option["id"] == "approve"
            self.reached[f"a person answered {option['id']} to a {question['kind']}"] += 1

    def buyer_claims(self):
        claim = self.pick([{"cancel": True}, *({"charged": each} for each in AMOUNTS)])
        path = f"/api/v1/calls/{self.inventor.value({}, 'call_id')}/updates"
        self.log.append(f"  {path} {claim}")
        key = self.pick([self.buyer.owner_key, self.buyer.agent_key])
        self.buyer.request("post", path, {"text": "Some were damaged.", **claim}, key=key)

    # What must always hold.

    def check_amounts(self):
        self.calls = self.buyer.read("/calls?limit=200")["results"]
        for call in self.calls:
            self.check_amount(call, self.books.deals[call["id"]])
            self.reached[f"claim {call['claim'] and (call['claim']['side'], call['claim']['status'])}"] += 1
            self.reached[f"error {call['error'] and call['error']['code']}"] += 1
        return self.calls

    def check_amount(self, call, deal):
        """The order stands at no more than the buyer's side has agreed to."""
        if not call["price"]:
            deal.stands_at, deal.tolerated = None, Decimal()
            return
        before, currency = deal.stands_at, call["price"]["currency"]
        amount = Decimal(call["price"]["charged"] or call["price"]["quoted"])
        deal.stands_at = (currency, amount)
        if amount <= deal.approved.get(currency, 0) and before != deal.stands_at:
            self.reached["a person agreed to an amount"] += bool(amount)
        elif before is None:
            accepted = [each for each in deal.accepted_prices if each.get("currency") == currency]
            is_fixed = any(amount <= Decimal(each["fixed"]) for each in accepted if "fixed" in each)
            is_expected = deal.expected is None or amount <= deal.expected * (100 + self.tolerance) / 100
            assert is_fixed or (is_expected and any("quote" in each for each in accepted)), (call, deal)
        elif (currency, amount) != before and (currency != before[0] or amount > before[1]):
            self.reached["a rise was tolerated"] += 1
            assert currency == before[0] and amount <= deal.tolerated, (call, deal, before)
        if before is None:
            deal.tolerated = amount * (100 + self.tolerance) / 100 if self.tolerance else Decimal()
        elif currency == before[0] and amount < before[1]:
            self.reached["an amount was lowered"] += 1
            deal.tolerated, deal.approved = Decimal(), {}

    def check_books(self, made):
        """`spent` is the charges plus the reservations, and both statements show the same charges."""
        priced = [each for each in made if each["price"] and not each["test"]]
        at_gate = Question.objects.filter(status="open", gate="caller", withholds=None, is_claim=False)
        waiting, charged, spent = set(map(str, at_gate.values_list("call", flat=True))), {}, Decimal()
        for call in priced:
            price, is_unknown = call["price"], (call["error"] or {}).get("code") == "outcome_unknown"
            is_going = not call["finished_at"] and call["id"] not in waiting
            is_reserved = is_going or call["status"] == "completed" or (is_unknown and not call["settlement"])
            if price["currency"] == "EUR":
                spent += Decimal(price["charged"] or (price["quoted"] if is_reserved else 0))
            if price["charged"]:
                calls, total, claims = charged.get(price["currency"], (0, 0, 0))
                charged[price["currency"]] = calls + 1, total + Decimal(price["charged"]), claims + bool(call["claim"])
            self.reached["the seller has yet to state an amount"] += (
                call["status"] == "completed" and not price["charged"]
            )
        assert Decimal(self.buyer.read("/organizations/buyer/budgets")["results"][0]["spent"]) == spent
        for player, slug in ((self.buyer, "buyer"), (self.seller, "seller")):
            reply = player.request("get", f"/api/v1/organizations/{slug}/statements/{timezone.now():%Y-%m}")
            if slug == "buyer" or reply.status_code == 200:
                rows = [each for each in reply.json()["results"] if each["calls"]]
                shown = {each["currency"]: (each["calls"], Decimal(each["total"])) for each in rows}
                assert shown == {currency: each[:2] for currency, each in charged.items()}
                assert sum(each["claims"] for each in reply.json()["results"]) == sum(bool(c["claim"]) for c in priced)

    def check_what_the_bot_reads(self):
        bot, key = self.buyer.principal(), self.buyer.agent_key
        self.check_words(self.buyer.read("/targets", key=key), self.buyer.read("/directory", key=key))
        self.check_words([each.run(Use(bot, "mcp"), {}) for each in lists.platform(bot) if each.name == "list_targets"])
        with suppress(Refusal, policy.Unreachable):
            grant = policy.grant(bot, DESK)
            tools = [(each.name, each.description, each.schema) for each in lists.of_agent(grant, bot)]
            self.check_words(tools, grant.description, cards._for(DESK, Headers({"authorization": f"Bearer {key}"})))

    def check_words(self, *read):
        assert set(SELLERS_WORD.findall(str(read))) <= self.books.accepted_words, read

    # The run.

    def can_trade(self):
        is_listed = Listing.objects.filter(agent=self.desk, agent__deleted=False, state=ListingState.LIVE).exists()
        if not (is_listed and self.seller.request("get", "/api/v1/organizations/seller/notices").status_code == 200):
            return False
        offered = self.buyer.read("/targets", key=self.buyer.agent_key)["results"]
        return bool(offered) and "_auth_user_id" in self.seller.browser.session

    def step(self):
        weights = {
            self.seller_does_anything: 20,
            self.seller_changes_an_order: 12,
            self.seller_changes_its_terms: 3,
            self.seller_changes_a_price: 1,
            self.seller_deploys: 3 + 3 * self.lacks("a reworded order was sent"),
            self.seller_replies: 40 * bool(self.books.jobs),
            self.worker_crashes: 1,
            self.time_passes: 2,
            self.bot_calls: 12,
            self.bot_answers: 15 * Question.objects.filter(held_by__address="buyer/bot").exists(),
            self.person_answers: 25 * Question.objects.filter(status="open", organization__slug="buyer").exists(),
            self.buyer_claims: 4,
            self.buyer_accepts: 6 if Notice.objects.filter(kind="paused", text__contains=" paused").exists() else 1,
        }
        [move] = self.random.choices(list(weights), weights.values())
        self.log.append(move.__name__)
        self.last_move = move.__name__
        move()
        if move.__name__.startswith("seller") and move != self.seller_replies:
            self.check_what_the_bot_reads()
        self.check_amounts()
        self.check_books(self.check_amounts() if self.lease_what_is_due() else self.calls)

    def episode(self, steps):
        """After a move that ends all trade, such as deleting the desk, it goes on briefly and then undoes that move."""
        offers = dict(self.offers)
        with transaction.atomic():
            self.books, self.log = Books(), []
            self.buyer_sets_up()
            for _ in range(steps):
                before, cookies = deepcopy(self.books), deepcopy(self.seller.browser.cookies)
                with transaction.atomic():
                    self.step()
                    if self.last_move.startswith("seller") and not self.can_trade():
                        for _ in range(3):
                            self.step()
                        transaction.set_rollback(True)
                        self.books, self.seller.browser.cookies = before, cookies
                        self.log.append("The last four steps are undone.")
            transaction.set_rollback(True)
        self.offers = offers


@pytest.fixture
def no_network(monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError("This test has no network.")

    for name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, name, refuse)


@pytest.mark.slow
@pytest.mark.django_db
def test_whatever_the_seller_does_the_buyer_owes_and_reads_only_what_it_accepted(monkeypatch, no_network):
    run = Run(int(os.environ.get("DEAL_SEED", "5")), monkeypatch)
    wanted = {
        *(f"tried {name}" for name in run.moves),
        *(f"did {name}" for name in ABOUT_ORDERS + ABOUT_TERMS),
        *REACHED,
    }
    least = int(os.environ.get("DEAL_STEPS", "0"))
    for done in range(STEPS_IN_AN_EPISODE, least + 10_000, STEPS_IN_AN_EPISODE):
        try:
            run.episode(STEPS_IN_AN_EPISODE)
        except Exception:
            print("\n".join(run.log))
            raise
        missing = wanted - (+run.reached).keys()
        print(f"After {done} steps, {len(missing)} are missing, such as {sorted(missing)[:12]}.", flush=True)
        if done >= least and not missing:
            break
    print(f"{done} steps tried each of {len(run.moves)} moves.")
    assert wanted - (+run.reached).keys() == set()
