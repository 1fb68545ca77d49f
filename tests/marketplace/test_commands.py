"""The `drivethru` command: manifests, keys, chat, backups and start-up."""

import os
import shutil
import socket
import subprocess
import sys
import textwrap

import pytest
import yaml

from tests.support import services
from tests.support.site import Client
from tests.support.upstreams import SHORTAGE
from tests.support.world import World


def written(tmp_path, text, encoding="utf-8", newline="\n"):
    path = tmp_path / "manifest.yaml"
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding=encoding, newline=newline)
    return path


def command(site, *args, stdin="", **env):
    """In a process of its own."""
    argv = [sys.executable, "-m", "marketplace", *map(str, args)]
    return subprocess.run(argv, env=site.env | env, input=stdin, capture_output=True, text=True, timeout=120)


def test_validate_lists_every_problem_with_its_place(site, tmp_path):
    path = written(
        tmp_path,
        """
        organizations:
          - slug: acme
            members: [{email: nobody, role: boss}]
            agents:
              - slug: a
                hold_secnds: 5
                connections: [{agent: a}, {agent: bb}]
              - slug: b
                connected: true
                a2a: {url: "ftp://x", token: "${NOT_SET}"}
                standing_approvals: [{capability: x, caller: y, when: {"a..b": {max: 1}}}]
                name: One
                name: Two
        """,
    )
    ran = site.run("validate", path)
    expected = [
        ":3: organizations[0].members[0].email: 'nobody' is not an email",
        ":3: organizations[0].members[0].role:",
        ":6: organizations[0].agents[0].hold_secnds: Unknown key 'hold_secnds'. Did you mean 'hold_seconds'?",
        ":7: organizations[0].agents[0].connections[0].agent: acme/a cannot be connected to itself",
        "connections[1].agent: There is no agent 'bb' in acme. Did you mean 'b'?",
        ":8: organizations[0].agents[1]: An agent has at most one runtime",
        ":10: organizations[0].agents[1].a2a.url: Give a full URL",
        "a2a.token: The environment variable NOT_SET is not set",
        "'a..b' is not a path",
        ":13: organizations[0].agents[1].name: This key is given twice",
        "10 problems",
    ]
    assert (ran.code, [each for each in expected if each not in ran.err]) == (1, [])


@pytest.mark.parametrize(
    ("text", "words"),
    [("a: [", "not valid YAML"), ("", "is empty"), ("- a", "starts with"), ("a: &a [*a]", "nests too deeply")],
)
def test_a_file_that_is_no_manifest_is_named_as_such(site, tmp_path, text, words):
    ran = site.run("validate", written(tmp_path, text))
    assert (ran.code, words in ran.err, "Traceback" in ran.err) == (1, True, False)


def test_validate_warns_of_rules_that_may_never_fire(world):
    rules = {
        "bindings": [{"drive_thru": world.desk, "capabilities": ["order"]}],
        "standing_approvals": [
            {"capability": "ordr", "target": world.desk},
            {"capability": "order", "target": "no/one"},
        ],
        "standing_answers": [{"asked_by": "x", "topic": "t", "answers": {"a": {"selected": ["Ship it now"]}}}],
    }
    ran = world.site.run("validate", world.site.manifest(world.organization("fictional", {"slug": "a", **rules})))
    assert ran.code == 0
    assert all(
        words in ran.err for words in ("Did you mean 'order'?", "no/one is neither", "looks like an option's label")
    )


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_manifest_as_people_save_and_type_it_gives_the_clean_result(world, tmp_path, encoding, newline):
    text = f"""
        organizations:
          - slug: " {world.buyer.upper()} "
            members: [{{email: " Member@{world.buyer}.Example", role: Admin}}]
            agents:
              - slug: Front
                description: |
                  Café
                  ${{WORD}} $${{HOME}}
                standing_answers: [{{asked_by: a, topic: t, answers: {{a: {{selected: [no, 007, true]}}}}}}]
        """
    assert world.site.run("apply", written(tmp_path, text, encoding, newline), env={"WORD": "two"}).code == 0
    exported = world.buying.ok("GET", f"/organizations/{world.buyer}")
    front = exported["agents"][0]
    assert (exported["members"][1]["role"], front["description"]) == ("admin", "Café\ntwo ${HOME}")
    assert front["standing_answers"][0]["answers"] == {"a": {"selected": ["no", "007", "true"]}}
    assert "$${HOME}" in world.site.command("export", world.buyer)


