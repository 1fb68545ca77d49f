"""Random runs of the real engine on the real database. The test plays the worker and the far side."""

import json
from collections import Counter
from datetime import timedelta

import pytest
from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from accounts.actions import agents, organizations
from accounts.models import Agent, User
from accounts.principals import Principal
from delegation import access, credentials
from delegation.actions import connections, preferences
from delegation.backends.base import Asked, Canceled, Done, Failed
from delegation.engine import answering, calls, leasing, outcomes, sweep
from delegation.engine.locking import locked
from delegation.engine.requests import AnswerRequest, CallRequest, EscalateRequest
from delegation.models import OPEN, Call, Question
from delegation.serializers.calls import calls_json
from delegation.serializers.questions import loaded, shape
from drivethru.actions import bindings, customers, listings, sandboxes, upstreams
from drivethru.kinds import KINDS
from drivethru.kinds.base import UpstreamSettings
from drivethru.kinds.offers import Found, ImportedCapability
from drivethru.models import Customer, Preference, Upstream
from drivethru.protocol.questions import QuestionSpec
from drivethru.protocol.verdicts import Ending, Trouble
from marketplace.lib.errors import Refusal

OFFERS = (ImportedCapability("look", effect="read"), ImportedCapability("order", effect="irreversible"))
BOTH = ["look", "order"]
NEXT = {
    "one/front": "one/back",
    "one/back": "two/front",
    "two/front": "two/back",
    "two/back": "three/front",
    "three/front": "three/back",
}
QUESTION = {"items": [{"id": "decision", "text": "Go on?", "options": [{"id": "approve"}, {"id": "reject"}]}]}
PICK = st.integers(0, 50)


def pick(rows, index):
    rows = list(rows)
    return rows[index % len(rows)] if rows else None


