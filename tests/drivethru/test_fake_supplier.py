"""One contract, kept by `FakeSupplier` and by the real site. Behind the site, an agent plays the same scripts."""

import asyncio

import pytest
from pydantic import BaseModel

from drivethru.sdk import Agent, CallContext, CallFailed, Declined, DriveThruError, File, RemoteAgent
from drivethru.sdk.testing import FakeSupplier
from tests.support import patient

OPTIONS = {"all": "Ship it all", "half": "Ship half"}


class Placed(BaseModel):
    number: int


class Real:
    """`expect` takes the name of a `Script` method, as the fake's does."""

    def __init__(self, world, upstreams):
        self.world, self.address, self.scripts, self.taken, self.answers = world, f"{world.seller}/real", [], [], []
        agent = Agent("real")

        @agent.capability(effect="irreversible")
        async def order(call: CallContext, quantity: int) -> Placed:
            script = self.scripts.pop(0)
            self.taken.append((quantity, call.reference, call.test, call.files))
            if script == "asks":
                try:
                    self.answers.append(await call.ask("How much?", options=OPTIONS, topic="load"))
                except Declined:
                    self.answers.append(None)
            if script in ("fails", "is_lost"):
                raise CallFailed("Out of stock.", code="outcome_unknown" if script == "is_lost" else None)
            return Placed(number=7)

        url = upstreams.mount(agent.asgi(token="hush-hush")) + "/"
        rule = {"capability": "order", "caller": world.buyer, "when": {"quantity": {"max": 10}}}
        keys = {"a2a": {"url": url, "token": "hush-hush"}, "standing_approvals": [rule]}
        keys |= {"sandbox": "self", "honours_tests": True}
        world.change(self.address, drive_thru={"capabilities": ["order"]}, **keys)
        world.change(world.purchasing, bindings=[{"drive_thru": self.address, "capabilities": ["order"]}])
        self.url = f"{world.site.url}/agents/{self.address}/"

    def expect(self, script):
        """Returns the arguments that lead to it. A large order waits for a person."""
        self.scripts += [script] * (script != "is_rejected")
        return {"quantity": 99 if script in ("holds", "is_rejected") else 1}

    def decide(self, choice):
        self.world.selling.answer(self.world.selling.question(), choice)

    def connect(self):
        return RemoteAgent.connect(self.url, token=self.world.bot.key)


class Fake:
    def __init__(self, real):
        self.supplier = FakeSupplier(patient.get(f"{real.url}.well-known/agent-card.json").json())
        self.connect = self.supplier.connect

    def expect(self, name):
        script = self.supplier.on("order")
        if name == "asks":
            script.asks("How much?", options=OPTIONS, topic="load")
        if name in ("holds", "is_rejected"):
            script.holds()
        endings = {
            "fails": lambda: script.fails("Out of stock."),
            "is_lost": script.is_lost,
            "is_rejected": script.is_rejected,
        }
        endings.get(name, lambda: script.returns({"number": 7}))()
        return {"quantity": 1}

    def decide(self, choice):
        self.supplier.release()

    @property
    def taken(self):
        return [(each.arguments["quantity"], each.reference, each.test, each.files) for each in self.supplier.calls]

    @property
    def answers(self):
        return [each and each["choice"]["selected"][0] for call in self.supplier.calls for each in call.answers]


@pytest.fixture(params=["real", "fake"])
def far(request, world, upstreams):
    real = Real(world, upstreams)
    return real if request.param == "real" else Fake(real)


async def failure(work):
    with pytest.raises(DriveThruError) as raised:
        await work
    return type(raised.value).__name__, raised.value.code


async def test_results_retries_and_refusals(far):
    async with await far.connect() as desk:
        arguments = far.expect("returns")
        first, again = [
            await desk.invoke_capability("order", arguments, message_id="m", reference="PO-1") for _ in "12"
        ]
        assert (first.status, first.data, first.test, again.call_id) == (
            "completed",
            {"number": 7},
            False,
            first.call_id,
        )
        test = await desk.invoke_capability("order", far.expect("returns"), message_id="m", test=True)
        assert (test.test, far.taken) == (True, [(1, "PO-1", False, []), (1, None, True, [])])
        for code, work in (
            ("idempotency_conflict", desk.invoke_capability("order", {"quantity": 2}, message_id="m")),
            ("invalid_arguments", desk.invoke_capability("order", {"quantity": "two"})),
            ("invalid_arguments", desk.invoke_capability("order", {"quantity": 1, "colour": "red"})),
            ("capability_disabled", desk.invoke_capability("refund")),
            ("capability_disabled", desk.send("Hello", files=[File("a.txt", b"a")])),
            ("not_found", desk.invoke_capability("order", arguments, session_id=test.session_id)),
            ("not_found", desk.wait("unknown")),
            ("invalid_request", desk.cancel(first)),
        ):
            assert await failure(work) == ("Refused", code)
        for script, code in (("fails", "upstream_error"), ("is_lost", "outcome_unknown")):
            assert await failure(desk.invoke_capability("order", far.expect(script))) == ("CallFailed", code)


async def test_questions_waits_and_approvals(far):
    async with await far.connect() as desk:
        reply = await desk.invoke_capability("order", arguments := far.expect("asks"))
        [question] = reply.questions
        assert (reply.status, question.topic, [each.id for each in question.items[0].options]) == (
            "input_required",
            "load",
            [*OPTIONS],
        )
        busy = desk.invoke_capability("order", arguments, session_id=reply.session_id)
        assert await failure(busy) == ("Refused", "conversation_busy")
        assert await failure(desk.answer(question, "none")) == ("Refused", "invalid_answer")
        assert (await desk.answer(question, "half")).data == {"number": 7}
        reply = await desk.decline((await desk.invoke_capability("order", far.expect("asks"))).questions[0])
        assert (reply.status, far.answers) == ("completed", ["half", None])
        assert (await desk.cancel(await desk.invoke_capability("order", far.expect("asks")))).status == "canceled"

        held = await desk.invoke_capability("order", far.expect("holds"), wait=0)
        assert (held.status, bool(held.call_id), bool(held.session_id)) == ("running", True, True)
        await asyncio.to_thread(far.decide, "approve")
        assert (await desk.wait(held)).data == {"number": 7}
        held = await desk.invoke_capability("order", far.expect("is_rejected"), wait=0.1)
        await asyncio.to_thread(far.decide, "reject")
        assert await failure(desk.wait(held)) == ("CallFailed", "approval_denied")


async def test_a_script_must_fit_the_card(world, upstreams):
    supplier = Fake(Real(world, upstreams)).supplier
    async with await supplier.connect() as desk:
        with pytest.raises(AssertionError, match="no script"):
            await desk.invoke_capability("order", {"quantity": 1})
    with pytest.raises(ValueError, match="It has: order"):
        supplier.on("ordr")
    with pytest.raises(ValueError, match="number"):
        supplier.on("order").returns({"id": 7})
