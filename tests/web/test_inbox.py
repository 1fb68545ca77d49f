"""Question cards and standing rules: who may do what, what the forms refuse, and what a page costs."""

import pytest
from django.db import transaction
from django.test import Client
from hypothesis import given
from hypothesis import strategies as st

from accounts.models import Agent, User
from accounts.principals import Principal
from delegation.engine import calls, questions
from delegation.engine.locking import locked
from delegation.engine.requests import CallRequest
from delegation.models import Question, StandingAnswer, StandingApproval
from drivethru.models import Capability, Upstream
from drivethru.protocol.questions import QuestionSpec
from marketplace.lib.validation import bounds
from marketplace.manifest import apply, validate
from marketplace.web.inbox import conditions
from tests.support.queries import count_queries
from tests.support.upstreams import SHORTAGE

pytestmark = pytest.mark.django_db
STANDING = "/agents/acme/bot/standing/"
BACKORDER = {"action": {"selected": ["backorder"]}}


def organization(slug, agent, **roles):
    members = [{"email": f"{name}@{slug}.example", "role": role} for name, role in roles.items()]
    return {"slug": slug, "members": members, "agents": [agent]}


@pytest.fixture
def cast():
    """Acme's bot calls the seller's desk, and must confirm an order. Nothing runs, so questions are put by hand."""

    def applied(*organizations):
        apply.apply(validate.validate({"organizations": list(organizations)}, [], peers=False))

    desk = {"slug": "desk", "connected": True}
    applied(organization("seller", desk, owner="owner"))
    upstream = Upstream.objects.get()
    for name in ("quote", "order", "reorder"):
        Capability.objects.create(
            agent=upstream.agent, upstream=upstream, name=name, source_name=name, source_effect="write"
        )
    bot = {
        "slug": "bot",
        "hold_seconds": 0,
        "contacts": ["contact@acme.example"],
        "bindings": [
            {"drive_thru": "seller/desk", "capabilities": ["quote", "order", "reorder"], "confirm": ["order"]}
        ],
        "standing_answers": [{"asked_by": "seller", "topic": "colour", "answers": BACKORDER}],
        "standing_approvals": [{"capability": "reorder", "target": "seller", "limit": {"per": "day", "calls": 3}}],
    }
    applied(
        organization("seller", desk | {"drive_thru": {"capabilities": ["quote", "order", "reorder"]}}, owner="owner"),
        organization("acme", bot, owner="owner", contact="member", member="member"),
        organization("rival", {"slug": "bot"}, owner="owner"),
    )


def client_of(email):
    client = Client()
    if email:
        client.force_login(User.objects.get(email=f"{email}.example"))
    return client


@pytest.fixture
def contact(cast):
    return client_of("contact@acme")


@pytest.fixture
def owner(cast):
    return client_of("owner@acme")


def call(capability, **more):
    bot = Principal.of_agent(Agent.objects.get(address="acme/bot"))
    return calls.start(bot, CallRequest(target="seller/desk", capability=capability, **more), calls.Arrival("rest"))[0]


def ask(spec=SHORTAGE, schemas=None):
    made = call("quote", arguments={})
    with locked(made.root_id) as chain:
        return questions.ask(chain, chain.call(made.pk), QuestionSpec(**spec), schemas)


def approval(**arguments):
    return Question.objects.get(call=call("order", arguments=arguments))


def decide(client, question, do="answer", **data):
    response = client.post(f"/inbox/{question.pk}/answer/", {"do": do, **data}, headers={"HX-Request": "true"})
    question.refresh_from_db()
    return response


def rows(name, *each):
    return {f"{name}_{column}": [row[n] for row in each] for n, column in enumerate(("path", "test", "value"))}


def save(client, path, **data):
    return client.post(path, {"fingerprint": client.get(path).context["form"]["fingerprint"].value(), **data})


