"""What a handler knows of its call, and what it can do inside it."""

import asyncio
import logging
from collections.abc import Coroutine, Iterable, Mapping
from typing import Any, Protocol
from urllib.parse import quote
from uuid import uuid4

import httpx

from drivethru.protocol.errors import CallFailed, Declined, Refused
from drivethru.protocol.money import Price
from drivethru.protocol.questions import Answers, Item, Option, Question, QuestionSpec
from drivethru.sdk._site import request
from drivethru.sdk.replies import File, Reply


class _Running(Protocol):
    """What a context needs of the call that is being served."""

    id: str
    http: httpx.AsyncClient

    def report(self, text: str) -> None: ...

    async def ask(self, question: QuestionSpec) -> Answers | None: ...

    def beside(self, work: Coroutine[Any, Any, Reply]) -> asyncio.Task[Reply]: ...

    async def on_question(self, call: "CallContext", question: Question) -> Answers | None: ...


class PrivateRefusal(Refused):
    """It may name the agent's colleagues and suppliers, so if it is not caught, an outside caller is not told of it."""


class Task:
    """A call that runs by itself. Its questions go to `on_question` for as long as the starting call lasts."""

    def __init__(self, id: str, session_id: str, following: asyncio.Task[Reply]) -> None:
        self.id, self.session_id = id, session_id
        self._following = following

    async def result(self) -> Reply:
        return await asyncio.shield(self._following)


