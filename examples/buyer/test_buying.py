"""A buyer's tests, with no site: pytest test_buying.py

`card.json` is the part that matters of {site}/agents/pallets/supplier/.well-known/agent-card.json.
"""

import asyncio
from pathlib import Path

import pytest
from buying import restock

from drivethru.sdk.testing import FakeSupplier


@pytest.fixture
def supplier():
    return FakeSupplier(Path(__file__).with_name("card.json"))


def order(supplier, quantity):
    async def run():
        async with await supplier.connect() as agent:
            return await restock(agent, quantity, "PO-1")

    return asyncio.run(run())


def test_a_large_order_is_split(supplier):
    options = {"split": "Ship in several loads", "cap": "Ship just 20"}
    supplier.on("order_pallets").asks("That is more than one load. Go on?", options=options).returns({"ordered": 30})
    assert order(supplier, 30) == "30 ordered."
    assert supplier.calls[0].answers == [{"choice": {"selected": ["split"]}}]


def test_a_retry_is_the_same_order(supplier):
    supplier.on("order_pallets").returns({"ordered": 5})
    assert order(supplier, 5) == order(supplier, 5) == "5 ordered."
    assert len(supplier.calls) == 1


def test_an_unknown_outcome_goes_to_a_person(supplier):
    supplier.on("order_pallets").is_lost()
    assert order(supplier, 5) == "Ask the supplier whether it was placed."


def test_a_quantity_in_words_is_refused(supplier):
    assert "do not fit" in order(supplier, "five")
