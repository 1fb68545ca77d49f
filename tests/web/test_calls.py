"""The playground, calls and their files: who may see what, and what the forms send."""

import base64
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import OperationalError, connection, transaction
from django.test import Client

from accounts.actions import organizations
from accounts.models import Membership, User
from accounts.principals import Principal
from delegation.engine import answering, calls, questions, transitions
from delegation.engine.locking import locked
from delegation.engine.requests import AnswerRequest, CallRequest
from delegation.models import Call, Entry, Question, ToolUse
from delegation.serializers.calls import messages_json
from drivethru.actions import listings
from drivethru.models import Capability
from drivethru.protocol.questions import QuestionSpec
from marketplace.lib.http import fair_middleware
from marketplace.manifest.apply import apply_as
from marketplace.manifest.spec import OrganizationSpec
from tests.support.queries import count_queries
from tests.support.upstreams import SHORTAGE

pytestmark = pytest.mark.django_db
PAGE = {"name": "page.html", "media_type": "text/html", "base64": base64.b64encode(b"<b>hello</b>").decode()}


def client_of(actor):
    client = Client()
    if actor:
        client.force_login(actor.user)
    return client


def start(caller, target, channel="rest", **request):
    return calls.start(caller, CallRequest(target=target, **{"message": "Hello"} | request), calls.Arrival(channel))[0]


def below(call, target, **request):
    serving = Principal(call.target.organization, call.target, call_id=call.pk, scope=call.conversation_id)
    return start(serving, target, "agent", **request)


def change(call, transition, *args):
    with locked(call.root_id) as chain:
        transition(chain, chain.call(call.pk), *args)


@pytest.fixture
def cast(shop):
    """Acme's `front` is bound to the mill's `desk`, which is connected to its `store`."""

    effects = {name: {"effect": "write"} for name in ("echo", "order")}
    runtime = {"a2a": {"url": shop.url, "enforces_grants": True}, "capabilities": effects}

    def organization(slug, *agents):
        actor = organizations.create_organization(slug=slug, owner=User.objects.create_user(f"owner@{slug}.example"))
        entries = [runtime | {"hold_seconds": 0} | each for each in agents]
        apply_as(actor, OrganizationSpec.model_validate({"slug": slug, "agents": entries}))
        return actor

    offered = {"capabilities": ["chat", "order"]}
    desk = {"slug": "desk", "drive_thru": offered, "connections": [{"agent": "store"}]}
    mill = organization("mill", {"slug": "store"}, desk)
    owner = organization("acme", {"slug": "front", "bindings": [{"drive_thru": "mill/desk"} | offered]})
    user = User.objects.create_user("member@acme.example")
    member = Principal.person(Membership.objects.create(organization=owner.organization, user=user, role="member"))
    return SimpleNamespace(owner=owner, member=member, mill=mill, rival=organization("rival"), anonymous=None)


