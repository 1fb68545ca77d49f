"""A local system as a connected agent. Its calls go through the same backends as the site's, with no database."""

import asyncio
import base64
import logging
import re
import signal
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from ipaddress import ip_network
from itertools import count
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4, uuid5

import click
from django.conf import settings

from delegation.backends.base import Asked, Done, Failed, Job, Outcome
from delegation.runner import backend_loader
from drivethru import effects, kinds
from drivethru.kinds.base import UpstreamSettings
from drivethru.kinds.offers import CHAT, MAX_CAPABILITIES, Found, ImportedCapability
from drivethru.protocol import verdicts
from drivethru.protocol.cards import origin
from drivethru.protocol.errors import CallFailed, Declined, DriveThruError
from drivethru.protocol.names import aliases
from drivethru.protocol.openapi.documents import MAX_BYTES
from drivethru.protocol.verdicts import Sent, Trouble, Verdict
from drivethru.sdk import Agent, CallContext, File, Reply
from marketplace.lib.errors import Refusal
from marketplace.lib.http import outbound
from marketplace.lib.text import links
from marketplace.lib.validation import parsing

_SETTINGS = {
    "ALLOW_NETWORKS": [ip_network("0.0.0.0/0"), ip_network("::/0")],  # Whoever runs this has chosen the address.
    "MAX_REPLY_BYTES": 11 * 2**20,  # As base64, a file of this size still fits into the site's usual limit.
    "MAX_JSON_DEPTH": 60,
    "MAX_PROGRAMS": 32,
    **dict.fromkeys(("PUBLIC_URL", "OUTBOUND_PROXY", "OUTBOUND_CA_FILE"), ""),
}
_OPTIONS = re.compile(r"\b(server|prefix)(?=:)")
_TRIES = 3
_IMPORT_SECONDS = 90
_DRAIN_SECONDS = 30
_MOST_LISTED = 50


def local_source(key: str, entry: dict[str, Any]) -> UpstreamSettings:
    """The source that this entry would be under that key of a manifest."""
    settings.configure(**_SETTINGS)
    kind = next(each for each in kinds.servers() if each.key == key)
    assert kind.spec is not None
    given = {name: value for name, value in entry.items() if value}
    try:
        config = parsing.parse(kind.spec, given | {"name": "local"}).given() | {
            k: given[k] for k in ("args", "env") if k in given
        }
        kind.check(config)
    except Refusal as refusal:
        raise click.UsageError(_OPTIONS.sub(r"--\1", refusal.detail).replace("a server,", "--server,")) from None
    document = None
    if "file" in config:
        with Path(config["file"]).open("rb") as file:
            document = file.read(MAX_BYTES + 1)
    secrets = {name: config.pop(name) for name in kind.secrets if name in config}
    return UpstreamSettings(kind, "local", config, secrets, document=document)


class _Link:
    """Passes a backend's progress and questions on to the site."""

    def __init__(self, call: CallContext) -> None:
        self.call, self.remote, self.is_tied = call, dict[str, Any](), False
        self._telling: asyncio.Task[None] | None = None

    def progress(self, text: str) -> None:
        self._telling = asyncio.create_task(self.call.progress(text))

    async def ask(self, asked: Asked) -> dict[str, Any]:
        try:
            return {"answers": await self.call.ask_question(asked.question)}
        except Declined:
            return {"declined": True}


class _Bridge:
    def __init__(self, source: UpstreamSettings, backend: Any) -> None:
        self.source, self.backend, self.open_calls = source, backend, 0

    def capability(self, name: str, imported: ImportedCapability) -> Any:
        async def run(_drivethru_call: CallContext, **arguments: Any) -> Reply:
            self.open_calls += 1
            try:
                return await self._serve(
                    _job(self.source, name, imported, _drivethru_call, arguments), _Link(_drivethru_call)
                )
            finally:
                self.open_calls -= 1

        return run

    async def _attempt(self, job: Job, link: _Link) -> Outcome:
        try:
            outcome: Outcome = await self.backend.run(job, link)
        except Trouble as trouble:
            return trouble
        except Exception:
            logging.getLogger(__name__).exception("Call %s failed unexpectedly", job.call_id)
            return Trouble(verdicts.Ending.UNREADABLE, "The call could not be carried through.")
        return outcome

    async def _serve(self, job: Job, link: _Link) -> Reply:
        sent, tries, numbers = Sent(job.effect), 0, count()
        while True:
            match outcome := await self._attempt(job, link):
                case Done(parts):
                    return Reply("completed", parts)
                case Asked():
                    answer = await link.ask(outcome) | {"question_id": str(uuid5(job.call_id, str(next(numbers))))}
                    job, sent = replace(job, answer=answer, remote=dict(link.remote)), replace(sent, is_answer=True)
                case Failed(message, code):
                    raise CallFailed(self.source.redact(message), code=code)
                case Trouble():
                    is_patient = (tries := tries + 1) < _TRIES and outcome.retry_after <= 10
                    verdict = verdicts.judge(outcome.ending, sent, patient=is_patient)
                    if verdict is not Verdict.TRY_AGAIN:
                        words = (
                            f"{self.source.redact(outcome.message)} {verdicts.advice(verdict, outcome.ending, sent)}"
                        )
                        click.echo(f"{job.tool} failed. {words}", err=True)
                        raise CallFailed(words.strip(), code=verdict.value)
                    await asyncio.sleep(max(outcome.retry_after, verdicts.pause(tries)))