def test_a_failing_apply_changes_nothing_and_names_each_cause(world):
    before, down = world.site.command("export", world.buyer), f"http://127.0.0.1:{services.free_port()}/mcp"
    renamed = {"slug": "front", "name": "Renamed"}
    broken = {
        "slug": "new",
        "bindings": [{"drive_thru": world.desk, "capabilities": ["ordr"]}, {"drive_thru": "no/one"}],
    }
    ran = world.site.run("apply", world.site.manifest(world.organization(world.buyer, renamed, broken)))
    assert (ran.code, "Did you mean 'order'?" in ran.err, "no drive-thru no/one" in ran.err) == (1, True, True)
    unreachable = {"slug": "new", "mcp_servers": [{"name": "stock", "url": down}]}
    ran = world.site.run("apply", world.site.manifest(world.organization(world.buyer, renamed, unreachable)))
    assert (
        f"MCP server 'stock' of {world.buyer}/new could not be imported. The MCP server could not be reached" in ran.err
    )
    assert world.site.command("export", world.buyer) == before


def test_an_export_applies_again_unchanged_and_holds_no_secret(world, tmp_path, upstreams):
    rule = {
        "asked_by": world.desk,
        "topic": "t",
        "when": {"n": {"max": 1}},
        "answers": {"a": {"other": "x"}},
        "until": "2999-01-01",
    }
    world.change(
        world.purchasing, a2a={"token": "s3cret-token", "headers": {"X-Key": "s3cret-header"}}, standing_answers=[rule]
    )
    exported, audit = world.site.command("export", world.buyer), world.buying.all(f"/organizations/{world.buyer}/audit")
    world.site.command("apply", written(tmp_path, exported), "--prune")
    assert (world.site.command("export", world.buyer), world.buying.all(f"/organizations/{world.buyer}/audit")) == (
        exported,
        audit,
    )
    assert yaml.safe_load(exported)["organizations"][0]["agents"][1]["standing_answers"] == [rule]
    stored = b"".join(each.read_bytes() for each in world.site.folder.glob("data/db.sqlite3*"))
    assert "s3cret" not in exported + str(audit) + str(stored)

    world.buying.call(world.purchasing, "echo")
    assert world.shop.received[0].headers["authorization"] == "Bearer s3cret-token"
    elsewhere = world.shop.url.replace("127.0.0.1", "localhost")
    world.change(world.purchasing, a2a={"endpoint": f"{elsewhere}/rpc"})
    world.buying.call(world.purchasing, "echo")
    assert not {"authorization", "x-key"} & world.shop.received[1].headers.keys()


def test_only_prune_removes_and_a_slug_is_never_reused(world):
    front, smaller = world.as_(world.front), world.organization(world.buyer, world.agent("purchasing"))
    world.site.apply(smaller)
    assert front.all("/targets") and world.bot.all("/targets")
    world.site.apply(smaller, prune=True)
    assert (front.refused("GET", "/targets"), world.bot.all("/targets")) == ("unauthenticated", [])
    assert world.selling.call(world.desk, "echo")["status"] == "completed"
    assert (
        "never reused"
        in world.site.run("apply", world.site.manifest(world.organization(world.buyer, {"slug": "front"}))).err
    )


def test_rest_neither_runs_programs_nor_reads_the_environment(world):
    path = f"/organizations/{world.buyer}/agents/front"
    assert world.buying.refused("PATCH", path, {"mcp_servers": [{"name": "x", "command": "true"}]}) == "forbidden"
    assert world.buying.ok("PATCH", path, {"description": "${HOME}"})["description"] == "${HOME}"
    assert (
        world.buying.refused("DELETE", f"/organizations/{world.buyer}/members/owner@{world.buyer}.example")
        == "invalid_request"
    )


def test_keys_come_in_order_or_not_at_all(world):
    keys = world.site.command("key", "create", world.front, f"{world.buyer}/OWNER@{world.buyer}.example").split()
    assert [Client(world.site, key).all("/targets")[0]["via"] for key in keys] == ["connection", "member"]
    assert world.site.run("key", "create", world.front, f"{world.buyer}/nobody")[:2] == (1, "")


