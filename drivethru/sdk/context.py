"""What a handler knows of its call, and what it can do inside it."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote
from uuid import uuid4

import httpx

from drivethru.sdk.errors import CallFailed, Declined, Refused, Unreachable
from drivethru.sdk.questions import Answers, Item, Option, Question, QuestionSpec
from drivethru.sdk.replies import File, Reply

if TYPE_CHECKING:
    from drivethru.sdk._runs import Run

_OUTAGE_SECONDS = 300


class Task:
    """A call that runs by itself. Its questions go to `on_question` for as long as the starting call lasts."""

    def __init__(self, id: str, session_id: str, following: asyncio.Task[Reply]) -> None:
        self.id, self.session_id = id, session_id
        self._following = following

    async def result(self) -> Reply:
        return await asyncio.shield(self._following)


class CallContext:
    def __init__(self, run: "Run", context: dict[str, Any], message: str, files: list[File]) -> None:
        self._run, self._context = run, context
        self.message = message
        self.files = files
        self.call_id: str = context.get("call_id") or run.id
        self.caller: str | None = context.get("caller")
        """An address, or None if the call did not come through Drive-Thru."""
        self.trust: str = context.get("trust") or "unverified"
        self.outsider: str | None = context.get("outsider")
        self.customer_reference: str | None = context.get("customer_reference")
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
        **more: Any,
    ) -> str:
        """Returns the chosen option's id or, with no options, the text. Raises `Declined` if there is no answer.

        An option is a label, or a label and a description. `more` takes `topic`, `facts`, `audience` and `expires_in`.
        """
        pairs = {id: (each, "") if isinstance(each, str) else each for id, each in (options or {}).items()}
        offered = [Option(id=id, label=label, description=description) for id, (label, description) in pairs.items()]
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

    async def delegate(
        self,
        target: str,
        message: str | None = None,
        *,
        capability: str | None = None,
        arguments: dict[str, Any] | None = None,
        files: Iterable[File] = (),
        session_id: str | None = None,
    ) -> Reply:
        """Calls another agent and waits for its reply, through any approvals and questions."""
        return await self._follow(await self._start(target, message, capability, arguments, files, session_id, 30))

    async def start_task(
        self,
        target: str,
        message: str | None = None,
        *,
        capability: str | None = None,
        arguments: dict[str, Any] | None = None,
        files: Iterable[File] = (),
        session_id: str | None = None,
    ) -> Task:
        """Calls another agent and returns at once."""
        call = await self._start(target, message, capability, arguments, files, session_id, 0)
        return Task(call["id"], call["conversation_id"], self._run.beside(self._follow(call)))

    async def _start(
        self, target: str, message: Any, capability: Any, arguments: Any, files: Iterable[File], session: Any, wait: int
    ) -> Any:
        request = {"target": target, "message": message, "capability": capability, "arguments": arguments}
        request |= {"files": [file._part()["file"] for file in files], "conversation_id": session, "wait": wait}
        return await self._api("POST", "/calls", request, {"Idempotency-Key": str(uuid4())})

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
        return Reply(call["status"], parts, [], call["conversation_id"], call["id"])

    async def _settle(self, question: Question) -> None:
        answers = await self._run.on_question(self, question)
        try:
            if answers is not None:
                await self._api("POST", f"/questions/{question.id}/answer", {"answers": answers})
                return
        except Refused as error:
            self._run.log.warning("The answer from on_question was not taken: %s", error)
        await self._api("POST", f"/questions/{question.id}/escalate", {})

    async def _api(self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None) -> Any:
        """Every request here is safe to repeat, so it outlasts a restart of the site."""
        if not self._context.get("token"):
            raise Refused("This call did not come through Drive-Thru, so it has no call token.", code="forbidden")
        headers = {"Authorization": f"Bearer {self._context['token']}"} | (headers or {})
        for _ in range(_OUTAGE_SECONDS):
            try:
                url = self._context["api_url"] + path
                response = await self._run.http.request(method, url, json=body, headers=headers, timeout=70)
                if response.is_success:
                    return response.json() if response.content else None
                if response.status_code < 500:
                    ours = "problem+json" in response.headers.get("content-type", "")
                    problem = response.json() if ours else {"detail": f"The site replied {response.status_code}."}
                    raise Refused(problem["detail"], code=problem.get("code"))
            except httpx.TransportError:
                pass
            await asyncio.sleep(1)
        raise Unreachable("The site has not answered for five minutes.")