class Engine(RuleBasedStateMachine):
    """Three organizations in a line: each front asks its back, and each back is bound to the next front."""

    owners, agents, seen = {}, {}, Counter()

    def __init__(self):
        super().__init__()
        self.transaction = transaction.atomic()
        self.transaction.__enter__()
        self.jobs, self.endings, self.closings, self.sent, self.approved = [], {}, {}, Counter(), set()

    def teardown(self):
        try:
            self.time_passes("expires_at")
            self.nothing_ends_twice_and_no_order_goes_twice_or_unapproved()
            self.count_what_was_reached()
        finally:
            transaction.set_rollback(True)
            self.transaction.__exit__(None, None, None)

    def count_what_was_reached(self):
        self.seen.update(Call.objects.values_list("status", flat=True))
        self.seen.update(f"question {each}" for each in Question.objects.values_list("status", flat=True))
        self.seen.update(f"depth {each}" for each in Call.objects.values_list("depth", flat=True))

    def attempt(self, action, *args, **kwargs):
        try:
            return action(*args, **kwargs)
        except Refusal as refusal:
            self.seen[refusal.code] += 1
        finally:
            self.claim_what_is_due()

    def claim_what_is_due(self):
        """A pause before a retry is skipped, so that a run does not depend on the machine's speed."""
        now = timezone.now()
        due = Call.objects.filter(Q(due_at__lte=now) | Q(lease=None, due_at__lte=now + timedelta(minutes=10)))
        for id, root in due.order_by("created_at").values_list("pk", "root_id"):
            with locked(root) as chain:
                call = chain.call(id)
                if call.due_at and (job := leasing.lease(chain, call)):
                    self.jobs.append(job)
                    self.sent[id] += job.must_confirm and not job.remote.get("task_id")

    def start(self, caller, target, capability, key=None, test=False):
        request = CallRequest(target=target, capability=capability, test=test)
        is_test_customer = Customer.objects.filter(listing__agent__address=target, mode="test")
        is_test = test or caller.test or is_test_customer.filter(organization=caller.organization).exists()
        call, is_new = self.attempt(calls.start, caller, request, calls.Arrival("rest", key)) or (None, False)
        assert not (call and (is_new or test)) or call.test == is_test

    @rule(
        caller=st.sampled_from([None, *NEXT]),
        capability=st.sampled_from(BOTH),
        key=st.sampled_from([None, "k"]),
        test=st.booleans(),
    )
    def call(self, caller, capability, key, test):
        principal = Principal.of_agent(self.agents[caller]) if caller else self.owners["one"]
        self.start(principal, NEXT.get(caller, "one/front"), capability, key, test)

    @rule(
        slug=st.sampled_from(["two", "three"]),
        name=st.sampled_from(["", "sandbox"]),
        mode=st.sampled_from(["test", "live"]),
    )
    def change_what_is_a_test_and_what_serves_it(self, slug, name, mode):
        owner, front = self.owners[slug], Agent.objects.get(address=f"{slug}/front")
        sandboxes.set_sandbox(owner, front, name)
        customers.set_customer(owner, front, self.owners["one" if slug == "two" else "two"].organization, mode=mode)

    @rule(test=st.booleans(), key=st.sampled_from([None, "k"]))
    def order_and_approve(self, test, key):
        self.call("one/back", "order", key, test)
        if Question.objects.exists():
            self.everyone_answers(0, "approve")

    @precondition(lambda self: self.jobs)
    @rule(index=PICK)
    def record_a_preference(self, index):
        serving = Call.objects.get(pk=pick(self.jobs[::-1], index).call_id)
        self.attempt(
            preferences.record_preference, credentials.serving(serving), "by", "test" if serving.test else "live"
        )

    @invariant()
    def no_test_changes_a_live_system_or_is_kept(self):
        for job in (each for each in self.jobs if each.context["test"] and each.effect != "read"):
            assert Upstream.objects.get(pk=job.source.id).agent.slug == "sandbox"
            self.seen["test order"] += 1
        for job in (each for each in self.jobs if not each.context["test"]):
            assert Upstream.objects.get(pk=job.source.id).agent.slug != "sandbox"
        assert "test" not in Preference.objects.values_list("value", flat=True)
        assert not Call.objects.exclude(conversation__test=F("test")).exists()

    @initialize(
        depth=st.sampled_from([5, 4, 3, 2]),
        last=st.sampled_from(BOTH),
        opening=st.sampled_from([2, 1, 3, 0]),
        test=st.booleans(),
    )
    def begin_with_a_chain(self, depth, last, opening, test):
        """The deepest call also gets that far through: asking, being answered, and ending."""
        self.call(None, "look", None, test)
        for remaining in range(depth - 1, 0, -1):
            self.delegate(0, "look" if remaining > 1 else last)
        moves = [lambda: self.ask(0, None), lambda: self.everyone_answers(0, "approve"), lambda: self.complete(0)]
        for move in moves[:opening]:
            move()

    @precondition(lambda self: self.jobs)
    @rule(index=PICK)
    def complete(self, index):
        self.finish(pick(self.jobs[::-1], index), Done([]), {})

    @precondition(lambda self: self.jobs)
    @rule(index=PICK, capability=st.sampled_from(BOTH))
    def delegate(self, index, capability):
        serving = Call.objects.get(pk=pick(self.jobs[::-1], index).call_id)
        self.start(credentials.serving(serving), NEXT.get(serving.target_address, "two/front"), capability)

    @precondition(lambda self: self.jobs)
    @rule(
        index=PICK,
        outcome=st.sampled_from(
            [Failed("No."), Trouble(Ending.LOST, "Cut."), Trouble(Ending.GARBLED, "524"), Canceled()]
        ),
    )
    def reply(self, index, outcome):
        self.finish(pick(self.jobs, index), outcome, {})

    @precondition(lambda self: self.jobs)
    @rule(index=PICK, default=st.sampled_from([None, {"decision": {"selected": ["approve"]}}]))
    def ask(self, index, default):
        self.finish(pick(self.jobs[::-1], index), Asked(QuestionSpec(**QUESTION, default=default)), {"task_id": "t"})

    def finish(self, job, outcome, notes):
        self.jobs.remove(job)
        try:
            self.attempt(outcomes.finish, job, outcome, job.remote | notes)
        except outcomes.LeaseLost:
            self.seen["lease lost"] += 1

    @precondition(lambda self: self.jobs)
    @rule(index=PICK)
    def let_a_lease_lapse(self, index):
        job = pick(self.jobs, index)
        Call.objects.filter(pk=job.call_id, lease=job.lease).update(due_at=timezone.now())
        self.claim_what_is_due()

    @precondition(lambda self: Question.objects.exists())
    @rule(index=PICK, choice=st.sampled_from(["approve", "reject"]))
    def everyone_answers(self, index, choice):
        question, request = (
            pick(Question.objects.order_by("-created_at"), index),
            AnswerRequest(answers={"decision": {"selected": [choice]}}),
        )
        winners = [each for each in self.readers() if self.attempt(answering.answer, each, question.pk, request)]
        assert len(winners) == question.is_open
        if winners and question.gate:
            assert (winners[0].agent, winners[0].organization.pk) == (None, question.organization_id)
            self.approved |= {(question.call_id, question.gate)} if choice == "approve" else set()

    @precondition(lambda self: Question.objects.exclude(held_by=None).exists())
    @rule(index=PICK, to=st.sampled_from(["caller", None, "contacts"]))
    def escalate(self, index, to):
        question = pick(Question.objects.exclude(held_by=None).order_by("created_at"), index)
        note = f"note of {question.held_by.organization.slug}"
        self.attempt(
            answering.escalate, Principal.of_agent(question.held_by), question.pk, EscalateRequest(to=to, note=note)
        )

    @precondition(lambda self: Call.objects.filter(OPEN).exists())
    @rule(timer=st.sampled_from(["hold_until", "expires_at", "remind_at", "deadline"]))
    def time_passes(self, timer):
        past = timezone.now() - timedelta(seconds=1)
        if timer == "deadline":
            Call.objects.exclude(deadline=None).filter(depth__gt=1).update(deadline=past)
        else:
            Question.objects.filter(status="open").exclude(**{timer: None}).update(**{timer: past}, due_at=past)
        self.attempt(sweep.run_timers)

    @precondition(lambda self: Call.objects.exists())
    @rule(index=PICK)
    def cancel(self, index):
        call = pick(Call.objects.order_by("created_at"), index)
        self.attempt(calls.cancel, self.owners[call.caller_org.slug], call.pk)

    @rule(
        slug=st.sampled_from(["one", "two"]),
        toggles=st.sampled_from([BOTH, ["look"]]),
        confirm=st.sampled_from([[], BOTH]),
    )
    def rewire(self, slug, toggles, confirm):
        back = f"{slug}/back"
        bindings.bind(self.owners[slug], self.agents[back], NEXT[back], capabilities=toggles, confirm=confirm)

    def readers(self):
        return [*map(Principal.of_agent, self.agents.values()), *self.owners.values()]

    @invariant()
    def nothing_ends_twice_and_no_order_goes_twice_or_unapproved(self):
        for call in Call.objects.all():
            if not call.is_open:
                ending = (call.status, call.error_code, call.finished_at)
                assert self.endings.setdefault(call.pk, ending) == ending
            assert (call.pk in self.endings) != call.is_open
            assert self.sent[call.pk] <= 1
            if call.sent and call.effect == "irreversible" and call.outsider:
                assert (call.pk, "callee") in self.approved
                assert call.verified or not call.acting_for or (call.pk, "caller") in self.approved
            assert not call.is_open or call.due_at or call.waiting_on, "An open call is waiting for nothing."
        for question in Question.objects.exclude(status="open"):
            closing = (question.status, question.answers, question.closed_at)
            assert self.closings.setdefault(question.pk, closing) == closing
        assert not Question.objects.filter(status="open", call__finished_at__isnull=False).exists()

    @invariant()
    def nothing_shows_to_an_organization_that_may_not_see_it(self):
        for slug, owner in self.owners.items():
            shown = calls_json(owner, access.calls(owner))
            assert all(slug in (each["caller"].partition("/")[0], each["target"].partition("/")[0]) for each in shown)
            text = json.dumps([shown, [shape(owner, each) for each in loaded(access.questions(owner))]])
            hidden = {
                "one": ['"three', "two/back"],
                "two": ["one/front", "three/back"],
                "three": ['"one', "two/front"],
            }[slug]
            hidden += [f"{word}{other}" for other in self.owners if other != slug for word in ("note of ", "@")]
            assert not [each for each in hidden if each in text]