# For Acme's owner and member, the owner of the mill that it calls, and a rival's. A visitor is sent to sign in.
# An empty form that is allowed gives 400.
PERMISSIONS = [
    ("GET", "/calls/", 200, 200, 200, 200),
    ("GET", "/calls/{root}/", 200, 200, 404, 404),
    ("GET", "/calls/{crossing}/", 200, 200, 200, 404),
    ("GET", "/calls/{inner}/", 404, 404, 200, 404),
    ("GET", "/calls/nonsense/", 404, 404, 404, 404),
    ("POST", "/calls/{root}/cancel/", 302, 403, 404, 404),
    ("POST", "/calls/{crossing}/cancel/", 302, 403, 302, 404),
    ("GET", "/calls/{root}/cancel/", 405, 405, 405, 405),
    ("GET", "/calls/{root}/files/request/0/", 200, 200, 404, 404),
    ("GET", "/calls/{crossing}/files/request/0/", 200, 200, 200, 404),
    ("GET", "/calls/{crossing}/files/request/1/", 404, 404, 404, 404),
    ("GET", "/calls/{crossing}/files/result/0/", 404, 404, 404, 404),
    ("GET", "/agents/acme/front/playground", 200, 200, 404, 404),
    ("GET", "/agents/acme/front/playground/", 200, 200, 404, 404),
    ("POST", "/agents/acme/front/playground", 400, 400, 404, 404),
    ("GET", "/agents/acme/front/playground?conversation={thread}", 200, 200, 404, 404),
    ("GET", "/agents/acme/front/playground?conversation={crossing_thread}", 404, 404, 404, 404),
    ("GET", "/agents/acme/front/playground/thread?conversation={thread}", 200, 200, 404, 404),
    ("GET", "/agents/mill/desk/playground", 200, 404, 200, 200),
    ("POST", "/agents/mill/desk/playground", 400, 404, 400, 400),
    ("GET", "/agents/mill/desk/playground?capability=echo", 403, 404, 200, 403),
    ("POST", "/agents/mill/desk/playground?capability=echo", 403, 404, 400, 403),
    ("GET", "/agents/mill/desk/playground?conversation={crossing_thread}", 200, 404, 200, 404),
    ("GET", "/agents/mill/desk/playground/thread?conversation={crossing_thread}", 200, 404, 200, 404),
    ("GET", "/agents/mill/store/playground", 404, 404, 200, 404),
]


def test_who_may_open_what(cast):
    root = start(cast.owner, "acme/front", files=[PAGE])
    crossing = below(root, "mill/desk", files=[PAGE])
    ids = {"root": root.pk, "crossing": crossing.pk, "inner": below(crossing, "mill/store").pk}
    ids |= {"thread": root.conversation_id, "crossing_thread": crossing.conversation_id}
    clients = [client_of(each) for each in (cast.owner, cast.member, cast.mill, cast.rival, None)]
    for method, path, *expected in PERMISSIONS:
        replies = []
        for client in clients:
            with transaction.atomic():
                replies.append(client.generic(method, path.format(**ids)))
                transaction.set_rollback(True)
        *signed_in, visitor = replies
        assert [each.status_code for each in signed_in] == expected, (method, path)
        assert visitor.status_code == 405 or visitor.url.startswith("/accounts/login/"), (method, path)


def test_each_side_sees_only_its_own_steps(cast):
    root = start(cast.owner, "acme/front", message="Our margin is thin")
    crossing = below(root, "mill/desk")
    below(crossing, "mill/store", message="Use the old stock")
    start(cast.owner, "mill/desk")
    pages = [
        f"/calls/{crossing.pk}/",
        f"/agents/mill/desk/playground?conversation={crossing.conversation_id}",
        "/calls/",
    ]
    ours, theirs = ("".join(client_of(each).get(path).text for path in pages) for each in (cast.owner, cast.mill))
    assert "Our margin is thin" in ours and "mill/store" not in ours and "old stock" not in ours
    assert "Use the old stock" in theirs and "margin" not in theirs and "owner@acme" not in theirs


def test_a_hosted_agents_tools_show_only_to_its_own_organization(cast):
    call = start(cast.owner, "mill/desk")
    Call.objects.filter(pk=call.pk).update(hosted=True, input_tokens=812)
    Entry.objects.create(call=call, kind=Entry.REPLY, text="I am asking the store", posted=True)
    thought = Entry.objects.create(call=call, kind=Entry.REPLY, text="Unposted words")
    ToolUse.objects.create(entry=thought, name="recall", arguments={"key": "floor price"}, result="nine a piece")
    path = f"/agents/mill/desk/playground?conversation={call.conversation_id}"
    for reader, is_serving in ((cast.mill, True), (cast.owner, False)):
        page = client_of(reader).get(path).text
        assert "I am asking the store" in page and "Unposted words" not in page
        assert [each in page for each in ("floor price", "nine a piece", "812 tokens")] == [is_serving] * 3


