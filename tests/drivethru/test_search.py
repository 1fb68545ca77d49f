"""Search by meaning and by words. The tests of meaning fetch the real model, and skip where it cannot be had."""

import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from tests.support.services import need, until
from tests.support.site import ROOT

EMBED = """
import time
from marketplace.cli import setup
setup.load_django()
from drivethru.search import embedding_model
while embedding_model.model() is None:
    time.sleep(0.1)
embedding_model.model().embed("Safety vests")
"""
MODEL = "Xenova/all-MiniLM-L6-v2"
LISTINGS = {
    "freight": ("Harbour Lines", "Books sea freight and tracks containers."),
    "flowers": ("Petal", "Delivers bouquets on the same day."),
    "tenki": ("天気予報", "東京の天気を調べます。"),
    "petals": ("Petal Petal Wholesale", "Petal supplies, petal by petal."),
}


def publisher(slug, listings, shop, **listing):
    agents = [
        {
            "slug": key,
            "name": name,
            "description": text,
            "a2a": {"url": shop.url},
            "drive_thru": {"capabilities": [], **listing},
        }
        for key, (name, text) in listings.items()
    ]
    return {"slug": slug, "agents": agents}


def found(client, query, **more):
    results = client.ok("GET", "/directory", params={"q": query, **more})["results"]
    return [each["target"].partition("/")[2] + "?" * each.get("weak_match", 0) for each in results]


def test_words_are_found_in_any_script_and_an_exact_name_comes_first(world):
    world.site.apply(publisher(f"words-{world.tag}", LISTINGS, world.shop, tags=[world.tag]))
    client, ours = world.site.client(), {"tag": world.tag}
    assert found(client, "Can you please help me to track a container?", **ours) == ["freight"]
    assert found(client, "東京の天気", **ours) == ["tenki"]
    assert found(client, " petal ", **ours) == ["flowers", "petals"]
    assert found(client, "sea urchin recipes for dinner", **ours) == ["freight?"]
    for query in ("?!*", "\0", "x" * 30_000):
        assert found(client, query, **ours) == []
        assert "No match" in client.get(f"{world.site.url}/", params={"q": query, **ours}).text


def test_a_model_that_cannot_be_loaded_is_named_once_and_words_serve(new_site, shop, tmp_path):
    site = new_site(SEARCH_MODEL=tmp_path).start()
    site.apply(publisher("fictional", LISTINGS, shop))
    assert "search model" not in site.log()
    until(lambda: found(site.client(), "containers") == ["freight"] and "words alone" in site.log())
    assert (found(site.client(), "containers"), site.log().count("words alone")) == (["freight"], 1)


def with_model(site, query, wanted):
    until(lambda: "words alone" in site.log() or wanted in found(site.client(), query)[:1], 180)
    if "words alone" in site.log():
        pytest.skip("The search model cannot be fetched from here.")


@pytest.mark.once
@pytest.mark.slow
def test_a_local_model_makes_no_request_and_leaves_no_device_id(tmp_path):
    try:
        folder = Path(hf_hub_download(MODEL, "tokenizer.json")).parent
        hf_hub_download(MODEL, "onnx/model.onnx")
    except OSError:
        pytest.skip("The search model cannot be fetched from here.")
    strace = need(shutil.which("strace"), "Install strace (on Debian: apt-get install strace).")
    (home := tmp_path / "home").mkdir()
    env = {"HOME": str(home), "DRIVETHRU_DATA_DIR": str(tmp_path / "data"), "DRIVETHRU_SEARCH_MODEL": str(folder)}
    command = [strace, "-f", "-e", "trace=socket", "-o", tmp_path / "trace", sys.executable, "-c", EMBED]
    subprocess.run(command, env=env, cwd=ROOT, check=True, timeout=120)
    assert (re.findall(r"socket\(AF_INET,.*", (tmp_path / "trace").read_text()), list(home.iterdir())) == ([], [])


@pytest.mark.once
def test_meaning_finds_what_shares_no_word_and_what_is_hidden_changes_nothing(new_site, shop):
    site = new_site(SEARCH_MODEL=MODEL).start()
    site.apply(publisher("fictional", LISTINGS, shop))
    with_model(site, "send roses to a florist", "flowers")
    queries = ("ship cargo by sea", "roses", "petal containers")
    before = [found(site.client(), each) for each in queries]
    hidden = {f"h{n}": (f"Cargo {n}", "Ship cargo and roses by sea, in containers.") for n in range(5)}
    site.apply(publisher("hidden", hidden, shop, visibility="private"))
    assert [found(site.client(), each) for each in queries] == before and before[0][0] == "freight"


@pytest.mark.once
def test_peoples_own_words_find_the_right_service(new_site, shop, samples):
    described = json.loads((samples / "search/listings.json").read_text())
    slugs, site = {name: f"s{n}" for n, name in enumerate(described)}, new_site(SEARCH_MODEL=MODEL).start()
    listings = {slugs[name]: (name, text) for name, text in described.items()}
    site.apply(publisher("fictional", listings | {"flowers": LISTINGS["flowers"]}, shop))
    with_model(site, "send roses to a florist", "flowers")
    site.apply(publisher("fictional", listings, shop), prune=True, accept=True)
    client, queries = site.client(), list(csv.DictReader((samples / "search/queries.csv").read_text().splitlines()))
    answers = [
        (slugs[each["Tool"]], [one.rstrip("?") for one in found(client, each["Query"], limit=5)]) for each in queries
    ]
    first, five = (sum(right in best[:count] for right, best in answers) / len(answers) for count in (1, 5))
    print(f"Of {len(answers)} queries, {first:.1%} have the right service first, and {five:.1%} in the first five.")
    assert first >= 0.5 and five >= 0.8
