"""The engine's random runs with prices, budgets, tiers, corrections and settling, and the turn of a day and a month."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import permutations
from unittest.mock import patch

import pytest
from django.db import transaction
from django.utils import timezone
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from accounts.actions import agents, members, organizations
from accounts.models import Membership, Organization, User
from accounts.principals import Principal
from delegation.actions import absence, approval_tiers
from delegation.actions import budgets as budget_actions
from delegation.backends.base import Asked, Canceled, Done, Failed
from delegation.engine import answering, calls, orders
from delegation.engine.requests import AnswerRequest, CallRequest, ForwardRequest, SettleRequest, UpdateRequest
from delegation.models import OPEN, SENT, Budget, Call, Question, Spend, StandingApproval
from delegation.money import budgets, periods
from delegation.reports import statements
from delegation.rules import rule_actions
from delegation.runner import retention
from drivethru.actions import bindings, listings, prices, sandboxes, upstreams
from drivethru.kinds import KINDS
from drivethru.kinds.base import UpstreamSettings
from drivethru.kinds.offers import Found
from drivethru.protocol.questions import QuestionSpec
from drivethru.protocol.verdicts import Ending, Trouble
from marketplace.lib.errors import Refusal
from tests.delegation.test_state_machine import BOTH, OFFERS, PICK, Engine, pick

pytestmark = pytest.mark.django_db
AMOUNTS = st.sampled_from(["40", "0.10", "70", "120", "0"])


def set_up():
    buyer, seller = (
        organizations.create_organization(slug=each, owner=User.objects.create_user(f"o@{each}.example"))
        for each in ("buyer", "seller")
    )
    bot, desk = agents.create_agent(buyer, slug="bot"), agents.create_agent(seller, slug="desk")
    upstreams.save_upstream(
        seller, desk, UpstreamSettings(KINDS["a2a"], config={"enforces_grants": True}), Found(OFFERS)
    )
    listings.publish(seller, desk, live=True, capabilities=BOTH)
    prices.set_price(seller, desk, "order", {"quote": "look", "amount": "total", "currency": "EUR"})
    prices.set_price(seller, desk, "look", {"fixed": "30", "currency": "EUR"})
    sandboxes.set_sandbox(seller, desk, "self")
    sandboxes.set_honours_tests(seller, desk, True)
    rule_actions.save_approval(seller, desk, capability="order", caller="buyer")
    bindings.bind(buyer, bot, desk.address, capabilities=BOTH)
    budget_actions.save_budget(buyer, "work", amount="100", currency="EUR", per="month", per_call="100")
    bot.organization = Organization.objects.get(slug="buyer")
    return buyer, seller, Principal.of_agent(bot)


def spent(buyer, day=None):
    return [each.spent for each in budgets.standings(buyer.organization.pk, day or periods.day_of(timezone.now()))]


class Money(RuleBasedStateMachine):
    """The test plays the worker and the supplier, in the same way as `Engine`."""

    seen, buyer, seller, bot = Counter(), None, None, None
    attempt, claim_what_is_due, finish = Engine.attempt, Engine.claim_what_is_due, Engine.finish

    def __init__(self):
        super().__init__()
        self.transaction = transaction.atomic()
        self.transaction.__enter__()
        self.jobs, self.sent, self.by_a_person, self.held = [], Counter(), {}, {}

    def teardown(self):
        self.seen.update(Call.objects.values_list("error_code", flat=True))
        self.seen.update(f"withheld {each}" for each in Question.objects.values_list("withheld", flat=True))
        self.seen["over"] += len(self.by_a_person)
        transaction.set_rollback(True)
        self.transaction.__exit__(None, None, None)

    @rule(total=AMOUNTS)
    def order_as_a_test(self, total):
        self.order("order", total, is_quoted=True, test=True)

    @invariant()
    def no_test_uses_a_rule_or_a_limit(self):
        live = Question.objects.filter(call__test=False).values_list("answered_by", flat=True)
        assert StandingApproval.objects.get().times_fired == sum(bool(each and "rule" in each) for each in live)
        assert not Spend.objects.filter(call_id__in=Call.objects.filter(test=True).values("pk")).exists()
        self.seen["test sent"] += Call.objects.filter(SENT, test=True).count()

    @rule(capability=st.sampled_from(["order", "order", "look"]), total=AMOUNTS, is_quoted=st.booleans())
    def order(self, capability, total, is_quoted, test=False):
        request = CallRequest(target="seller/desk", capability=capability, test=test)
        self.attempt(calls.start, self.bot, request, calls.Arrival("rest"))
        if is_quoted and self.jobs and self.jobs[-1].quote_id:
            self.reply(0, total)

    @precondition(lambda self: self.jobs)
    @rule(index=PICK, total=AMOUNTS | st.just("-1"))
    def reply(self, index, total):
        self.finish(pick(self.jobs[::-1], index), Done([{"data": {"total": total}}]), {})

    @precondition(lambda self: self.jobs)
    @rule(index=PICK, outcome=st.sampled_from([Trouble(Ending.UNREADABLE, "?"), Failed("No."), Canceled()]))
    def fail(self, index, outcome):
        self.finish(pick(self.jobs[::-1], index), outcome, {})

    @rule(index=PICK, total=st.sampled_from(["120", "70", "0.10"]), choice=st.sampled_from(["reject", "approve", None]))
    def offer_and_take_a_substitute(self, index, total, choice):
        if not self.jobs:
            self.order("order", "0.10", is_quoted=True)
            self.the_money_adds_up_and_no_budget_is_passed_without_a_person()
        if not self.jobs:
            return
        item = {"id": "a", "text": "This?", "options": [{"id": "b", "price": {"amount": total, "currency": "EUR"}}]}
        self.finish(job := pick(self.jobs[::-1], index), Asked(QuestionSpec(items=[item])), {"task_id": "t"})
        for question in Question.objects.filter(call=job.call_id, status="open", gate=""):
            self.attempt(answering.answer, self.bot, question.pk, AnswerRequest(answers={"a": {"selected": ["b"]}}))
        self.the_money_adds_up_and_no_budget_is_passed_without_a_person()
        if choice and Question.objects.filter(status="open").exists():
            self.decide(-1, choice)

    @precondition(lambda self: self.jobs)
    @rule(index=PICK)
    def crash(self, index):
        job = pick(self.jobs, index)
        Call.objects.filter(pk=job.call_id, lease=job.lease).update(due_at=timezone.now())
        self.claim_what_is_due()

    @precondition(lambda self: Question.objects.filter(status="open").exists())
    @rule(index=PICK, choice=st.sampled_from(["approve", "approve", "reject"]))
    def decide(self, index, choice):
        question = pick(Question.objects.filter(status="open").order_by("id"), index)
        if choice == "approve" and question.is_over_budget:
            self.by_a_person[question.call_id] = Decimal(question.price["amount"])
        self.attempt(
            answering.answer, self.buyer, question.pk, AnswerRequest(answers={"decision": {"selected": [choice]}})
        )

    @precondition(lambda self: Call.objects.filter(OPEN).exists())
    @rule(index=PICK)
    def cancel(self, index):
        self.attempt(calls.cancel, self.buyer, pick(Call.objects.filter(OPEN).order_by("id"), index).pk)

    @precondition(lambda self: Call.objects.exclude(OPEN).exists())
    @rule(index=PICK, total=AMOUNTS, placed=st.booleans())
    def settle_or_correct(self, index, total, placed):
        call = pick(Call.objects.exclude(OPEN).order_by("-error_code", "id"), index)
        if call.awaits_settling:
            self.seen["settled"] += bool(
                self.attempt(orders.settle, self.seller, call.pk, SettleRequest(placed=placed))
            )
        else:
            self.seen["corrected"] += bool(
                self.attempt(orders.post_update, self.seller, call.pk, UpdateRequest(text="x", charged=total), None)
            )

    @rule(
        amount=st.sampled_from(["100", "150", "500"]),
        per_call=st.sampled_from(["", "50"]),
        per=st.sampled_from(periods.BUDGET_PERS),
    )
    def edit_the_budget(self, amount, per_call, per):
        budget_actions.save_budget(self.buyer, "work", amount=amount, per_call=per_call, per=per)

    @invariant()
    def the_money_adds_up_and_no_budget_is_passed_without_a_person(self):
        """What each call should hold is worked out from the call itself, and never from the ledger."""
        charged, reserved = {}, {}
        for call in Call.objects.filter(test=False, order__quoted__isnull=False):
            order, at_gate = call.order, call.questions.filter(status="open", gate="caller", withholds=None).exists()
            if order.charged:
                charged[call.pk] = Decimal(order.charged)
            elif (call.is_open and not at_gate) or call.awaits_settling or order.awaits_amount:
                reserved[call.pk] = Decimal(order.quoted)
            was_placed = call.status == "completed" or (order.settlement or {}).get("placed")
            assert (call.pk in charged or order.awaits_amount) == bool(was_placed)
            assert call.effect == "read" or self.sent[call.pk] <= 1
        [total], budget = spent(self.buyer), Budget.objects.get()
        assert total == sum(charged.values()) + sum(reserved.values())
        for pk, amount in reserved.items():
            if amount > self.held.get(pk, 0) and amount > self.by_a_person.get(pk, -1):
                assert total <= Decimal(budget.amount) and amount <= Decimal(budget.per_call or amount)
        self.held = reserved
        month = periods.around(periods.day_of(timezone.now()), "month")
        bought, sold = (
            [(each["calls"], Decimal(each["total"])) for each in statements.statement(side, month)]
            for side in (self.buyer, self.seller)
        )
        assert bought == sold == ([(len(charged), sum(charged.values()))] if charged else [])


PEOPLE = ["ann", "bob", "cy", "dee", "o", "olga"]
PERSON = st.sampled_from(PEOPLE)
ROLES = {"ann": "admin", "olga": "owner"}


class Signing(Money):
    """The same runs under approval tiers. The test keeps its own account of the tiers and of who has signed."""

    def __init__(self):
        super().__init__()
        self.tiers, self.deputies, self.gone = {}, {}, set()
        self.asked_by, self.signed, self.approved, self.agreed = {}, {}, {}, {}
        self.set_tier("50", {"ann", "bob", "cy"}, 2)

    def person(self, name):
        return Principal.person(self.member(name))

    def member(self, name):
        return Membership.objects.get(user__email=f"{name}@buyer.example")

    def tier_for(self, amount):
        return max((each for each in self.tiers if amount > Decimal(each)), key=Decimal, default=None)

    @rule(over=st.sampled_from(["50", "100"]), names=st.sets(PERSON, min_size=1), needs=st.integers(1, 2))
    def set_tier(self, over, names, needs):
        emails = [f"{each}@buyer.example" for each in names]
        if self.attempt(partial(approval_tiers.save_tier, approvers=emails, needs=needs), self.buyer, over, "EUR"):
            self.tiers[over] = set(names), needs

    @rule(name=st.sampled_from(["ann", "o"]), total=st.sampled_from(["70", "120", "40"]), operates=st.booleans())
    def a_person_orders(self, name, total, operates):
        if name in self.gone:
            return
        person, request = self.person(name), CallRequest(target="seller/desk", capability="order")
        caller = replace(self.bot, user=person.user) if operates else person
        if started := self.attempt(calls.start, caller, request, calls.Arrival("rest")):
            self.asked_by[started[0].pk] = name
            self.reply(0, total)

    @rule(absent=PERSON, deputy=PERSON, by=st.sampled_from(["self", "o", "ann"]))
    def go_away(self, absent, deputy, by):
        by = absent if by == "self" else by
        if {absent, deputy, by} & self.gone or self.deputies.get(absent, [None])[0] == deputy:
            return
        with suppress(Refusal):
            away = {"until": date(2099, 1, 1), "deputy": f"{deputy}@buyer.example"}
            absence.set_away(self.person(by), self.member(absent), **away)
            self.deputies[absent] = deputy, by in (absent, "o")

    @rule(name=st.sampled_from(["bob", "cy", "olga"]))
    def remove_member(self, name):
        if name not in self.gone:
            members.remove_member(self.buyer, self.member(name), accepts_weaker_tiers=True)
            self.gone.add(name)

    @precondition(lambda self: Question.objects.filter(status="open", gate="caller").exists())
    @rule(index=PICK, name=PERSON, to=PERSON)
    def forward(self, index, name, to):
        question = pick(Question.objects.filter(status="open", gate="caller").order_by("id"), index)
        if name not in self.gone:
            request = ForwardRequest(to=f"{to}@buyer.example")
            self.seen["forwarded"] += bool(self.attempt(answering.forward, self.person(name), question.pk, request))

    def decide(self, index, choice):
        self.sign(index, PEOPLE, choice)

    @precondition(lambda self: Question.objects.filter(status="open", gate="caller").exists())
    @rule(index=PICK, names=st.permutations(PEOPLE).map(lambda every: every[:4] + every[:1]))
    def sign(self, index, names, choice="approve"):
        waiting = Question.objects.filter(status="open", gate="caller").order_by("id")
        question = pick(waiting, index) if waiting else None
        for name in (each for each in names if question and each not in self.gone):
            request = AnswerRequest(answers={"decision": {"selected": [choice]}})
            answered = self.attempt(answering.answer, self.person(name), question.pk, request)
            if answered and choice == "approve":
                stands_for = {each for each, deputy in self.deputies.items() if deputy == (name, True)}
                self.signed.setdefault(question.pk, {}).setdefault(name, set()).update({name, *stands_for})
            if answered and choice == "approve" and not answered.is_open:
                self.check_signatures(answered)

    def check_signatures(self, question):
        amount, asker = Decimal(question.price["amount"]), self.asked_by.get(question.call_id)
        self.approved[question.call_id] = max(amount, self.approved.get(question.call_id, 0))
        if question.is_over_budget:
            self.by_a_person[question.call_id] = amount
        if over := self.tier_for(amount):
            listed, needs = self.tiers[over]
            seats = listed - self.gone - {asker}
            seats |= {"o", "olga"} - self.gone - {asker} if len(seats) < needs else set()
            signers = {name: may for name, may in self.signed[question.pk].items() if name not in {asker, *self.gone}}
            ways = (
                zip(people, places, strict=True)
                for people in permutations(signers, needs)
                for places in permutations(seats, needs)
            )
            assert any(all(place in signers[name] for name, place in way) for way in ways), (signers, seats, needs)
            kind = "claim" if question.is_claim else "rise" if question.withholds else "order"
            self.seen.update([f"signed {kind}", *(["signed by a deputy"] if signers.keys() - seats else [])])

    @invariant()
    def no_amount_over_a_tier_is_agreed_without_its_signatures(self):
        for call in Call.objects.filter(order__quoted__isnull=False):
            at_gate = call.questions.filter(status="open", gate="caller", withholds=None, is_claim=False).exists()
            amount = Decimal(call.price.amount)
            if (call.sent or call.order.is_reserved) and not at_gate and amount > self.agreed.get(call.pk, -1):
                assert not self.tier_for(amount) or amount <= self.approved.get(call.pk, 0)
                self.agreed[call.pk] = amount

    @rule(total=st.sampled_from(["70", "120"]), names=st.permutations(PEOPLE))
    def claim_more_after_a_small_order(self, total, names):
        self.order("order", "0.10", is_quoted=True)
        if self.jobs:
            self.reply(0, total)
            self.sign(-1, names)


@pytest.mark.slow
def test_no_order_over_a_tier_goes_out_without_enough_signatures_of_people_who_did_not_ask():
    Money.buyer, Money.seller, Money.bot = set_up()
    for name in (each for each in PEOPLE if each != "o"):
        command_line = Principal.command_line(Money.buyer.organization)
        members.add_member(command_line, email=f"{name}@buyer.example", role=ROLES.get(name, "member"))
    run_state_machine_as_test(Signing, settings=settings(max_examples=30, stateful_step_count=30))
    reached = {"signed order", "signed rise", "signed claim", "signed by a deputy", "forwarded", "approval_denied"}
    assert reached <= (+Money.seen).keys()


@pytest.mark.slow
def test_the_money_adds_up_whatever_happens():
    Money.buyer, Money.seller, Money.bot = set_up()
    run_state_machine_as_test(Money, settings=settings(max_examples=40, stateful_step_count=30))
    assert {"quote_failed", "outcome_unknown", "withheld rejected", "over", "settled", "corrected", "test sent"} <= (
        +Money.seen
    ).keys()


def test_a_call_belongs_to_the_day_and_month_in_which_it_was_made(settings):
    Money.buyer, Money.seller, Money.bot = buyer, seller, _ = set_up()
    budget_actions.save_budget(buyer, "daily", amount="70", currency="EUR", per="day")
    run, midnight = Money(), datetime(2026, 3, 1, tzinfo=UTC)

    def order_at(moment, total):
        with patch(
            "delegation.engine.calls.fast_queries.new",
            lambda model, **values: new(model, **values, **({"created_at": moment} if model is Call else {})),
        ):
            run.order("order", total, is_quoted=True)
        if run.jobs:
            run.reply(0, total)
        return Call.objects.latest("id")

    new, second = calls.fast_queries.new, timedelta(seconds=1)
    assert order_at(midnight - timedelta(days=1) - second, "70").status == "completed"
    late = order_at(midnight - second, "30")
    assert (late.status, order_at(midnight - second, "0.01").waiting_on) == ("completed", "approval")
    assert (order_at(midnight, "70").status, order_at(midnight, "0.01").waiting_on) == ("completed", "approval")
    orders.post_update(seller, late.pk, UpdateRequest(text="Less.", charged="25"), None)
    assert [spent(buyer, each.date()) for each in (midnight - second, midnight)] == [[95, 25], [70, 70]]

    settings.RETENTION_DAYS = 1e-9
    assert retention.forget_old_chains() and not Call.objects.filter(pk=late.pk).exists()
    february = periods.month("2026-02")
    assert [(each["calls"], each["total"]) for each in statements.statement(seller, february)] == [(2, "95.00")]
    assert str(late.pk) in statements.as_csv(buyer, february).text
    run.teardown()