class CallContext:
    def __init__(self, run: _Running, context: dict[str, Any], message: str, files: list[File]) -> None:
        self._run, self._context = run, context
        self.message = message
        self.files = files
        self.call_id: str = context.get("call_id") or run.id
        self.conversation_id: str = context.get("conversation_id") or self.call_id
        """It is the same for every call of one conversation."""
        self.test: bool = context.get("test") is True
        """The call is a test, so it must change nothing that is real."""
        self.caller: str | None = context.get("caller")
        """An address, or None if the call did not come through Drive-Thru."""
        self.caller_domain: str | None = context.get("caller_domain")
        """A domain that the caller's organization has proved. It says who that is, and not what it may do."""
        self.trust: str = context.get("trust") or "unverified"
        self.outsider: str | None = context.get("outsider")
        self.customer_reference: str | None = context.get("customer_reference")
        self.reference: str | None = context.get("reference")
        """The buyer's own number for this order."""
        self.granted: list[str] = list(context.get("granted") or [])
        self.preferences: dict[str, Any] = dict(context.get("preferences") or {})

    async def progress(self, text: str) -> None:
        self._run.report(text)

    async def ask(
        self,
        text: str,
        *,
        options: Mapping[str, str | tuple[str, str]] | None = None,
        default: str | None = None,
        prices: Mapping[str, Price] | None = None,
        **more: Any,
    ) -> str:
        """Returns the chosen option's id or, with no options, the text. Raises `Declined` if there is no answer.

        An option is a label, or a label and a description. `more` takes `topic`, `facts`, `audience` and `expires_in`.
        `prices` has the order's new total for each option that changes it.
        """
        pairs = {id: (each, "") if isinstance(each, str) else each for id, each in (options or {}).items()}
        offered = [
            Option(id=id, label=label, description=description, price=(prices or {}).get(id))
            for id, (label, description) in pairs.items()
        ]
        id = "choice" if offered else "reply"
        if default is not None:
            more["default"] = {id: {"selected": [default]} if offered else {"other": default}}
        answer = (await self.ask_question(QuestionSpec(items=[Item(id=id, text=text, options=offered)], **more)))[id]
        return answer["selected"][0] if offered else answer["other"]

    async def ask_question(self, question: QuestionSpec) -> Answers:
        """Asks a question of any shape."""
        answers = await self._run.ask(question)
        if answers is None:
            raise Declined("Its question was declined.")
        return answers

    async def record_preference(self, key: str, value: Any) -> None:
        """Keeps something about this call's customer, or drops it with None."""
        path = f"/preferences/{quote(key, safe='')}"
        if value is None:
            await self._api("DELETE", path)
            self.preferences.pop(key, None)
        else:
            await self._api("PUT", path, {"value": value})
            self.preferences[key] = value

    async def post_update(
        self, text: str, *, status: str | None = None, data: Any = None, files: Iterable[File] = ()
    ) -> None:
        """Tells the buyer something about this order while it is open. Afterwards, use `Orders`."""
        body = {"text": text, "status": status, "data": data, "files": [each._part()["file"] for each in files]}
        await self._api("POST", f"/calls/{self.call_id}/updates", body, {"Idempotency-Key": str(uuid4())})

    async def delegate(
        self,
        target: str,
        message: str | None = None,
        *,
        capability: str | None = None,
        arguments: dict[str, Any] | None = None,
        files: Iterable[File] = (),
        session_id: str | None = None,
        reference: str | None = None,
        max_price: Price | None = None,
    ) -> Reply:
        """Calls another agent and waits for its reply, through any approvals and questions."""
        more = {"conversation_id": session_id, "reference": reference, "max_price": max_price, "wait": 30}
        return await self._follow(await self._start(target, message, capability, arguments, files, more))

    async def start_task(
        self,
        target: str,
        message: str | None = None,
        *,
        capability: str | None = None,
        arguments: dict[str, Any] | None = None,
        files: Iterable[File] = (),
        session_id: str | None = None,
        reference: str | None = None,
        max_price: Price | None = None,
    ) -> Task:
        """Calls another agent and returns at once."""
        more = {"conversation_id": session_id, "reference": reference, "max_price": max_price, "wait": 0}
        call = await self._start(target, message, capability, arguments, files, more)
        return Task(call["id"], call["conversation_id"], self._run.beside(self._follow(call)))

    async def _start(
        self, target: str, message: Any, capability: Any, arguments: Any, files: Iterable[File], more: dict[str, Any]
    ) -> Any:
        body = {"target": target, "message": message, "capability": capability, "arguments": arguments}
        body |= {"files": [file._part()["file"] for file in files], **more}
        body["max_price"] = more["max_price"] and more["max_price"].model_dump()
        # An order number tells a repeat by itself, also one from a later run, and a new key would override that.
        once = None if more["reference"] else {"Idempotency-Key": str(uuid4())}
        try:
            return await self._api("POST", "/calls", body, once)
        except Refused as refusal:
            is_private = self.outsider and refusal.code != "account_required"  # Only the outsider can mend that one.
            raise PrivateRefusal(refusal.message, code=refusal.code) if is_private else refusal from None

    async def _follow(self, call: dict[str, Any]) -> Reply:
        seen: set[str] = set()
        while call["status"] in ("running", "input_required"):
            held = [each for each in call["questions"] if (each["holder"] or {}).get("name") == call["caller"]]
            for each in held:
                if each["id"] not in seen and each["holder"]["kind"] == "agent":
                    seen.add(each["id"])
                    await self._settle(Question.model_validate(each))
            call = await self._api("GET", f"/calls/{call['id']}?wait=50")
        if call["error"]:
            raise CallFailed(call["error"]["message"], code=call["error"]["code"])
        parts = call["result"]["parts"] if call["result"] else []
        return Reply(call["status"], parts, [], call["conversation_id"], call["id"], call["test"])

    async def _settle(self, question: Question) -> None:
        answers = await self._run.on_question(self, question)
        try:
            if answers is not None:
                await self._api("POST", f"/questions/{question.id}/answer", {"answers": answers})
                return
        except Refused as error:
            logging.getLogger("drivethru.sdk").warning("The answer from on_question was not taken: %s", error)
        await self._api("POST", f"/questions/{question.id}/escalate", {})

    async def _api(self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None) -> Any:
        if not self._context.get("token"):
            raise Refused("This call did not come through Drive-Thru, so it has no call token.", code="forbidden")
        return await request(
            self._run.http, self._context["api_url"], self._context["token"], method, path, body, headers
        )