def test_nobody_writes_in_anothers_conversation(cast):
    call = start(cast.owner, "acme/front")
    change(call, transitions.complete, [])
    path = f"/agents/acme/front/playground?conversation={call.conversation_id}"
    assert client_of(cast.member).post(path, {"key": "k", "message": "Me too"}).status_code == 404
    assert Call.objects.count() == 1


def test_a_form_sent_twice_makes_one_call(cast):
    client, path = client_of(cast.owner), "/agents/mill/desk/playground?capability=order"
    first, second, other = (client.post(path, {"key": "k", "arg-quantity": n}) for n in (2, 2, 3))
    assert Call.objects.get().arguments == {"quantity": 2}
    assert "Edit and send again" in client.get(first.url).text and "arg-quantity" not in client.get(first.url).text
    assert "Your first call did go" in client.get(second.url).text
    assert "This one differs" in other.text and other.context["form"].next_key != "k"
    assert [turn.node.row for turn in other.context["turns"]] == [Call.objects.get()] and 'value="3"' in other.text


def test_a_conversation_outlives_its_capability_and_its_listing(cast):
    call, client = start(cast.owner, "mill/desk", capability="order", arguments={"quantity": 7}), client_of(cast.owner)
    path = f"/agents/mill/desk/playground?conversation={call.conversation_id}&capability=order"
    listings.publish(cast.mill, call.target, capabilities=["chat"])
    assert "order is no longer offered to you" in client.get(path).text
    listings.publish(cast.mill, call.target, live=False)
    assert "You can still read this conversation" in client.get(path).text
    assert client.post(path, {"key": "k", "arg-quantity": 1}).status_code == 404


def test_typing_an_option_answers_the_open_question_once(cast):
    call, client = start(cast.owner, "acme/front", "web"), client_of(cast.owner)
    change(call, questions.ask, QuestionSpec.model_validate(SHORTAGE))
    path = f"/agents/acme/front/playground?conversation={call.conversation_id}"
    assert "does not answer the question above" in client.post(path, {"key": "k", "message": "Perhaps"}).text
    assert client.post(path, {"key": "k", "message": "backorder the rest"}).status_code == 302
    assert Question.objects.get().answers == {"action": {"selected": ["backorder"]}}
    change(call, transitions.complete, [])
    assert client.post(path, {"key": "k", "message": "backorder the rest"}).status_code == 302
    assert Call.objects.count() == 1


def test_search_finds_words_in_any_order_case_and_part(cast):
    order = start(cast.owner, "mill/desk", capability="order", message="Vests for MÜNCHEN", arguments={"quantity": 4})
    other = start(cast.owner, "acme/front", message="Order lunch")
    change(other, questions.ask, QuestionSpec.model_validate(SHORTAGE))

    def found(words, reader=cast.owner):
        return [node.row for node in client_of(reader).get("/calls/", {"q": words}).context["nodes"]]

    assert found("order vests") == found("münchen vest") == found("mill/desk: order") == [order]
    assert found("order") == [other, order] and found("order", cast.mill) == [order] and not found("order", cast.rival)
    assert found("backorder") == [other] and not found("Tuesday")
    note = AnswerRequest(answers={"action": {"selected": ["backorder"]}}, note="By Tuesday")
    answering.answer(cast.owner, Question.objects.get().pk, note)
    assert found("tuesday lunch") == [other]


def test_search_and_filters(cast):
    inside = start(cast.owner, "acme/front", message="Count the lanterns")
    outward = below(inside, "mill/desk", arguments={"colour": "crème"})
    personal = start(cast.owner, "mill/desk")
    change(personal, transitions.fail, "outcome_unknown", "The line dropped.")

    def found(reader, **query):
        return [node.row for node in client_of(reader).get("/calls/", query).context["nodes"]]

    assert found(cast.owner) == [personal, outward, inside]
    assert found(cast.owner, q=" LANTERNS ") == found(cast.owner, direction="internal") == [inside]
    assert found(cast.owner, q="crème") == found(cast.owner, q=str(outward.pk)) == [outward]
    assert found(cast.owner, agent="front") == found(cast.owner, status="running") == [outward, inside]
    assert found(cast.owner, direction="out") == found(cast.mill, direction="in") == [personal, outward]
    assert found(cast.owner, status="outcome_unknown", q="owner@acme") == [personal]
    assert found(cast.mill, q="owner@acme") == found(cast.owner, q="\0") == found(cast.owner, agent="desk") == []
    assert "This may have gone through. Check before" in client_of(cast.owner).get(personal.get_absolute_url()).text


