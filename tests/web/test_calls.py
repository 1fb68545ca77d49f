"""The playground, calls and their files: who may see what, and what the forms send."""

import base64
from types import SimpleNamespace
from uuid import uuid4

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext

from accounts.actions import organizations
from accounts.models import Agent, Membership, User
from accounts.principals import Principal
from delegation.engine import calls, questions, transitions
from delegation.engine.locking import locked
from delegation.engine.requests import CallRequest
from delegation.models import Call, Entry, ToolUse
from drivethru.models import Capability
from drivethru.sdk.questions import QuestionSpec
from marketplace.manifest.apply import apply_as
from marketplace.manifest.spec import OrganizationSpec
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

    def organization(slug, *agents):
        actor = organizations.create_organization(slug=slug, owner=User.objects.create_user(f"owner@{slug}.example"))
        entries = [{"a2a": {"url": shop.url}, "hold_seconds": 0} | each for each in agents]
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
    assert first.url == second.url and Call.objects.get().arguments == {"quantity": 2}
    assert "Send it again" in other.text and other.context["form"].next_key != "k"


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


SCHEMA = {
    "type": "object",
    "$defs": {
        "Size": {"enum": ["S", "M", 3]},
        "Line": {"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]},
    },
    "properties": {
        "message": {"type": "string", "pattern": "^[a-z]+$", "description": "<b>Plain</b> letters"},
        "count": {"anyOf": [{"type": "integer", "minimum": 0}, {"type": "null"}]},
        "unit price": {"type": "number", "default": 2.5},
        "rush": {"type": "boolean"},
        "size": {"$ref": "#/$defs/Size"},
        "day": {"type": "string", "format": "date"},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/Line"}},
        "anything": True,
        "broken": {"$ref": "#/nowhere", "anyOf": 7},
    },
    "required": ["message", "rush"],
}


def submit(cast, schema, typed):
    Capability.objects.filter(agent=Agent.objects.get(slug="front"), name="echo").update(input_schema=schema)
    data = {"key": uuid4().hex} | {f"arg-{name}": value for name, value in typed.items()}
    return client_of(cast.owner).post("/agents/acme/front/playground?capability=echo", data)


def test_a_schemas_form_sends_typed_values_and_leaves_out_blanks(cast):
    typed = {"message": "hi", "count": "0", "unit%20price": "1.5", "rush": "false", "size": "3", "day": "2031-04-01"}
    assert submit(cast, SCHEMA, typed | {"lines": '[{"sku": "A"}]', "anything": ""}).status_code == 302
    call = Call.objects.get()
    expected = {"message": "hi", "count": 0, "unit price": 1.5, "rush": False, "size": 3, "day": "2031-04-01"}
    assert (call.message, call.arguments) == (None, expected | {"lines": [{"sku": "A"}]})


def test_each_bad_argument_has_its_error_beside_it(cast):
    typed = {"message": "HI", "count": "-1", "unit%20price": "nan", "size": "9", "day": "soon", "lines": "[{}]"}
    reply = submit(cast, SCHEMA, typed | {"anything": "{"})
    errors = reply.context["form"].errors
    assert set(errors) == {f"arg-{name}" for name in [*typed, "anything", "rush"]}
    assert errors["arg-lines"] == ["[0]: 'sku' is a required property."]
    assert 'value="HI"' in reply.text and "<b>Plain" not in reply.text and not Call.objects.exists()


def test_an_agent_with_no_chat_opens_on_its_capabilities(cast):
    Capability.objects.filter(name="chat").update(gone=True)
    page = client_of(cast.owner).get("/agents/acme/front/playground").text
    assert "Choose what to try" in page and "playground?capability=order" in page and 'id="composer"' not in page


def test_queries_do_not_grow_with_rows(cast):
    client, root = client_of(cast.owner), start(cast.owner, "acme/front")
    thread = f"/agents/acme/front/playground?conversation={root.conversation_id}"

    def grow_and_count(more):
        for _ in range(more):
            change(below(root, "mill/desk", files=[PAGE]), questions.ask, QuestionSpec.model_validate(SHORTAGE))
            change(start(cast.member, "acme/front"), transitions.complete, [{"text": "Done"}])
        counts = []
        for path in ("/calls/", root.get_absolute_url(), thread):
            with CaptureQueriesContext(connection) as queries:
                assert client.get(path).status_code == 200
            counts.append(len(queries))
        return counts

    grow_and_count(1)
    assert grow_and_count(0) == grow_and_count(5)
