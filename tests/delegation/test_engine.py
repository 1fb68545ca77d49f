"""The engine in this process: timers that are too long to wait for, and the cost of the hot path."""

import re
import traceback
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path

import pytest
from django.apps import apps
from django.db import IntegrityError, connection, transaction
from django.utils import timezone

from accounts.actions import agents, keys, members, organizations
from accounts.principals import Principal
from delegation import access, credentials, policy
from delegation.actions import connections
from delegation.actions.erasure import customer_erasure
from delegation.backends.base import Asked, Done
from delegation.engine import answering, calls, leasing, outcomes, sweep
from delegation.engine.locking import locked
from delegation.engine.requests import AnswerRequest, CallRequest
from delegation.models import Call, Question
from delegation.reports import call_search
from delegation.runner import retention
from drivethru.actions import bindings, customers, listings, safeguards, upstreams
from drivethru.kinds import KINDS
from drivethru.kinds.base import UpstreamSettings
from drivethru.kinds.offers import IMPORTED_CHAT, Found
from drivethru.models import Binding, Customer
from drivethru.protocol.questions import QuestionSpec
from marketplace.lib.database import fast_queries
from marketplace.lib.errors import Refusal
from tests.support.services import ON_POSTGRES
from tests.support.site import ROOT

pytestmark = pytest.mark.django_db
ASKED = Asked(QuestionSpec(items=[{"id": "a", "text": "Which?"}]))


@pytest.fixture
def acme():
    """`front` is connected to `back`, and `buyer` of another organization is bound to `front`."""
    actor, other = (organizations.create_organization(slug=slug, owner=None) for slug in ("acme", "other"))
    front, back = (agents.create_agent(actor, slug=slug) for slug in ("front", "back"))
    for agent in (front, back):
        upstreams.save_upstream(actor, agent, UpstreamSettings(KINDS["a2a"]), Found((IMPORTED_CHAT,)))
    connections.connect(actor, front, back)
    listings.publish(actor, front, live=True, capabilities=["chat"])
    bindings.bind(other, buyer := agents.create_agent(other, slug="buyer"), "acme/front", capabilities=["chat"])
    owner, member = (
        Principal.person(members.add_member(actor, email=f"{r}@acme.example", role=r)) for r in ("owner", "member")
    )
    return owner, member, front, f"Bearer {keys.create_key(other, buyer)[1]}"


def send(caller, target):
    call, _ = calls.start(caller, CallRequest(target=target, message="Hi"), calls.Arrival("rest"))
    with locked(call.root_id) as chain:
        return leasing.lease(chain, chain.call(call.pk))


def ask(job):
    outcomes.finish(job, ASKED, {"task_id": "t"})
    return Question.objects.get(call=job.call_id)


@pytest.mark.parametrize("credential", ["token", "key"])
def test_an_agent_that_relays_by_asking_is_not_doubled(acme, credential):
    _, member, front, _ = acme
    outer = send(member, "acme/front")
    as_front = (
        credentials.serving(Call.objects.get(pk=outer.call_id)) if credential == "token" else Principal.of_agent(front)
    )
    inner = ask(send(as_front, "acme/back"))
    assert inner.hold_until
    relayed = ask(outer)
    inner.refresh_from_db()
    assert (inner.hold_until, 0 < inner.hold_left <= 60) == (None, True)
    answering.answer(member, relayed.pk, AnswerRequest(decline=True))
    inner.refresh_from_db()
    assert inner.hold_until > timezone.now()


def test_a_question_left_for_a_day_also_goes_to_the_owners(acme):
    owner, member, *_ = acme
    question = ask(send(member, "acme/front"))
    assert (timedelta(hours=23) < question.remind_at - timezone.now(), list(access.inbox(owner))) == (True, [])
    Question.objects.update(remind_at=timezone.now(), due_at=timezone.now())
    sweep.run_timers()
    assert list(access.inbox(owner)) == list(access.inbox(member)) == [question]


