"""What searching the directory and an agent's knowledge costs, with the default model, and what idle schedules cost."""

import asyncio
import json
import pydoc_data.topics
import random
import re
from statistics import median

from benchmarks import callers, gateways
from benchmarks.callers import Caller
from benchmarks.gateways import Gateway
from benchmarks.processes import group

_WORDS = sorted(set(re.findall(r"[a-z]{3,}", pydoc_data.topics.topics["specialnames"].lower())))
"""Made-up text is drawn from these, which come with Python, so that no change here alters the load."""
_LISTINGS = """
import random
from django.db import transaction
from accounts.models import Agent
from drivethru.models import Listing, ListingState
from drivethru.search.listings import reindex
seller = Agent.objects.get(address="seller/echo").organization
with transaction.atomic():
    for n in range(Listing.objects.count(), %d):
        named = {"slug": f"l{n}", "name": f"Listed {n}", "address": f"seller/l{n}"}
        words = " ".join(random.Random(n).sample(%r, 20))
        agent = Agent.objects.create(organization=seller, description=words, **named)
        Listing.objects.create(agent=agent, state=ListingState.LIVE)
        reindex(agent)
"""
_EMBED = """
import time
from drivethru.models import Passage
from drivethru.search import embedding, embedding_model
deadline = time.monotonic() + 300
while not embedding_model.model():
    assert time.monotonic() < deadline, "The search model could not be loaded."
    time.sleep(0.1)
ids = list(Passage.objects.values_list("pk", flat=True))
for start in range(0, len(ids), 500):
    embedding.embed(embedding_model.model(), ids[start : start + 500])
"""
_SEARCH = """
import random, statistics
from accounts.models import Agent
from delegation.hosted import knowledge
def cost(slug, n):
    agent, query, start = Agent.objects.get(slug=slug), " ".join(random.Random(n).sample(%r, 6)), time.process_time()
    assert knowledge.search(agent, query, for_outsider=False)
    return (time.process_time() - start) * 1000
costs = zip(*((cost("small", n), cost("large", n)) for n in range(101)))
open(%r, "w").write(" and ".join(f"{statistics.median(each):.1f}" for each in costs))
"""


def words(seed: int, count: int) -> str:
    return " ".join(random.Random(seed).sample(_WORDS, count))


async def directory(echo: Gateway) -> str:
    """The two sizes are two sites, which take turns. Vectors are worked out beforehand."""
    async with callers.session() as http:
        with group() as small, group() as large:
            sites, costs = [], (list[float](), list[float]())
            for site, count in ((small, 1000), (large, 10_000)):
                gateway = gateways.ours(site, echo)
                gateways.execute(gateway, _LISTINGS % (count, _WORDS) + _EMBED)
                sites.append((site, Caller(http, gateway, gateway.person_key)))
            for round_ in range(14):
                for (site, caller), cost in zip(sites, costs, strict=True):
                    before = site.cpu_seconds()
                    for number in range(20):
                        found = await caller.rest(f"/directory?limit=20&q={words(round_ * 20 + number, 6)}")
                        assert len(found["results"]) > 10
                    cost.append((site.cpu_seconds() - before) * 50)
                await asyncio.sleep(3 * (round_ < 3))  # The model loads meanwhile.
            taken = " and ".join(f"{median(each[3:]):.0f}" for each in costs)
            return f"A search of 1,000 and 10,000 listings over REST | {taken} ms of CPU, in {large.megabytes():.0f} MB"


def knowledge(echo: Gateway) -> str:
    with group() as site:
        gateway, manifest = gateways.ours(site, echo), site.folder / "knowledge.yaml"
        model = {"name": "openai:none", "base_url": echo.url}

        def apply(slug: str, **document: str) -> None:
            agent = {"slug": slug, "model": model, "knowledge": [{"name": "handbook", **document}]}
            manifest.write_text(json.dumps({"organizations": [{"slug": "bench", "agents": [agent]}]}))
            gateways.command(gateway, "apply", str(manifest))

        for slug, count in (("small", 1000), ("large", 10_000)):
            apply(slug, text="\n\n".join(f"# Part {n}\n\n{words(n, 40)}" for n in range(count)))
        gateways.execute(gateway, _EMBED + _SEARCH % (_WORDS, str(site.folder / "costs")))
        return f"A search among 1,000 and 10,000 passages | {(site.folder / 'costs').read_text()} ms of CPU"


async def schedules(echo: Gateway) -> str:
    yearly = [{"name": f"s{n}", "cron": "0 0 29 2 *", "target": "hop1", "message": "Hello"} for n in range(100)]
    agents = [{"slug": f"a{n}", "connections": [{"agent": "hop1"}], "schedules": yearly} for n in range(100)]
    with group() as site:
        gateway, manifest, shares = gateways.ours(site, echo), site.folder / "schedules.yaml", []
        for listed in ([], agents):
            manifest.write_text(json.dumps({"organizations": [{"slug": "bench", "agents": listed}]}))
            gateways.command(gateway, "apply", str(manifest))
            await asyncio.sleep(5)
            before = site.cpu_seconds()
            await asyncio.sleep(30)
            shares.append(f"{(site.cpu_seconds() - before) / 30:.1%}")
    return f"An idle site with no schedule, and with 10,000 | {' and '.join(shares)} of a core"