def test_chat_shows_menus_strips_escapes_and_sets_its_exit_code(world):
    def chat(*args, stdin="", key=world.bot.key):
        return command(
            world.site, "chat", "--url", f"{world.site.url}/agents/{world.desk}/", *args, stdin=stdin, DRIVETHRU_KEY=key
        )

    ran = chat(stdin="Hello\nask\n9\n2\n")
    assert (ran.returncode, ran.stdout, "2. Ship what is in stock" in ran.stderr) == (0, "done\ndone\n", True)
    assert world.shop.received[-1].text == "Ship what is in stock"
    SHORTAGE["items"][0]["text"], clean = "\x1b]0;title\x07\x1b[31mRed\x1b[0m\x9b", SHORTAGE["items"][0]["text"]
    try:
        ran = chat("--message", "ask")
    finally:
        SHORTAGE["items"][0]["text"] = clean
    assert (ran.returncode, f"{world.desk} asks: Red\n" in ran.stderr) == (3, True)
    ran = chat("--message", "Hi", key="wrong")
    assert (ran.returncode, ran.stdout, "DRIVETHRU_KEY" in ran.stderr) == (1, "", True)


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"DRIVETHRU_MAX_DEPTH": "deep"}, "DRIVETHRU_MAX_DEPTH is 'deep'. Set it to a whole number"),
        ({"DRIVETHRU_PUBLIC_URL": "example.com"}, "DRIVETHRU_PUBLIC_URL"),
        ({"DRIVETHRU_ALLOW_NETWORKS": "office"}, "List CIDRs"),
        ({"REDIS_URL": "redis://127.0.0.1:1"}, "also set DATABASE_URL and DRIVETHRU_SECRET_KEY"),
        ({"DRIVETHRU_DATA_DIR": os.devnull}, "Set DRIVETHRU_DATA_DIR"),
        ({"DRIVETHRU_SECRET_KEY": "another"}, "written with another secret key"),
    ],
)
def test_a_bad_setting_gets_one_line_that_names_the_fix(site, env, words):
    ran = command(site, "serve", "--port", "0", **env)
    assert (ran.returncode, words in ran.stderr, ran.stderr.count("\n")) == (1, True, 1)


def test_a_port_in_use_gets_one_line(site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ran = command(site, "serve", "--port", taken.getsockname()[1])
    assert (ran.returncode, ran.stderr.endswith("it is in use. Choose another with --port.\n")) == (1, True)


def test_only_a_command_that_starts_a_site_creates_one(new_site, tmp_path):
    site, missing, good = new_site(DATABASE_URL=""), tmp_path / "elsewhere", tmp_path / "copy.sqlite3"
    good.write_text("A good copy.")
    for args in (("backup", good), ("export", "acme"), ("key", "create", "acme/bot"), ("rotate-key",), ("doctor",)):
        ran = command(site, *args, DRIVETHRU_DATA_DIR=str(missing))
        assert (ran.returncode, f"There is no site in {missing}" in ran.stdout + ran.stderr) == (1, True), args
    assert (good.read_text(), missing.exists()) == ("A good copy.", False)
    assert command(site, "migrate", DRIVETHRU_DATA_DIR=str(missing)).returncode == 0


def test_a_backup_taken_while_serving_restores_under_a_rotated_key(new_site, shop, tmp_path):
    world = World(new_site(DATABASE_URL="", SECRET_KEY="old").start(), shop)
    world.change(world.desk, a2a={"token": "s3cret-token"})
    call = world.bot.call(world.desk, message="ask")
    world.site.command("backup", tmp_path / "copy.sqlite3")
    world.site.kill()

    restored = new_site(DATABASE_URL="", SECRET_KEY="new")
    shutil.copy(tmp_path / "copy.sqlite3", restored.folder / "data" / "db.sqlite3")
    assert command(restored, "rotate-key", DRIVETHRU_OLD_SECRET_KEYS="old").returncode == 0
    bot = Client(restored.start(), world.bot.key)
    bot.answer(bot.question(), "partial")
    assert (bot.ended(call)["status"], shop.received[-1].headers["authorization"]) == (
        "completed",
        "Bearer s3cret-token",
    )


def test_a_site_moves_from_sqlite_to_postgresql(new_site, shop):
    url = services.shared_postgres().new_database()
    world = World(new_site(DATABASE_URL="", SECRET_KEY="same").start(), shop)
    world.change(world.desk, a2a={"token": "s3cret-token"})
    call, exported = world.bot.call(world.desk, message="ask"), world.site.command("export", world.seller)
    world.site.kill()
    assert "Run: drivethru migrate" in command(world.site, "export", world.seller, DATABASE_URL=url).stderr

    moved, database = new_site(DATABASE_URL=url, SECRET_KEY="same"), world.site.folder / "data" / "db.sqlite3"
    moved.command("load-sqlite", database)
    assert "is not empty" in moved.run("load-sqlite", database).err
    bot = Client(moved.start(), world.bot.key)
    assert (bot.read(call), moved.command("export", world.seller)) == (call, exported)
    bot.answer(bot.question(), "partial")
    assert (bot.ended(call)["status"], shop.received[-1].headers["authorization"]) == (
        "completed",
        "Bearer s3cret-token",
    )
    World(moved, shop)  # New rows get ids that are free.