def test_a_call_across_organizations_takes_few_queries(acme, django_assert_max_num_queries):
    send(credentials.authenticate(acme[3]), "acme/front")
    # Savepoints count here. On the real server the claim is also part of the first transaction.
    with django_assert_max_num_queries(17 if ON_POSTGRES else 24):  # There, one query checks what was read before.
        job = send(credentials.authenticate(acme[3]), "acme/front")
    with django_assert_max_num_queries(5):
        outcomes.finish(job, Done([]), job.remote)


def test_a_grant_that_was_read_before_follows_each_kind_of_change(acme):
    *_, front, key = acme
    buyer, binding = credentials.authenticate(key), Binding.objects.get()
    blocking = Customer(listing_id=front.pk, organization=buyer.organization, standing="blocked")

    def granted():
        for _ in range(2):  # The second time, it is not read again.
            try:
                found = list(policy.grant(buyer, "acme/front").capabilities)
            except Refusal:
                found = None
        return found

    assert granted() == ["chat"]
    for change, expected in [
        (blocking.save, None),
        (blocking.delete, ["chat"]),
        (lambda: Binding.objects.update(toggles={}), []),
        (binding.save, ["chat"]),
        (binding.delete, None),
    ]:
        change()
        assert granted() == expected


def test_the_query_and_the_row_agree_on_who_sees_a_call_or_a_question(acme):
    owner, member, front, key = acme
    buyer = credentials.authenticate(key)
    outer = send(buyer, "acme/front")
    token = credentials.serving(Call.objects.get(pk=outer.call_id))
    ask(send(token, "acme/back"))
    ask(send(member, "acme/back"))
    ask(outer)
    outside_person = Principal.command_line(buyer.organization)
    verdicts = set()
    for reader in (owner, member, buyer, token, Principal.of_agent(front), outside_person):
        for model, query, row in ((Call, access.calls, access.call), (Question, access.questions, access.question)):
            for each in model.objects.all():
                verdicts.add(is_seen := query(reader).filter(pk=each.pk).exists())
                with nullcontext() if is_seen else pytest.raises(Refusal):
                    assert row(reader, each.pk) == each
    assert verdicts == {True, False}


def test_the_quick_look_ups_give_what_the_orm_gives(acme):
    owner, _, front, key = acme
    customers.set_customer(owner, front, credentials.authenticate(key).organization, reference="Ünï \0 7")
    ask(send(credentials.authenticate(key), "acme/front"))
    compared = set()
    for model in apps.get_models():
        for stored in model._default_manager.all():
            quick = fast_queries.one(model, pk=stored.pk)
            names = [each.attname for each in model._meta.concrete_fields]
            assert [getattr(quick, name) for name in names] == [getattr(stored, name) for name in names]
            compared.add(model.__name__)
    assert compared >= {"Agent", "ApiKey", "Binding", "Call", "Capability", "Connection", "Customer", "Upstream"}


@pytest.mark.parametrize(
    "values",
    [
        {"status": "completed"},
        {"finished_at": timezone.now()},
        {"status": "done", "finished_at": timezone.now()},
        {"phase": "idle"},
        {"phase": "ready"},
        {"due_at": None},
    ],
)
def test_the_database_refuses_a_call_in_no_real_state(acme, values):
    send(acme[0], "acme/front")
    with pytest.raises(IntegrityError, match="call_"), transaction.atomic():
        Call.objects.update(**values)


def test_only_the_engine_writes_calls(acme, settings):
    owner, _, front, key = acme
    writers = set()

    def note_writer(execute, sql, *rest):
        if re.match(r'(UPDATE|DELETE FROM) "delegation_call" ', sql):
            ours = (Path(each.filename) for each in traceback.extract_stack())
            ours = (each for each in ours if not {".venv", "sqlite_backend"} & set(each.parts))
            writers.add(
                [each.parent.name for each in ours if "tests" not in each.parts and each.is_relative_to(ROOT)][-1]
            )
        return execute(sql, *rest)

    job = send(credentials.authenticate(key), "acme/front")
    outcomes.finish(job, Done([{"text": "Hello"}]), job.remote)
    with connection.execute_wrapper(note_writer):
        call_search.index_some()
        customer_erasure.erase(owner, "other")
        safeguards.rename(front, {"chat": "talk"})
        settings.RETENTION_DAYS = -1
        assert retention.forget_old_chains()
    assert writers == {"engine"}
