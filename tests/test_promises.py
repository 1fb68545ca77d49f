"""What was released keeps working. As a script, this writes `docs/openapi.json` again.

Each folder under `stored` is a site as one release left it: a SQLite and a PostgreSQL dump, and what its keys read.
Add a folder for a release that adds migrations, and never change one.
"""

import json
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime

import pytest
from django.core.management import call_command

from tests.support.site import ROOT, Client, Site
from tests.support.stored import restored

OPENAPI = ROOT / "docs/openapi.json"


CRASH = """
import importlib, os, signal
from marketplace.cli import main
step = importlib.import_module("delegation.migrations.0004_safe_defaults").Upgrade
step.open_calls = lambda self: os.kill(os.getpid(), signal.SIGKILL)
main(["migrate"])
"""
READ = """
from marketplace.cli import setup
with setup.site():
    from drivethru.models import Upstream
    print([(each.config, each.secrets) for each in Upstream.objects.all()])
"""
TABLES = """
import json, re
from marketplace.cli import setup
with setup.site():
    from django.db import connection
    look, cursor = connection.introspection, connection.cursor()
    kinds = ("columns", "orders", "primary_key", "unique", "foreign_key", "check", "index")

    def conditions(table):
        if connection.vendor == "sqlite":
            cursor.execute("SELECT sql FROM sqlite_master WHERE tbl_name = %s AND sql IS NOT NULL", [table])
        else:
            cursor.execute(
                "SELECT indexdef FROM pg_indexes WHERE tablename = %s UNION ALL "
                "SELECT '\\"' || conname || '\\" ' || pg_get_constraintdef(oid) FROM pg_constraint "
                "WHERE conrelid = %s::regclass AND conname NOT LIKE '%%_check'",
                [table, table],
            )
        pattern = r' WHERE .*|\\w+" CHECK .*?(?=, CONSTRAINT|$)'
        found = [each for (sql,) in cursor.fetchall() for each in re.findall(pattern, sql)]
        # A restored dump casts each item of an array, where a new table casts the array as a whole.
        array = r"ANY .*?\\](\\)::text\\[\\])?"
        return [re.sub(array, lambda items: str(re.findall("'(.*?)'", items[0])), each) for each in found]

    print(json.dumps({
        table: sorted(
            conditions(table) +
            [str((c.name, c.type_code, c.display_size, c.null_ok)) for c in look.get_table_description(cursor, table)]
            + [str([each.get(kind) for kind in kinds]) for each in look.get_constraints(cursor, table).values()]
        )
        for table in look.table_names()
    }))
"""


