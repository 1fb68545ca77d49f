"""A call's changes as a stream of A2A events. The call goes on whether or not anyone reads them."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from delegation.engine import waiting
from delegation.serializers import a2a
from drivethru.protocol.parts import Part, append_chunk
from marketplace.a2a.session import Session, Shown
from marketplace.lib.concurrency import bus
from marketplace.lib.database import async_db
from marketplace.lib.ids import new_id

_WRAPPERS = {"task": "task", "status-update": "statusUpdate", "artifact-update": "artifactUpdate"}


def wrapped(kind: str, body: dict[str, Any], version: str) -> dict[str, Any]:
    return {_WRAPPERS[kind]: body} if version == "1.0" else {"kind": kind, **body}


async def events(
    session: Session, shown: Shown, hints: bus.Listener, *, past_question: bool = False
) -> AsyncGenerator[dict[str, Any]]:
    """Until the call ends or asks. With `past_question`, one that is asking already is followed once it goes on."""
    call, version = shown.call, session.version
    ids = {"taskId": call["id"], "contextId": shown.context}
    streamed: dict[str, list[Part]] = {}

    def status(body: dict[str, Any], *, final: bool = False) -> dict[str, Any]:
        return wrapped(
            "status-update", ids | {"status": body} | ({"final": final} if version == "0.3" else {}), version
        )

    def artifact(index: int, parts: list[Part], **flags: bool) -> dict[str, Any]:
        body = a2a.artifact(parts, version) | ({"artifactId": f"{a2a.REPLY}-{index + 1}"} if index else {})
        return wrapped("artifact-update", ids | {"artifact": body, **flags}, version)

    # A client stops reading at a task that has ended, so that one comes whole.
    yield wrapped("task", a2a.task(call, shown.context, version, artifacts=bool(call["finished_at"])), version)
    if call["finished_at"]:
        yield status(a2a.status(call, shown.context, version), final=True)
        return
    while past_question and call["status"] == "input_required" and call["questions"] == shown.call["questions"]:
        if bus.is_leaving:
            break
        await hints.next(60)
        call = await async_db.run(waiting.read, session.actor, call["id"])
    async with aclosing(waiting.changes(session.actor, call, hints)) as changes:
        async for latest, hint in changes:
            if hint is None and latest["status"] == "running" and latest["waiting_on"] != call["waiting_on"]:
                yield status(a2a.status(latest, shown.context, version))
            elif hint and hint["type"] == "progress":
                said = a2a.message(str(new_id()), "agent", [{"text": hint["text"]}], call["id"], shown.context, version)
                yield status({"state": a2a.state("working", version), "message": said})
            elif hint and (hint["artifact"] in streamed or not hint["append"]):  # One joined midway comes whole below.
                if not hint["append"]:
                    streamed[hint["artifact"]] = []
                append_chunk(streamed[hint["artifact"]], hint["parts"])
                yield artifact(list(streamed).index(hint["artifact"]), hint["parts"], append=hint["append"])
            call = latest
    whole, sent = (
        call["result"]["parts"] if call["result"] else [],
        [part for each in streamed.values() for part in each],
    )
    if whole and whole[: len(sent)] != sent:
        yield artifact(0, whole, append=False, lastChunk=True)
    elif whole[len(sent) :]:
        yield artifact(len(streamed), whole[len(sent) :], append=False, lastChunk=True)
    yield status(a2a.status(call, shown.context, version), final=True)
