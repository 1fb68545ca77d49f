"""Whatever they are given, our parsers give a value or a clear refusal. Each case damages a valid input."""

import copy
import json

import pytest
import schemathesis
from hypothesis import example, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from accounts.parts.problems import Invalid
from drivethru.protocol.a2a_tasks import TaskView
from drivethru.protocol.cards import read_card
from drivethru.protocol.questions import check_answers
from drivethru.protocol.verdicts import Trouble
from drivethru.sdk import CardError, QuestionSpec
from marketplace.manifest import files, validate
from tests.support.site import ROOT
from tests.support.upstreams import SHORTAGE

SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=12)
)
JSON = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)
DEMO = files.Document(ROOT / "marketplace/demo/manifest.yaml", {"AGENTS": "https://agents.example"}).data
PARTIAL = {"action": {"selected": ["partial"]}}
CARD = {
    "name": "Shop",
    "url": "/rpc",
    "supportedInterfaces": [{"url": "/a", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
    "capabilities": {
        "streaming": True,
        "extensions": [{"uri": "urn:drivethru:v1", "params": {"skills": {"a": {"effect": "read"}}}}],
    },
    "skills": [{"id": "a", "tags": ["t"], "inputSchema": {"type": "object"}}],
}
MESSAGE = {
    "messageId": "m",
    "parts": [{"text": "a"}, {"data": {"drivethru/question": SHORTAGE}}, {"file": {"uri": "u"}}],
}
TASK = {
    "task": {
        "id": "t",
        "status": {"state": "input-required", "message": MESSAGE},
        "artifacts": [{"artifactId": "a", **MESSAGE}],
    }
}


def places(value):
    for key, each in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(each)


@st.composite
def damaged(draw, original):
    value = copy.deepcopy(original)
    for _ in range(draw(st.integers(1, 2))):
        every = list(places(value))
        holder, key = every[draw(st.integers(0, len(every) - 1))]
        holder[key] = draw(JSON)
    return value


@pytest.mark.once
@given(damaged(DEMO))
@example(DEMO)
def test_a_manifest_is_valid_or_each_problem_has_a_place(data):
    try:
        assert len(validate.validate(data, [], peers=True).organizations) == len(data["organizations"])
    except Invalid as invalid:
        assert data != DEMO
        assert invalid.problems
        assert all(problem.location[0] == "organizations" for problem in invalid.problems)


@pytest.mark.once
@given(
    st.dictionaries(st.text("abc", min_size=1), st.text() | st.sampled_from(["${A}", "$${A}", "no", "1e3", "007", "~"]))
)
def test_exported_text_reads_back_as_it_was(tmp_path, values):
    (path := tmp_path / "m.yaml").write_bytes(files.dump(values).encode())
    assert files.Document(path, {"A": "leaked"}).data == values


@pytest.mark.once
@given(damaged(CARD))
@example(CARD)
def test_a_card_imports_with_all_of_its_skills_or_is_refused(card):
    try:
        skills = read_card(json.dumps(card).encode(), "https://agent.example/").skills
    except CardError:
        assert card != CARD
    else:
        assert len(skills) == len(card["skills"] or [])


@pytest.mark.once
@given(damaged(TASK))
@example(TASK)
def test_an_agents_reply_is_read_or_named_as_bad(event):
    try:
        (task := TaskView()).take(event)
        assert all(part.keys() <= {"text", "data", "file"} for part in task.reply())
        assert task.question().items
    except Trouble:
        assert event != TASK


@pytest.mark.once
@given(damaged(SHORTAGE), damaged({"action": {"selected": ["partial"], "other": ""}}) | st.just(PARTIAL))
@example(SHORTAGE, PARTIAL)
def test_an_accepted_answer_picks_only_what_was_offered(question, answers):
    try:
        spec = QuestionSpec.model_validate(question)
        assert set(check_answers(spec, answers)["action"].get("selected", [])) <= {
            each.id for each in spec.items[0].options
        }
    except ValueError:
        assert (question, answers) != (SHORTAGE, PARTIAL)


def test_every_socket_frame_gets_an_answer(world):
    id = world.bot.call(world.desk, message="ask")["questions"][0]["id"]
    frame = {
        "type": "question.answer",
        "id": id,
        "ref": 1,
        "answers": {"action": {"selected": ["no"]}},
        "remember": {"when": {}},
        "note": "",
    }
    with world.bot.socket() as socket:

        @settings(max_examples=60)
        @given(damaged(frame))
        def check(sent):
            socket.send(json.dumps(sent))
            while (reply := json.loads(socket.recv(20)))["type"] not in ("ok", "error"):
                pass
            assert (reply["ref"], reply.get("code") != "internal_error") == (sent["ref"], True)

        check()


@pytest.mark.slow
def test_schemathesis_finds_no_500_and_no_reply_that_breaks_the_schema(world):
    """Nothing that it makes up is dialled: keys that name an upstream are taken out of each body."""
    call = world.buying.call(world.front, message="ask")
    schema = schemathesis.openapi.from_url(f"{world.site.url}/api/v1/schema")
    ids = {"calls": call["id"], "questions": call["questions"][0]["id"], "conversations": call["conversation_id"]}

    def without_upstreams(value):
        if isinstance(value, dict):
            return {
                k: without_upstreams(v) for k, v in value.items() if k not in ("a2a", "mcp_servers", "model", "webhook")
            }
        return [without_upstreams(each) for each in value] if isinstance(value, list) else value

    operations = [each.ok() for each in schema.get_all_operations()]
    for operation in sorted(operations, key=lambda each: (each.method == "delete", -len(each.path))):

        @settings(max_examples=15)
        @given(operation.as_strategy())
        def check(case):
            real = {
                "org": world.buyer,
                "agent": "purchasing",
                "customer": world.seller,
                "id": ids.get(case.path.split("/")[3]),
            }
            case.path_parameters = {key: real.get(key) or value for key, value in (case.path_parameters or {}).items()}
            case.body = without_upstreams(case.body)
            if isinstance(case.body, dict) and "target" in case.body:
                case.body |= {"target": world.front, "wait": 0}
            headers = {"Authorization": f"Bearer {world.buying.key}"}
            case.call_and_validate(headers=headers, checks=[not_a_server_error, response_schema_conformance])

        check()
    assert len(operations) > 50