@pytest.mark.slow
@pytest.mark.django_db
def test_the_engine_keeps_its_promises_whatever_happens():
    for slug in ("three", "two", "one"):
        user = User.objects.create_user(f"owner@{slug}.example")
        owner = Engine.owners[slug] = organizations.create_organization(slug=slug, owner=user)
        front, back = (agents.create_agent(owner, slug=name) for name in ("front", "back"))
        for agent in (front, back):
            Engine.agents[agent.address] = agent
            upstreams.save_upstream(
                owner, agent, UpstreamSettings(KINDS["a2a"], config={"enforces_grants": True}), Found(OFFERS)
            )
        sandbox = UpstreamSettings(KINDS["a2a"], config={"enforces_grants": True, "url": "https://sandbox.example/"})
        upstreams.save_upstream(owner, agents.create_agent(owner, slug="sandbox"), sandbox, Found(OFFERS))
        sandboxes.set_sandbox(owner, front, "sandbox")
        connections.connect(owner, front, back)
        listings.publish(owner, front, live=True, capabilities=BOTH)
        if back.address in NEXT:
            bindings.bind(owner, back, NEXT[back.address], capabilities=BOTH)
    run_state_machine_as_test(Engine, settings=settings(max_examples=25, stateful_step_count=25))
    reached = {"completed", "failed", "canceled", "depth 3", "question answered", "question expired", "question_closed"}
    assert reached | {"test order", "no_sandbox"} <= Engine.seen.keys()