def _file(file: File) -> dict[str, Any]:
    where = {"url": file.url} if file.content is None else {"base64": base64.b64encode(file.content).decode()}
    return {"name": file.name, "media_type": file.media_type, **where}


def _job(
    source: UpstreamSettings, name: str, imported: ImportedCapability, call: CallContext, arguments: dict[str, Any]
) -> Job:
    known = ("call_id", "caller", "trust", "outsider", "customer_reference", "reference", "granted", "preferences")
    return Job(
        call_id=UUID(call.call_id),
        root_id=UUID(call.call_id),
        lease=uuid4(),
        source=source,
        tool=imported.name,
        effect=imported.effect or "irreversible",
        operation=imported.operation or {},
        message=call.message or None,
        arguments=arguments,
        files=[_file(each) for each in call.files],
        context={key: getattr(call, key) for key in (*known, "conversation_id", "test")} | {"capability": name},
        # A customer is an organization. Nobody knows which one an unknown outsider is, so it shares with none.
        customer=call.call_id
        if call.outsider == "unknown"
        else (call.outsider or "").partition("/")[0] + (" in a test" if call.test else ""),
    )


async def _inspect(source: UpstreamSettings, backend: Any) -> Found:
    try:
        found: Found = await asyncio.wait_for(backend.inspect(source), _IMPORT_SECONDS)
    except TimeoutError:
        raise click.ClickException(f"The {source.kind.noun} did not answer within {_IMPORT_SECONDS} seconds.") from None
    except (Trouble, DriveThruError) as error:
        raise click.ClickException(source.redact(error.message).replace("as the server", "with --server")) from None
    if found.count > MAX_CAPABILITIES:
        advice = " Choose some with --operation." if found.choices else ""
        raise click.ClickException(
            f"It offers {found.count:,} capabilities, and the limit is {MAX_CAPABILITIES:,}.{advice}"
        )
    return found


def _announce(source: UpstreamSettings, site: str, address: str, served: dict[str, ImportedCapability]) -> None:
    config = source.config
    where = config.get("command") or origin(config.get("server") or config["url"])
    counts = Counter(each.effect for each in served.values())
    summary = ", ".join(f"{counts[each]} {each}" for each in effects.EFFECTS if counts[each]) or "nothing"
    click.echo(f"Serving the {source.kind.noun} at {where} as {address} on {site}: {summary}.")
    for name, imported in list(served.items())[:_MOST_LISTED]:
        operation = f"  {imported.operation['method']} {imported.operation['path']}" if imported.operation else ""
        click.echo(f"  {name}  ({imported.effect}){operation}")
    if len(served) > _MOST_LISTED:
        click.echo(f"  and {len(served) - _MOST_LISTED:,} more")
    click.echo(f"Other organizations reach only what you publish, at {site}/agents/{address}/capabilities/")


async def serve(site: str, key: str, source: UpstreamSettings) -> None:
    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    logging.getLogger("drivethru.sdk").setLevel(logging.INFO)
    agent, backend = Agent(source.name), await backend_loader.backend(source.kind.name)
    bridge, prefix = _Bridge(source, backend), source.config.get("prefix")
    try:
        site = links.clean_url(site).rstrip("/")
        found = await _inspect(source, backend)
        agent._serves_api = any(each.operation for each in found.offers)
        for note in found.notes:
            click.echo(f"Warning: {note}", err=True)
        full = {f"{prefix}_{each.name}" if prefix else each.name: each for each in found.offers}
        names = aliases(list(full), {CHAT})
        served = {names[name]: imported for name, imported in full.items()}
        for name, imported in served.items():
            about: dict[str, Any] = {
                "effect": imported.effect,
                "input_schema": imported.input_schema or {"type": "object"},
            }
            about["output_schema"] = imported.output_schema
            add = agent.capability(name=name, description=imported.description, idempotent=imported.idempotent, **about)
            add(bridge.capability(name, imported))
        await agent.connect(site, key)
        _announce(source, site, agent.address, served)
        await _until_stopped(agent, bridge)
    except Refusal as refusal:
        raise click.UsageError(f"--site: {refusal.detail}") from None
    except DriveThruError as error:
        raise click.ClickException(error.message) from None
    finally:
        await agent.close()
        if sessions := sys.modules.get("delegation.backends.mcp_sessions"):
            await sessions.close_all()
        await outbound.close()


async def _until_stopped(agent: Agent, bridge: _Bridge) -> None:
    """A signal lets the open calls end first, since cutting an order off would leave it in doubt."""
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):
            loop.add_signal_handler(number, stopping.set)
    serving = asyncio.create_task(agent.serve_forever())
    await asyncio.wait([serving, asyncio.create_task(stopping.wait())], return_when=asyncio.FIRST_COMPLETED)
    if serving.done():
        return serving.result()
    stopping.clear()
    if bridge.open_calls:
        click.echo(f"Waiting up to {_DRAIN_SECONDS} s for {bridge.open_calls} open call(s). Stop it again to end now.")
    either = [asyncio.create_task(agent.drain()), asyncio.create_task(stopping.wait())]
    await asyncio.wait(either, timeout=_DRAIN_SECONDS, return_when=asyncio.FIRST_COMPLETED)
    click.echo("Stopped.")