def holds(now, then):
    """A later release may add fields."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("folder", sorted(ROOT.glob("tests/stored/*")), ids=lambda folder: folder.name)
def test_a_released_database_opens_whole(new_site, folder):
    site, then = restored(new_site, folder)
    site.command("migrate")
    site.start()
    for key, replies in {"key": then["replies"], **then.get("other_replies", {})}.items():
        reader = Client(site, then[key])
        for route, reply in replies.items():
            # A listing shows the gates that really apply, and a stock A2A agent's are those of its strictest skill.
            for listing in reply["results"] if route.startswith("/directory") else ():
                listing["capabilities"] = [
                    each | {"effect": "irreversible", "approval": "outsiders"} for each in listing["capabilities"]
                ]
            if route == "/organizations/buyer-second/budgets":
                reply["results"][0]["spent"] = "1016.25"  # It covers people too, and one of them had ordered for 11.00.
            assert holds(reader.ok("GET", route.format(month=f"{datetime.now(UTC):%Y-%m}")), reply), (key, route)


def test_a_new_database_has_the_tables_of_an_upgraded_one(new_site):
    upgraded, _ = restored(new_site, ROOT / "tests/stored/0.1")
    upgraded.command("migrate")
    new, old = (
        json.loads(subprocess.check_output([sys.executable, "-c", TABLES], env=each.env, cwd=ROOT))
        for each in (new_site(), upgraded)
    )
    differing = {(table, part) for table in new | old for part in {*new.get(table, [])} ^ {*old.get(table, [])}}
    assert differing == set()
    assert len(new["delegation_call"]) > 50
    assert sum(each.startswith(" WHERE ") for each in new["delegation_call"]) > 10


def test_the_upgrade_keeps_spending_and_secrets_and_says_what_changed(new_site):
    site, then = restored(new_site, ROOT / "tests/stored/0.1-safeguards")
    crashed = subprocess.run([sys.executable, "-c", CRASH], env=site.env, cwd=ROOT, capture_output=True)
    assert crashed.returncode == -signal.SIGKILL, crashed.stderr
    site.command("migrate")
    # Its notice quotes this error. It is read before the site starts, since the first sync writes a fresh one.
    assert "[secret]" in str(site.execute("SELECT last_error FROM drivethru_upstream"))
    seller, buyer = Client(site.start(), then["key"]), Client(site, then["buyer_key"])

    rules = seller.all("/organizations/seller/agents/desk/standing-approvals")
    assert ([each["spent"] for each in rules[0]["limits"]], rules[1]["rule"]["asleep"]) == ([2, 55], True)
    told = [
        (n["agent"], n["text"])
        for side, slug in ((seller, "seller"), (buyer, "buyer"))
        for n in side.all(f"/organizations/{slug}/notices")
    ]
    expected = {
        "seller/desk": ["stated the effect of echo", "chat, echo now has the effect", "names globex"],
        "seller/erp": ["inside those of report", "not working"],
        "seller/notes": ["once for each customer"],
        "seller/helper": ["gets from seller/erp only"],
        "buyer/bot": [
            "needs the approvals of its strictest",
            "The limit of buyer/bot on echo",
            "inside those of report",
        ],
    }
    assert [
        w for agent, each in expected.items() for w in each if not any(a == agent and w in t for a, t in told)
    ] == []
    assert [len(each["capabilities"]) for each in site.client("buyer/bot").all("/targets")] == [3, 2]

    stored = b"".join(each.read_bytes() for each in (site.folder / "data").glob("db.sqlite3*")).decode("latin-1")
    assert not re.findall(r"fictional-(?:query|argument)-secret", stored + site.command("export", "seller") + str(told))
    read = subprocess.run([sys.executable, "-c", READ], env=site.env, cwd=ROOT, capture_output=True, text=True).stdout
    assert all(f"fictional-{each}" in read for each in ("query-secret", "argument-secret", "bearer-token"))


def test_the_orders_of_release_0_2_go_on_under_the_rules_for_both_sides(new_site):
    site, then = restored(new_site, ROOT / "tests/stored/0.2")
    site.command("migrate")
    site.start()
    buyer, seller, bot = (Client(site, then[each]) for each in ("key", "seller_key", "agent_key"))
    orders = {each["reference"]: each for each in buyer.all("/calls")}

    def spent():
        return buyer.all("/organizations/buyer-second/budgets")[0]["spent"]

    def post(client, reference, **keys):
        client.ok("POST", f"/calls/{orders[reference]['id']}/updates", {"text": "About this order.", **keys})
        return client.read(orders[reference])

    assert post(seller, "PO-1", charged="150")["claim"]["side"] == "serving"
    assert (post(buyer, "PO-2", charged="56")["price"]["charged"], spent()) == ("440.00", "1016.25")
    assert (post(seller, "PO-2", charged="56")["claim"], spent()) == (None, "632.25")
    seller.ok("POST", f"/calls/{orders['PO-4']['id']}/settle", {"placed": False})
    assert spent() == "432.25"
    again = {"target": "seller-second/priced", "capability": "order", "reference": "PO-1"}
    assert bot.ok("POST", "/calls", again | {"arguments": orders["PO-1"]["arguments"]})["id"] == orders["PO-1"]["id"]
    assert bot.refused("POST", "/calls", again | {"capability": "look"}) == "capability_disabled"

    told = [
        each["text"]
        for side, slug in ((seller, "seller-second"), (buyer, "buyer-second"))
        for each in side.all(f"/organizations/{slug}/notices")
    ]
    expected = ("does not take quantity", "any number", "honours_tests", "has no binding", "no longer has its bindings")
    assert [words for words in (*expected, "has read another organization") if words not in str(told)] == []
    about_approvals = site.execute("SELECT detail FROM accounts_auditentry WHERE action = 'standing_approval.saved'")
    assert [json.loads(each).get("customers") for (each,) in about_approvals].count(["buyer-second"]) == 2
    pages = site.signed_in("owner@buyer-second.example")
    assert site.execute("SELECT 1 FROM accounts_notice WHERE kind = 'price_changed'")  # Nothing raises this kind now.
    assert pages.get("/notices/").status_code == 200
    assert {pages.get(f"/calls/{each['id']}/").status_code for each in orders.values()} == {200}


def test_the_upgrade_keeps_documents_and_names_those_that_came_from_files(new_site):
    site, then = restored(new_site, ROOT / "tests/stored/0.2")
    columns = "agent_id, name, audience, searchable_id, digest, file_digest, size, passages, updated_at, text"
    for number, (name, file_digest) in enumerate([("terms", "f"), ("typed", "")], 1):
        site.execute(f"INSERT INTO drivethru_searchable (id) VALUES ({number})")
        site.execute(
            f"INSERT INTO delegation_document ({columns}) SELECT id, '{name}', 'organization', {number}, 'd', "
            f"'{file_digest}', 5, 0, '2027-01-02 12:00:00', 'Kept.' FROM accounts_agent WHERE slug = 'priced'"
        )
    site.command("migrate")
    notices = Client(site.start(), then["seller_key"]).all("/organizations/seller-second/notices")
    [told] = [each["text"] for each in notices if "upload or apply again" in each["text"]]
    assert told.endswith(": terms.")
    assert site.execute("SELECT text, file_digest FROM delegation_document") == [("Kept.", "")] * 2


@pytest.mark.once
@pytest.mark.django_db
def test_no_migration_is_missing(capsys, settings):
    settings.MIGRATION_MODULES = {}
    call_command("makemigrations", "accounts", "drivethru", "delegation", check=True, dry_run=True)
    assert "No changes detected" in capsys.readouterr().out


@pytest.mark.once
def test_the_openapi_document_is_the_committed_one(site):
    assert site.client().ok("GET", "/schema") == json.loads(OPENAPI.read_text())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, closing(Site(scratch).start()) as running:
        OPENAPI.write_text(json.dumps(running.client().ok("GET", "/schema"), indent=1) + "\n")
