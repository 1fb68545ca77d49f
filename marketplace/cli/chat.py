"""`drivethru chat`. Replies go to standard output, and everything else to standard error."""

import asyncio
import itertools
import os
import re
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from drivethru.protocol.questions import check_answers, one_line, read_answer
from marketplace.lib.text import invisible_characters

if TYPE_CHECKING:
    from drivethru.sdk import Answers, Item, Question, RemoteAgent, Reply, StreamEvent

FAILED, UNANSWERED = 1, 3
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b]*(\x07|\x1b\\)?|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _show(text: str, *, err: bool = False, nl: bool = True) -> None:
    click.echo((invisible_characters.marked if err else str)(_ESCAPES.sub("", text)), err=err, nl=nl)


@contextmanager
def _spinner() -> Iterator[None]:
    done = threading.Event()

    def spin() -> None:
        for mark in itertools.cycle("|/-\\"):
            if done.wait(0.15):
                return
            click.echo(f"{mark}\b", err=True, nl=False)

    thread = threading.Thread(target=spin, daemon=True)
    if sys.stderr.isatty():
        thread.start()
    try:
        yield
    finally:
        done.set()
        if sys.stderr.isatty():
            thread.join()
            click.echo(" \b", err=True, nl=False)


def _read(prompt: str) -> str | None:
    if sys.stdin.isatty():
        click.echo(prompt, err=True, nl=False)
    line = sys.stdin.readline()
    return line.strip() if line else None


def _choose(question: "Question", item: "Item") -> "Answers":
    _show(f"\n{question.asked_by or 'The agent'} asks: {item.text}", err=True)
    if question.link:
        _show(f"Open: {question.link}", err=True)
    for number, option in enumerate(item.options, 1):
        _show(
            "  " + one_line(f"{number}. {option.label}" + (option.description and f" ({option.description})")), err=True
        )
    one, numbers = question.model_copy(update={"items": [item]}), {str(n): o.id for n, o in enumerate(item.options, 1)}
    while (line := _read("Your answer: ")) is not None:
        picked = [numbers.get(each) for each in line.replace(",", " ").split()]
        try:
            return check_answers(one, {item.id: {"selected": picked}} if all(picked) else read_answer(one, line) or {})
        except ValueError as error:
            _show(str(error), err=True)
    _show("The question is still open.", err=True)
    raise SystemExit(UNANSWERED)


async def _stream(events: "AsyncIterator[StreamEvent]") -> "tuple[Reply, str]":
    shown = ""
    while True:
        with _spinner():
            event = await anext(events)
        if event.reply:
            return event.reply, shown
        if event.kind == "chunk":
            _show(event.text, nl=False)
            shown += event.text
        elif event.text:
            _show(f"({event.text})", err=True)


async def _turn(agent: "RemoteAgent", message: str, session: str | None, test: bool) -> "Reply":
    from drivethru.protocol.parts import in_words

    reply, shown = await _stream(agent.send_stream(message, session_id=session, test=test or None))
    while reply.questions:
        question = reply.questions[0]
        answers = {id: answer for item in question.items for id, answer in _choose(question, item).items()}
        with _spinner():
            reply = await agent.answer(question, answers)
    words = in_words(reply.parts) if reply.status == "completed" else f"The call is {reply.status}."
    _show("" if words.replace("\n", "") == shown.replace("\n", "") else words.removeprefix(shown))
    if reply.test:
        _show("(This was a test call.)", err=True)
    return reply


async def _chat(url: str, message: str | None, test: bool) -> int:
    from drivethru.sdk import DriveThruError, RemoteAgent

    code, session = 0, None
    try:
        async with await RemoteAgent.connect(url, token=os.environ.get("DRIVETHRU_KEY")) as agent:
            for line in iter(lambda: _read("> "), None) if message is None else [message]:
                try:
                    if line:
                        reply = await _turn(agent, line, session, test)
                        session, code = reply.session_id, code if reply.status == "completed" else FAILED
                except DriveThruError as error:
                    if error.code == "unauthenticated":
                        raise
                    _show(f"Error: {error} ({error.code})", err=True)
                    code = FAILED
    except DriveThruError as error:
        _show(f"Error: {error} ({error.code}). Check the URL, and the key in DRIVETHRU_KEY.", err=True)
        return FAILED
    return code


@click.command()
@click.option("--url", required=True, metavar="AGENT_URL", help="The agent's address, or its card's.")
@click.option("--message", help="Send this and exit. Without it, each line of input is a message.")
@click.option("--test", is_flag=True, help="Make test calls, which place no real order.")
def chat(url: str, message: str | None, test: bool) -> None:
    """Talk to an agent with the key in DRIVETHRU_KEY. Exits with 1 on a failure, and 3 if a question is left open."""
    # Not asyncio.run, whose own handling of Ctrl-C would wait for the line that is being read.
    raise SystemExit(asyncio.new_event_loop().run_until_complete(_chat(url, message, test)))


COMMANDS = [chat]