def test_a_file_is_only_ever_a_download(cast):
    call, client = start(cast.owner, "acme/front"), client_of(cast.owner)
    kept = PAGE | {"name": '../../up\r\n"x".html'}
    elsewhere = {"name": "far", "media_type": "text/html", "url": "javascript:void(0)"}
    parts = [{"text": "Here"}, {"file": kept}, {"file": elsewhere}, {"file": PAGE | {"base64": "a"}}]
    change(call, transitions.complete, parts)
    good, linked, damaged = (client.get(f"/calls/{call.pk}/files/result/{n}/") for n in range(3))
    assert (good.content, good["Content-Type"]) == (b"<b>hello</b>", "application/octet-stream")
    assert good["Content-Disposition"] == r'attachment; filename="up\"x\".html"'
    assert (good["X-Content-Type-Options"], linked.status_code, damaged.status_code) == ("nosniff", 404, 404)
    page = client.get(call.get_absolute_url()).text
    assert f"/calls/{call.pk}/files/result/0/" in page and "javascript:" not in page


def test_an_oversized_upload_is_refused_beside_its_field(cast, settings):
    settings.MAX_REQUEST_BYTES = 1000
    data = {"key": "k", "message": "Keep this", "uploads": SimpleUploadedFile("big.bin", bytes(800))}
    reply = client_of(cast.owner).post("/agents/acme/front/playground", data)
    assert list(reply.context["form"].errors) == ["uploads"] and "Keep this" in reply.text
    assert not Call.objects.exists()


def test_an_agent_with_no_chat_opens_on_its_capabilities(cast):
    Capability.objects.filter(name="chat").update(gone=True)
    page = client_of(cast.owner).get("/agents/acme/front/playground").text
    assert (
        "Choose what to try" in page and "conversation=new&amp;capability=order" in page and 'id="composer"' not in page
    )


def test_queries_do_not_grow_with_rows(cast):
    client, root = client_of(cast.owner), start(cast.owner, "acme/front")
    thread = f"/agents/acme/front/playground?conversation={root.conversation_id}"

    def grow_and_count(more):
        for _ in range(more):
            change(below(root, "mill/desk", files=[PAGE]), questions.ask, QuestionSpec.model_validate(SHORTAGE))
            change(start(cast.member, "acme/front"), transitions.complete, [{"text": "Done"}])
        return [count_queries(client, path) for path in ("/calls/", root.get_absolute_url(), thread)]

    grow_and_count(1)
    assert grow_and_count(0) == grow_and_count(5)


def test_a_reply_follows_its_message_when_the_clock_has_stepped_back(cast):
    call = start(cast.owner, "acme/front")
    Call.objects.update(created_at=call.created_at + timedelta(hours=2))
    change(call, transitions.complete, [{"text": "Done"}])
    later = start(cast.owner, "acme/front", message="Thanks", conversation_id=str(call.conversation_id))
    thread = messages_json(cast.owner, [Call.objects.get(pk=call.pk), later])
    assert [each["text"] for each in thread] == ["Hello", "Done", "Thanks"]
    assert "in 0 ms" in client_of(cast.owner).get(call.get_absolute_url()).text


def test_a_page_whose_query_takes_too_long_is_stopped(rf, settings):
    def endless(request):
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(
                "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1e9) SELECT count(*) FROM n"
            )

    settings.PAGE_SECONDS = 0.2
    with pytest.raises(OperationalError, match=r"interrupted|canceling"):
        fair_middleware.fair_share_middleware(endless)(rf.get("/"))
