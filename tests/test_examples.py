"""The examples run as their own first lines say. Models are scripted, and Open-Meteo is a stand-in on loopback."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import pytest
from starlette.responses import JSONResponse

from drivethru.sdk import Agent
from tests.support.models import ScriptedModel, use
from tests.support.services import until
from tests.support.site import ROOT

EXAMPLES = ROOT / "examples"
pytestmark = [pytest.mark.once, pytest.mark.slow]


async def open_meteo(request):
    """As its API answers: no `results` key for an unknown name, and 400 with a `reason` for a bad parameter."""
    query = request.query_params
    if request.url.path.endswith("/v1/search"):
        towns = {"Lisbon": 38.72, "Nowhere": 999}
        found = [
            {"id": 1, "name": name, "latitude": towns[name], "longitude": -9.13, "country": "Portugal"}
            for name in towns
            if name == query["name"]
        ]
        return JSONResponse({"generationtime_ms": 0.5} | ({"results": found} if found else {}))
    if abs(float(query["latitude"])) > 90:
        return JSONResponse({"error": True, "reason": "Latitude must be in range of -90 to 90°."}, 400)
    days, names = int(query["forecast_days"]), query["daily"].split(",")
    daily = {"time": [f"2030-01-0{day + 1}" for day in range(days)]} | {name: [17.5] * days for name in names}
    return JSONResponse({"daily_units": dict.fromkeys(names, "°C"), "daily": daily})


def hotel(seen):
    if seen.result and seen.result.get("error"):
        return seen.result["error"]["message"]
    if not seen.result and "table" in seen.last:
        return use("restaurant_book_table", guests=int(re.search(r"\d+", seen.last)[0]))
    if seen.result:
        return seen.result["result"]["text"] or str(seen.result["result"]["data"])
    if "meteo_forecast" in seen.tools:
        return use("meteo_forecast", place="Lisbon", days=2)
    return use("ask", target="example/weather", message=seen.last) if "pack" in seen.last else "Oslo."


def test_the_concierge_delegates_weather_and_its_cases_pass(site, upstreams, tmp_path):
    model, meteo = ScriptedModel(upstreams, hotel).manifest(), upstreams.handler(open_meteo)
    env = {"MODEL": model["name"], "LLM_URL": model["base_url"], "LLM_KEY": "none", "PYTHON": sys.executable}
    assert site.run("apply", EXAMPLES / "concierge", env=env | {"EXAMPLE": str(EXAMPLES / "concierge")}).code == 0
    urls = {"GEOCODING_URL": f"{meteo}/v1/search", "FORECAST_URL": f"{meteo}/v1/forecast"}
    site.apply({"slug": "example", "agents": [{"slug": "weather", "mcp_servers": [{"name": "meteo", "env": urls}]}]})

    assert site.command("eval", EXAMPLES / "concierge/cases.yaml").endswith("3 of 3 cases passed.\n")
    compared = site.command("eval", EXAMPLES / "concierge/cases.yaml", "--variant", "control", "--variant", "trial")
    assert compared.count("3 of 3 cases passed.") == 2
    owner = site.client("example/owner@hotel.example")
    said = [owner.call("example/concierge", message=f"A table for {n}.", wait=60)["result"]["text"] for n in (9, 4)]
    assert ("table" in said[0], said[1]) == (True, "Only 3 seats are free tonight.")
    assert owner.ok("GET", "/organizations/example/agents/concierge/experiment")["winner"] is None
    assert "17.5" in owner.call("example/concierge", message="What do I pack?", wait=60)["result"]["text"]
    errors = [
        owner.call("example/weather", "meteo_forecast", {"place": place})["error"]["message"]
        for place in ("Atlantis", "Nowhere")
    ]
    assert ("No place is called Atlantis" in errors[0], "Latitude must be" in errors[1]) == (True, True)


def test_an_eval_sends_no_order_answers_questions_and_fails_with_the_reasons(world, upstreams, tmp_path):
    def script(seen):
        if seen.result:
            return seen.result.get("words") or seen.result["error"]["message"]
        order = use("call_tool", target=world.desk, name="order", arguments={"quantity": 1})
        return (
            order if seen.last == "Order" else use("ask_question", topic="size", items=[{"id": "a", "text": "Which?"}])
        )

    brain, bindings = f"{world.buyer}/brain", [{"drive_thru": world.desk, "capabilities": ["order"]}]
    world.change(brain, model=ScriptedModel(upstreams, script).manifest(), bindings=bindings)
    world.change(world.desk, standing_approvals=[{"capability": "order", "caller": world.buyer}])
    cases = [
        {"name": "orders", "message": "Order", "calls": [f"{world.desk}:order"]},
        {"name": "asks", "message": "Hm", "asks": [{"about": "size", "answer": "Large"}], "reply_contains": ["large"]},
        {
            "name": "wrong",
            "message": "Order",
            "never_calls": [world.desk],
            "asks": [{"about": "size"}],
            "reply_contains": ["Oslo"],
        },
    ]
    (path := tmp_path / "cases.yaml").write_text(json.dumps({"agent": brain, "cases": cases}))
    ran = world.site.run("eval", path)
    assert (ran.code, world.shop.orders) == (1, [])
    assert ran.out.splitlines()[:3] == [
        "pass  orders",
        "pass  asks",
        f"FAIL  wrong   called {world.desk}; did not ask about size; the reply lacks 'Oslo'",
    ]


@contextmanager
def connected(site, script, address, capability):
    owner, (organization, slug) = site.client("pallets/owner@pallets.example"), address.split("/")
    env = os.environ | {"DRIVETHRU_KEY": site.client(address).key}
    with subprocess.Popen([sys.executable, EXAMPLES / script, site.url], env=env) as process:
        try:
            path = f"/organizations/{organization}/agents/{slug}/capabilities"
            until(lambda: any(each["name"] == capability and not each["gone"] for each in owner.all(path)), 60)
            yield owner
        finally:
            process.kill()


def test_the_supplier_and_the_langgraph_graph_each_ask_a_question(site):
    site.command("apply", EXAMPLES / "supplier/manifest.yaml")
    assert len((EXAMPLES / "supplier/supplier.py").read_text().splitlines()) < 30
    with connected(site, "supplier/supplier.py", "pallets/supplier", "order_pallets") as owner:
        call = owner.call("pallets/supplier", "order_pallets", {"quantity": 30})
        owner.answer(call["questions"][0], "cap")
        assert owner.ended(call)["result"]["data"] == {"ordered": 20}
    site.apply({"slug": "pallets", "agents": [{"slug": "refunds", "connected": True}]})
    with connected(site, "langgraph/refunds.py", "pallets/refunds", "refund") as owner:
        call = owner.call("pallets/refunds", "refund", {"amount": 5})
        owner.answer(call["questions"][0], "credit")
        assert owner.ended(call)["result"]["data"] == {"amount": 5, "method": "credit"}


def test_the_coordinator_joins_two_agents(upstreams):
    billing, support = Agent("billing"), Agent("support")
    billing.capability(name="get_invoice", effect="read")(lambda customer: {"owed": len(customer)})
    support.capability(name="open_tickets", effect="read")(lambda customer: [f"{customer}: printer"])
    urls = [upstreams.mount(each.asgi()) for each in (billing, support)]
    ran = subprocess.run(
        [sys.executable, EXAMPLES / "coordinator/coordinator.py", *urls, "acme"], capture_output=True, check=True
    )
    assert json.loads(ran.stdout) == {"invoice": {"owed": 4}, "tickets": ["acme: printer"]}


@pytest.mark.skipif(
    "REAL_MODEL_URL" not in os.environ, reason="Opt in with REAL_MODEL_URL, as docs/hosted-agents.md says."
)
def test_a_real_model_speaks_the_same_wire_format(world):
    model = {"name": f"openai:{os.environ.get('REAL_MODEL', 'default')}", "base_url": os.environ["REAL_MODEL_URL"]}
    world.change(f"{world.buyer}/brain", model=model, instructions="Reply with one short sentence.")
    conversation = None
    for text in ("Say hello.", "Say goodbye."):
        call = world.buying.ended(
            world.buying.call(f"{world.buyer}/brain", message=text, conversation_id=conversation), 300
        )
        conversation = call["conversation_id"]
        assert call["status"] == "completed", call["error"]
        assert call["result"]["text"].strip()
        assert call["usage"]["input_tokens"] > 100


def test_the_basket_remembers_each_conversation(site):
    site.command("apply", EXAMPLES / "supplier/manifest.yaml")
    site.apply(
        {"slug": "pallets", "agents": [{"slug": "basket", "connected": True, "sandbox": "self", "honours_tests": True}]}
    )
    owner = site.client("pallets/owner@pallets.example")
    with connected(site, "basket/basket.py", "pallets/basket", "chat"):
        first = owner.call("pallets/basket", message="nails")
        second = owner.call("pallets/basket", message="glue", conversation_id=first["conversation_id"])
        other = owner.call("pallets/basket", message="tape", test=True)
    assert [each["result"]["text"] for each in (second, other)] == ["So far: nails, glue.", "So far: tape."]


def test_a_buyers_own_tests_pass_without_django(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]")
    run = "import sys, pytest; sys.exit(pytest.main(sys.argv[1:]) or 'django' in sys.modules)"
    command = [sys.executable, "-c", run, "-c", tmp_path / "pytest.ini", "--rootdir", tmp_path, EXAMPLES / "buyer"]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    ran = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, "4 passed" in ran.stdout) == (0, True), ran.stdout