READERS = ["owner@acme", "contact@acme", "member@acme", "owner@seller", "owner@rival", None]
PERMISSIONS = [
    ("GET", "/inbox/", 200, 200, 200, 200, 200),
    ("GET", "/inbox/closed/", 200, 200, 200, 200, 200),
    *[("GET", f"/inbox/{{question}}/{part}", 200, 200, 200, 200, 404) for part in ("", "card/", "news/")],
    *[("GET", f"/inbox/{{approval}}/{part}", 200, 200, 200, 404, 404) for part in ("", "card/", "news/")],
    ("GET", "/inbox/nonsense/", 404, 404, 404, 404, 404),
    ("POST", "/inbox/{question}/answer/?decline", 302, 302, 403, 403, 404),
    ("POST", "/inbox/{question}/answer/?forward", 302, 302, 403, 403, 404),
    ("POST", "/inbox/{question}/rule/", 200, 200, 403, 403, 404),
    ("POST", "/inbox/{approval}/answer/?reject", 302, 302, 403, 404, 404),
    ("POST", "/inbox/{approval}/answer/?approve", 302, 403, 403, 404, 404),
    ("POST", "/inbox/{approval}/rule/", 200, 403, 403, 404, 404),
    ("GET", STANDING, 200, 200, 200, 404, 404),
    ("GET", STANDING + "answers/new/?like={question}", 200, 200, 403, 404, 404),
    ("GET", STANDING + "answers/new/?like={approval}", 404, 404, 403, 404, 404),
    ("GET", "/agents/rival/bot/standing/answers/new/?like={question}", 404, 404, 404, 404, 404),
    ("POST", "/agents/rival/bot/standing/answers/{answer_rule}/delete/", 404, 404, 404, 404, 404),
    *[
        (method, STANDING + kind + path.replace("ID", rule), ok, ok if kind == "answers" else 403, 403, 404, 404)
        for kind, rule in (("answers", "{answer_rule}"), ("approvals", "{approval_rule}"))
        for method, path, ok in [
            ("GET", "/new/", 200),
            ("POST", "/new/", 400),
            ("GET", "/ID/", 200),
            ("POST", "/ID/", 400),
            ("POST", "/ID/expire/", 302),
            ("GET", "/ID/delete/", 200),
            ("POST", "/ID/delete/", 302),
        ]
    ],
]


@pytest.mark.parametrize("reader", READERS)
def test_permissions(cast, reader):
    ids = {"question": ask().pk, "approval": approval(quantity=1).pk}
    ids |= {"answer_rule": StandingAnswer.objects.get().pk, "approval_rule": StandingApproval.objects.get().pk}
    client = client_of(reader)
    for method, path, *statuses in PERMISSIONS:
        button = {"do": path.partition("?")[2], "remember": path.endswith("?approve"), "to": "member@acme.example"}
        with transaction.atomic():
            response = client.get(path.format(**ids)) if method == "GET" else client.post(path.format(**ids), button)
            transaction.set_rollback(True)
        assert response.status_code == [*statuses, 302][READERS.index(reader)], (method, path)
        assert response.get("Location", "").startswith("/accounts/login/") == (reader is None)
        assert reader not in ("owner@seller", "owner@rival") or b"acme.example" not in response.content


@pytest.mark.parametrize("path", ["/inbox/", "/inbox/closed/", STANDING, STANDING + "answers/new/"])
def test_queries_do_not_grow_with_rows(contact, owner, path):
    def count(batch):
        for number in range(batch):
            name = f"t{batch}-{number}"
            ask(), approval(quantity=0)
            decide(contact, ask(SHORTAGE | {"topic": name}), choice0=0, remember="on")
            decide(owner, approval(item=name), "approve", remember="on", **rows("when", ("item", "equals", name)))
        return count_queries(contact, path)

    assert count(1) == count(3)
    assert (StandingAnswer.objects.count(), StandingApproval.objects.count()) == (5, 5)


def test_a_card_offers_only_what_its_reader_may_do(cast):
    def offered(reader, question):
        page = client_of(reader).get(f"/inbox/{question.pk}/card/").text
        return 'name="do"' in page, "Always answer this way" in page

    question, order = ask(), approval()
    assert offered("contact@acme", question) == offered("owner@acme", order) == (True, True)
    assert offered("contact@acme", order) == (True, False)
    assert offered("member@acme", question) == offered("owner@seller", question) == (False, False)


def test_a_refused_answer_keeps_what_was_typed_and_a_late_one_says_who_was_first(contact, owner):
    items = [*SHORTAGE["items"], {"id": "count", "text": "How <b>many</b>?"}]
    question = ask({"items": items}, {"count": {"type": "integer"}})
    refused = decide(contact, question, choice0=1, other1="a few", note="Thank you")
    assert (refused.status_code, list(refused.context["card"].form.errors)) == (400, ["other1"])
    assert all(kept in refused.text for kept in ('value="1" checked', "a few<", "Thank you", "&lt;b&gt;many"))
    for bad in (
        {"choice0": 7},
        {"note": "\0"},
        {"do": "approve"},
        {"do": "forward"},
        {"do": "decline", "remember": "on"},
    ):
        assert decide(contact, question, **{"choice0": 0, "other1": "3"} | bad).status_code == 400

    decide(owner, question, choice0=0, other1="3")
    late = decide(contact, question, choice0=1, other1="4")
    assert (late.status_code, question.answers) == (409, BACKORDER | {"count": {"other": "3"}})
    assert "Answered by owner@acme.example" in late.text


