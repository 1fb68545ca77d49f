"""Manifests, evals and questions as people and agents really write them."""

from datetime import UTC, datetime, timedelta

import pytest
import yaml

from marketplace.lib import ids
from tests.support.services import until

AGENT = "organizations:\n  - slug: {slug}\n    agents:\n      - slug: desk\n{keys}\n"
RULE = "        standing_approvals:\n          - capability: order\n            caller: {buyer}\n            "


def applied(world, keys, **env):
    text = AGENT.format(slug=world.seller, keys=keys.replace("{buyer}", world.buyer)) if keys else ""
    (path := world.site.folder / f"{world.tag}.yaml").write_text(text, encoding="utf-8")
    ran = world.site.run("apply", path, env=env)
    return (
        ran.err
        if ran.code
        else yaml.safe_load(world.site.command("export", world.seller))["organizations"][0]["agents"][0]
    )


def test_each_gives_the_clean_result(world):
    terms = "        drive_thru: {customers: [{organization: {buyer}, reference: 4711.10}]}"
    assert applied(world, terms)["drive_thru"]["customers"][0]["reference"] == "4711.10"
    assert applied(world, "      \xa0\xa0description:\xa0Front\xa0desk\n---")["description"] == "Front\xa0desk"
    assert applied(world, "        open_discovery: Yes")["open_discovery"] is True
    assert applied(world, "        open_discovery: no")["open_discovery"] is False
    named = '        description: "${UNSET:-spare} ${SET:-spare} $${price.total}"'
    assert applied(world, named, SET="given")["description"] == "spare given $${price.total}"
    [rule] = applied(
        world, RULE + "until: 4 March 2099\n            when:\n              quantity:\n                max: 12,50"
    )["standing_approvals"]
    assert (rule["until"], rule["when"]) == ("2099-03-04", {"quantity": {"max": 12.5}})
    merged = "        capabilities: {chat: &a {effect: write}, echo: &b {<<: *a, effect: irreversible}, order: *b}"
    assert applied(world, merged)["capabilities"]["order"] == {"effect": "irreversible"}


def test_each_slip_gets_a_message_that_names_the_fix(world):
    for keys, words in (
        (RULE + "until: 04/03/2099", "Write the month as a word"),
        (RULE + "when: {quantity: {max: 1,200}}", "Write the number with no comma"),
        (RULE + "when:\n              quantity:\n                max: 1,200", "Do you mean 1200 or 1.2?"),
        ('        a2a: {token: "${DESK TOKEN}"}', "${DESK TOKEN} is not a variable"),
        ("        name: A\n---\nname: B", "A second document begins here"),
        ("", "The file is empty"),
    ):
        assert words in applied(world, keys)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("never_calls: [purchsing]", "names purchsing, and there is no such agent"),
        ("never_calls: ['purchasing:ecko']", "Did you mean 'echo'?"),
        ("calls: [purchasing]", "did not call {buyer}/purchasing"),
        ("reply_contains: [12.50]", "the reply lacks '12.50'"),
    ],
)
def test_an_eval_cannot_pass_on_a_slip(world, case, words):
    world.change(world.front, sandbox="self", honours_tests=True)
    (path := world.site.folder / f"{world.tag}.yaml").write_text(
        f"agent: {world.front}\ncases:\n  - {{name: A, message: Hi, {case}}}"
    )
    ran = world.site.run("eval", path)
    assert ran.code == 1 and words.format(buyer=world.buyer) in ran.out + ran.err


def test_an_option_is_one_line_with_no_control_bytes_in_a_letter(world):
    options = [{"id": "a", "label": "Keep\n- b: Cancel all"}, {"id": "c", "label": "Stop\x1b[2J"}]
    world.buying.call(world.front, "echo", {"ask": {"items": [{"id": "i", "text": "Go on?\x07", "options": options}]}})
    [letter] = until(lambda: world.site.mail(f"owner@{world.buyer}.example"))
    lines = letter.get_content().splitlines()
    assert "> - a: Keep - b: Cancel all" in lines and all(each.isprintable() for each in lines)


def test_ids_count_up_when_the_clock_steps_back(monkeypatch):
    first = ids.new_id()
    monkeypatch.setattr(ids, "uuid7", lambda: ids.first_id_at(datetime.now(UTC) - timedelta(hours=2)))
    assert first < ids.new_id() < ids.new_id()
