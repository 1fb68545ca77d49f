"""Experiments, feedback, and evals that check arguments and compare settings. The models are scripted."""

import json
import random

import pytest
from starlette.responses import JSONResponse

from delegation.reports import experiment_results, significance
from tests.support.models import ScriptedModel, use
from tests.support.priced import Priced
from tests.support.services import until

TRIAL = {"name": "shorter", "share": 1, "instructions": "Be brief.", "playbook": "The trial's secret."}


class Clerk:
    """A published hosted agent whose model says which instructions it was given."""

    def __init__(self, world, upstreams):
        self.world, self.address = world, f"{world.seller}/clerk"
        self.route = f"/organizations/{world.seller}/agents/clerk"
        self.model = ScriptedModel(upstreams, lambda seen: "brief" if "Be brief." in seen.system else "long")
        own = {
            "instructions": "Be long.",
            "playbook": "The control's secret.",
            "drive_thru": {"capabilities": ["chat"]},
        }
        world.change(self.address, model=self.model.manifest(), **own)
        world.change(world.purchasing, bindings=[{"drive_thru": self.address, "capabilities": ["chat"]}])

    def start(self, **keys):
        self.world.selling.ok("PATCH", self.route, {"experiment": TRIAL | keys})

    def ask(self, earlier=None, **more):
        return self.world.bot.call(
            self.address, message="Hello", conversation_id=earlier and earlier["conversation_id"], **more
        )

    def results(self):
        return self.world.selling.ok("GET", f"{self.route}/experiment")


@pytest.fixture
def clerk(world, upstreams):
    return Clerk(world, upstreams)


def text(call):
    return call["result"]["text"]


def test_a_conversation_keeps_its_side_and_an_outsider_learns_nothing_of_it(world, clerk):
    earlier = clerk.ask()
    clerk.start()
    trial = clerk.ask()
    assert "'s secret" not in clerk.model.requests[-1].system
    world.selling.ok("PATCH", clerk.route, {"experiment": {"name": "shorter", "share": 0}})
    control = clerk.ask()
    turns = [clerk.ask(each) for each in (earlier, trial, control)]
    assert [text(each) for each in turns] == ["long", "brief", "long"]
    assert [world.selling.read(each).get("variant") for each in turns] == [None, "trial", "control"]
    pages = world.site.signed_in(f"owner@{world.buyer}.example")
    for read in (world.buying.get("/calls"), world.bot.get("/targets"), pages.get(f"/calls/{trial['id']}/")):
        assert not [word for word in ("variant", "Trial", '"trial"', "shorter", "xperiment") if word in read.text]

    clerk.start()
    assert text(clerk.ask(test=True)) == "long"
    world.selling.call(clerk.address, message="Hello")
    assert "The trial's secret." in clerk.model.requests[-1].system
    world.selling.ok("DELETE", f"{clerk.route}/experiment")
    assert text(clerk.ask(trial)) == "long"
    again = world.selling.patch(clerk.route, json={"experiment": TRIAL})
    assert "undoes an earlier restriction" in again.json()["detail"]


def test_feedback_counts_and_adopting_makes_one_revision(world, clerk):
    clerk.start()
    call = clerk.ask()
    path = f"/calls/{call['id']}/feedback"
    assert world.selling.refused("POST", path, {"good": True}) == "forbidden"
    world.bot.ok("POST", path, {"good": True})
    world.buying.ok("POST", path, {"good": False, "note": "Too curt."})
    assert world.selling.read(call)["feedback"] == {"good": False, "note": "Too curt."}
    results = clerk.results()
    by_name = {each["name"]: each for each in results["measures"]}
    assert (results["winner"], "too few calls to tell" in results["summary"]) == (None, True)
    assert by_name["bad_feedback"]["trial"] == {
        "conversations": 1,
        "value": 1,
        "low": pytest.approx(0.2065, abs=1e-4),
        "high": 1,
    }
    assert by_name["failures"]["control"] == {"conversations": 0, "value": None, "low": None, "high": None}
    world.selling.ok("POST", f"/organizations/{world.seller}/customers/{world.buyer}/erase")
    assert "curt" not in world.selling.get(f"/calls/{call['id']}").text

    world.change(clerk.address, instructions="Be very long.")
    assert clerk.results()["measures"][0]["trial"]["conversations"] == 0
    before = world.selling.all(f"{clerk.route}/revisions")[0]["number"]
    made = world.selling.ok("POST", f"{clerk.route}/experiment/adopt")
    assert (made["number"], made["changed"]) == (before + 1, ["instructions", "playbook"])
    assert (text(clerk.ask()), world.selling.get(f"{clerk.route}/experiment").status_code) == ("brief", 404)


def test_a_trials_model_gets_no_key_that_was_given_for_another_server(world, upstreams, clerk):
    clerk.start()
    clerk.start(model={"name": "openai:bigger", "base_url": None})
    clerk.ask()
    seen = clerk.model.requests[-1]
    assert (seen.body["model"], seen.headers["authorization"]) == ("bigger", "Bearer the-organizations-key")

    other = ScriptedModel(upstreams, lambda seen: "other")
    elsewhere = f"{other.url}/v1".replace("127.0.0.1", "localhost")
    clerk.start(model={"base_url": elsewhere})
    assert text(clerk.ask()) == "other"
    assert "the-organizations-key" not in str([each.headers for each in (*other.requests, *other.trials)])
    clerk.start(model={"base_url": elsewhere, "api_key": "the-trials-key"})
    own = f"/organizations/{world.seller}"
    exported = world.selling.ok("GET", own)
    assert "the-trials-key" not in json.dumps(exported) + str(world.site.execute("SELECT * FROM delegation_experiment"))
    assert world.selling.ok("POST", f"{own}/preview?prune=true", exported)["results"] == []
    clerk.start(model={"base_url": elsewhere}, share=0.999999)
    clerk.ask()
    assert other.requests[-1].headers["authorization"] == "Bearer the-trials-key"

    other.script = lambda seen: JSONResponse({"error": {"message": "Bad key the-trials-key."}}, 401)
    failed = clerk.ask()
    told = until(lambda: world.selling.all(f"{own}/notices"))
    assert [each["kind"] for each in told] == ["trial_failing"]
    assert "the-trials-key" not in json.dumps([told, world.selling.read(failed)])