@pytest.mark.parametrize(
    "bad",
    [
        rows("when", ("short_by", "max", "many")),
        rows("when", ("lines[0]", "equals", "1")),
        rows("when", ("short_by", "max", "")),
        rows("when", ("short_by", "max", "1"), ("short_by", "min", "2")),
        {"until": "2001-01-01"},
    ],
)
def test_a_bad_rule_sends_nothing_unless_it_is_unticked(contact, bad):
    question = ask()
    assert decide(contact, question, choice0=0, remember="on", **bad).status_code == 400
    assert question.is_open
    decide(contact, question, choice0=0, **bad)
    assert (question.answers, StandingAnswer.objects.count()) == (BACKORDER, 1)


@pytest.mark.parametrize("make", [ask, lambda: ask(SHORTAGE | {"topic": None}), approval])
def test_the_rule_that_is_read_back_is_the_one_saved(owner, make):
    question = make()
    typed = {"choice0": 0, "until": "2099-01-01", **rows("when", ("short_by", "max", "100"))}
    read_back = str(owner.post(f"/inbox/{question.pk}/rule/", typed).context["rule"])
    decide(owner, question, "approve" if question.gate else "answer", remember="on", **typed)
    assert read_back == str((StandingApproval if question.gate else StandingAnswer).objects.latest("id"))


def test_the_rule_is_offered_only_after_the_same_answer_three_times_running(contact):
    offered = []
    for choice in (0, 1, 0, 0, 0, 1, 0):
        question = ask()
        offered.append("Make it a rule" in contact.get("/inbox/").text)
        decide(contact, question, choice0=choice)
    assert offered == [False] * 5 + [True, False]


_NAMES = st.sampled_from(["a", "b", "a.b", "*", " ", "x[0]", "é"])
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.sampled_from(["1", "a, b", "true", " a", 0.5]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_NAMES, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(_NAMES, _VALUES))
def test_an_approvals_default_bounds_survive_the_form_and_fit_the_call(arguments):
    when = conditions.ConditionsField().clean(conditions.rows(conditions.exactly(arguments)))
    assert when == conditions.exactly(arguments)
    assert bounds.hold(when, arguments)
    assert "b" not in arguments or not bounds.hold(when, arguments | {"b": "something else"})


def test_a_standing_answer_is_written_by_ids_or_from_a_question(contact):
    by_ids = {"asked_by": " Seller ", "topic": "size", **rows("answers", ("size", "selected", "large"))}
    assert save(contact, STANDING + "answers/new/", **by_ids | {"topic": ""}).context["form"].errors.keys() == {"topic"}
    save(contact, STANDING + "answers/new/", **by_ids)
    assert str(StandingAnswer.objects.latest("id")) == "When seller asks about size, answer large"

    typed = {"asked_by": "seller/desk", "topic": "stock-shortage"}
    save(contact, f"{STANDING}answers/new/?like={ask().pk}", **typed, choice0=0)
    assert ask().answers == BACKORDER
    save(contact, f"{STANDING}answers/{StandingAnswer.objects.latest('id').pk}/", **typed, choice0=1)
    assert ask().answered_by["words"].endswith("answer Ship what is in stock")


def test_editing_a_rule_does_not_overwrite_a_colleagues_edit(owner):
    path = f"{STANDING}approvals/{StandingApproval.objects.get().pk}/"
    stale = owner.get(path).context["form"]["fingerprint"].value()
    typed = {"target": "seller", "capability": "reorder", "per": "month"}
    asked = save(owner, path, **typed, calls=5)
    assert "A limit is raised" in asked.text and StandingApproval.objects.get().limit["calls"] == 3
    save(owner, path, **typed, calls=5, accepted=asked.context["form"].acceptance)
    assert owner.post(path, typed | {"calls": 9, "fingerprint": stale}).status_code == 400
    assert StandingApproval.objects.get().limit == {"per": "month", "calls": 5}
