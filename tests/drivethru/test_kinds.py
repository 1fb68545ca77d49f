"""A kind of upstream needs only its own file, the registry and the map of backends."""

import re

import pytest

from delegation.runner import backend_loader
from drivethru.kinds import KINDS
from tests.support.site import ROOT

pytestmark = pytest.mark.once


def test_every_kind_has_a_backend():
    assert KINDS.keys() == backend_loader.BACKENDS.keys()


def test_nothing_compares_the_name_of_a_kind():
    name = rf"""["']({"|".join(KINDS)})["']"""
    comparison = re.compile(rf"(kind|runtime)(__in)?(\.name)? ?(==?|!=|in|not in) ?[(\[]?{name}")
    folders = ("accounts", "drivethru", "delegation", "marketplace", "templates")
    sources = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in (".py", ".html")]
    assert comparison.search('upstream.kind != "mcp"')
    assert [path for path in sources if "migrations" not in path.parts and comparison.search(path.read_text())] == []


def test_a_toy_kind_is_applied_exported_shown_and_called(new_site, tmp_path):
    site = new_site()
    (tmp_path / "sitecustomize.py").write_text("import tests.support.toy_kind")
    site.env["PYTHONPATH"] = f"{tmp_path}:{ROOT}"
    parrot = {"name": "polly", "phrase": "Pieces of eight"}
    agent = {"slug": "perch", "parrots": [parrot | {"password": "cracker"}]}
    owner = {"email": "owner@ship.example", "role": "owner"}
    site.apply({"slug": "ship", "members": [owner], "agents": [agent]})
    person = site.start().client("ship/owner@ship.example")
    assert person.ok("GET", "/organizations/ship/agents/perch")["parrots"] == [parrot]
    call = {"target": "ship/perch", "capability": "polly_speak", "wait": 20}
    assert person.ok("POST", "/calls", call)["result"]["text"] == "Pieces of eight 7"
    pages = site.signed_in("owner@ship.example")
    assert "Talking parrot" in pages.get("/agents/new/").text
    assert "Saved: password" in pages.get("/agents/ship/perch/settings/").text
    form = pages.get("/agents/ship/perch/settings/servers/polly/").text
    assert "Pieces of eight" in form and "cracker" not in form