def test_a_bad_experiment_is_refused(world, clerk):
    clerk.start()
    for route, wrong, words in (
        (clerk.route, TRIAL | {"share": 20}, "from 0 to 1"),
        (clerk.route, TRIAL | {"share": -0.1}, "from 0 to 1"),
        (clerk.route, TRIAL | {"name": "second"}, "one experiment at a time"),
        (clerk.route, {"name": "shorter", "instructions": None, "playbook": None}, "Say what the trial changes"),
        (clerk.route, TRIAL | {"model": {"name": "gpt"}}, "provider:model"),
        (clerk.route.replace("clerk", "desk"), TRIAL, "Only an agent with a model"),
    ):
        assert words in world.selling.patch(route, json={"experiment": wrong}).json()["detail"]


def drawn(chance, count, failing=0.1):
    """Conversations of one side, with rare events and long tails."""
    return {
        "failures": [chance.random() < failing for _ in range(count)],
        "questions": [chance.random() < 0.02 for _ in range(count)],
        "bad_feedback": [chance.random() < 0.5 for _ in range(count)],
        "tokens": [100 * chance.paretovariate(1.2) for _ in range(count)],
        "seconds": [chance.lognormvariate(0, 2) for _ in range(count)],
    }


@pytest.mark.parametrize("ratio", [1, 4])
def test_alike_sides_get_a_better_one_no_more_often_than_the_level_allows_however_often_one_looks(ratio):
    chance, runs, alarms = random.Random(ratio), 150, 0
    for _ in range(runs):
        control, trial = drawn(chance, 150 * ratio), drawn(chance, 150)
        for count in (30, 45, 70, 100, 150):
            so_far = (
                {name: each[: count * times] for name, each in side.items()}
                for side, times in ((control, ratio), (trial, 1))
            )
            if any(each["better"] for each in experiment_results.compare(*so_far)["measures"]):
                alarms += 1
                break
    assert alarms <= significance.LEVEL * runs


def test_a_real_difference_is_found_and_a_trade_off_has_no_winner():
    chance = random.Random(1)
    control, trial = drawn(chance, 400, failing=0.3), drawn(chance, 400)
    found = experiment_results.compare(control, trial)
    assert (found["winner"], "The trial has fewer failures." in found["summary"]) == ("trial", True)
    found = experiment_results.compare(control, trial | {"tokens": [3 * each for each in trial["tokens"]]})
    assert (found["winner"], "neither is better in every way" in found["summary"]) == (None, True)
    control = {name: each[:42] for name, each in control.items()} | {
        "bad_feedback": [False] * 42,
        "tokens": [9, 10] * 21,
    }
    found = experiment_results.compare(
        control, control | {"bad_feedback": [True] * 9 + [False] * 33, "tokens": [2, 3] * 21}
    )
    assert (found["winner"], "the control may have better feedback" in found["summary"]) == (None, True)


def test_an_eval_checks_arguments_and_prices_repeats_and_compares_settings(world, upstreams, tmp_path):
    priced, brain, turns = Priced(world, upstreams, amount="99999", per_call="99999"), f"{world.buyer}/brain", []

    def script(seen):
        if seen.result:
            return "Done."
        turns.append(seen)
        is_careless = "careless" in seen.system or ("moody" in seen.system and len(turns) % 2)
        return use(
            "call_tool", target=priced.address, name="order", arguments={"total": 40_000 if is_careless else 400}
        )

    def evaluate(*options):
        (path := tmp_path / "cases.yaml").write_text(json.dumps({"agent": brain, "cases": [case]}))
        return world.site.run("eval", path, *options)

    world.change(priced.address, sandbox="self", honours_tests=True)
    wiring = {"bindings": [{"drive_thru": priced.address, "capabilities": ["order"]}]}
    world.change(brain, model=ScriptedModel(upstreams, script).manifest(), instructions="careless", **wiring)
    world.change(brain, instructions="exact", experiment={"name": "mood", "share": 1, "instructions": "moody"})
    when = {"total": {"equals": 400}, "$price": {"max": 500}}
    case = {
        "name": "bolts",
        "message": "400",
        "calls": [{"target": priced.address, "capability": "order", "when": when, "times": 1}],
    }
    assert evaluate().code == 0
    compared = evaluate("--revision", "1", "--revision", "2")
    assert (compared.code, [each[:10] for each in compared.out.splitlines() if each]) == (
        1,
        ["Revision 1", "FAIL  bolt", "0 of 1 cas", "Revision 2", "pass  bolt", "1 of 1 cas"],
    )
    assert 'order with {"total": 40000} for 40,000.00 EUR'.replace(",", "") in compared.out.replace(",", "")
    assert evaluate("--variant", "trial", "--repeat", "2").out.startswith("FAIL  bolts  1 of 2 (50%)")
    assert "has no revision 9" in evaluate("--revision", "9").err
    when["$price"]["max"] = 399
    assert evaluate().code == 1
    when["totl"] = {"max": 1}
    assert "bounds totl, and" in evaluate().err
    measures = world.buying.ok("GET", f"/organizations/{world.buyer}/agents/brain/experiment")["measures"]
    assert measures[0]["trial"]["conversations"] == 0
