"""Running cases against an agent through the real engine, as test calls."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field

from accounts import access as accounts
from accounts.models import Agent
from accounts.principals import Principal
from delegation import access
from delegation.engine import answering, calls, questions
from delegation.engine.calls import Arrival
from delegation.engine.locking import locked
from delegation.engine.requests import AnswerRequest, CallRequest
from delegation.hosted import expected_calls, experiments, revisions
from delegation.hosted.expected_calls import ExpectedCall, NamedCall
from delegation.models import Call, Question, QuestionStatus, Variant
from delegation.money import approval_ledger
from drivethru import grants, kinds
from drivethru.protocol import schemas
from drivethru.protocol.parts import in_words
from drivethru.protocol.questions import question_in_words, read_answer
from marketplace.lib.database import async_db
from marketplace.lib.errors import Refusal, invalid
from marketplace.lib.validation.parsing import suggestion


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Expected(_Strict):
    about: str = Field(description="The question's topic, or words in its text.")
    answer: str | None = Field(default=None, description="An option's id or label, or free text. None declines.")

    def matches(self, question: Question) -> bool:
        return self.about.casefold() in f"{question.spec.topic} {question_in_words(question.spec)}".casefold()


class Case(_Strict):
    name: str
    message: str
    calls: list[ExpectedCall] = Field(default_factory=list)
    never_calls: list[NamedCall] = Field(default_factory=list)
    asks: list[Expected] = Field(default_factory=list)
    reply_contains: list[str] = Field(default_factory=list)


class Suite(_Strict):
    agent: str
    seconds: float = Field(default=120, gt=0)
    cases: list[Case] = Field(min_length=1)


def resolve_names(person: Principal, suite: Suite) -> None:
    """Gives each target its full address. A name that exists nowhere is refused, since no case could fail on it."""
    for case in suite.cases:
        for each in (*case.calls, *case.never_calls):
            each.target = _address(person, case, each)


def _address(person: Principal, case: Case, named: NamedCall) -> str:
    address = accounts.normal(named.target if "/" in named.target else f"{person.organization.slug}/{named.target}")
    agent = accounts.live_agents().filter(address=address).first()
    if agent is None:
        raise invalid(f"The case '{case.name}' names {named.target}, and there is no such agent.")
    known, is_ours = grants.capabilities(agent), agent.organization_id == person.organization.pk
    if named.capability is not None and named.capability not in known:
        hint = suggestion(named.capability, list(known)) if is_ours else ""
        raise invalid(f"The case '{case.name}' names {named.name}, and {address} has no such capability.{hint}")
    described = [
        schemas.properties(each.input_schema) for name, each in known.items() if named.capability in (None, name)
    ]
    taken = [approval_ledger.PRICE, *(name for each in described for name in each)]
    for path in (each for each in named.when if any(described) and not {each, each.partition(".")[0]} & {*taken}):
        hint = suggestion(path, taken) if is_ours else ""
        raise invalid(f"The case '{case.name}' bounds {path}, and {named.name} has no such argument.{hint}")
    return address


@dataclass(frozen=True)
class Setup:
    """The settings of the agent that the cases run against. By default those are its present ones."""

    variant: Variant | None = None
    revision: int | None = None

    def __str__(self) -> str:
        return f"revision {self.revision}" if self.revision else str(self.variant or Variant.CONTROL)


def setups(agent: Agent, numbers: Iterable[int], variants: Iterable[str]) -> list[Setup]:
    """Refuses a revision or a trial that the agent does not have, or that its tests would not reach."""
    found = [Setup(Variant.EARLIER, number) for number in numbers]
    found += [Setup(Variant.TRIAL) if each == Variant.TRIAL else Setup() for each in variants]
    for each in (each for each in found if each.variant):
        if not kinds.of(agent.runtime).is_hosted:
            raise invalid(f"{agent} has no model, so it has no {each} to run.")
        if agent.sandbox and not agent.is_own_sandbox:
            raise invalid(f"The tests of {agent} are served by {agent.sandbox}, so its own {each} cannot be run.")
        if each.revision and each.revision > (newest := revisions.current(agent).number):
            raise invalid(f"{agent} has no {each}. Its newest is {newest}.")
        if not (each.revision or experiments.running(agent)):
            raise invalid(f"{agent} has no experiment, so there is no trial to run.")
    return list(dict.fromkeys(found)) or [Setup()]


@dataclass
class _Progress:
    unasked: list[Expected]
    failures: list[str] = field(default_factory=list)


async def run_case(person: Principal, suite: Suite, case: Case, setup: Setup) -> list[str]:
    """What went wrong, which is nothing if the case passes."""
    request = CallRequest(target=suite.agent, message=case.message, test=True)
    arrival = Arrival(calls.EVAL, is_task=False, variant=setup.variant, revision=setup.revision)
    root, _ = await async_db.run(calls.start, person, request, arrival)
    progress = _Progress(list(case.asks))
    try:
        async with asyncio.timeout(suite.seconds):
            while not await async_db.run(_answer_and_run_timers, person, root.pk, progress):
                await asyncio.sleep(0.1)
    except TimeoutError:
        progress.failures.append(f"did not finish in {suite.seconds:g} seconds")
    finally:
        await async_db.run(calls.cancel, person, root.pk)
    return await async_db.run(_judge, person, root.pk, case, progress)


def _answer_and_run_timers(person: Principal, root_id: UUID, progress: _Progress) -> bool:
    """Runs this chain's timers and answers what reaches people. Returns whether the call has ended."""
    with locked(root_id) as chain:
        for question in chain.questions(Question.objects.filter(root_id=root_id, status=QuestionStatus.OPEN)):
            questions.run_timers(chain, question)
    for question in access.questions(person).filter(root_id=root_id, status=QuestionStatus.OPEN, held_by=None):
        if not access.answering_hop(person, question):
            continue
        expected = next((each for each in progress.unasked if each.matches(question)), None)
        if expected:
            progress.unasked.remove(expected)
        else:
            progress.failures.append(f"asked, unexpectedly: {question.spec.items[0].text}")
        answers: Any = read_answer(question.spec, expected.answer) if expected and expected.answer else None
        if expected and expected.answer and answers is None:
            progress.failures.append(f"did not offer the answer '{expected.answer}'")
        try:
            answering.answer(person, question.pk, AnswerRequest(answers=answers, decline=answers is None))
        except Refusal as refusal:
            progress.failures.append(refusal.detail)
    return not Call.objects.get(pk=root_id).is_open


def _judge(person: Principal, root_id: UUID, case: Case, progress: _Progress) -> list[str]:
    root, *below = access.calls(person).filter(root_id=root_id).order_by("id")
    reply = in_words(root.result or []).casefold()
    return [
        *progress.failures,
        *([f"failed: {root.error_private or root.error_message}"] if root.error_code else []),
        *expected_calls.failures(case.calls, case.never_calls, below),
        *(f"did not ask about {each.about}" for each in progress.unasked),
        *(f"the reply lacks '{words}'" for words in case.reply_contains if words.casefold() not in reply),
    ]
