"""An annotated function as a capability."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import or_
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic_core import to_jsonable_python

from drivethru.protocol import schema_validation, schemas
from drivethru.protocol.errors import CallFailed
from drivethru.protocol.parts import Part
from drivethru.sdk.context import CallContext
from drivethru.sdk.replies import File, Reply

Run = Callable[[CallContext, dict[str, Any]], Awaitable[list[Part]]]


@dataclass(frozen=True)
class Handler:
    name: str
    description: str
    effect: str | None
    """None if its author did not say."""
    input_schema: dict[str, Any] | None
    run: Run
    idempotent: bool = False
    examples: tuple[str, ...] = ()
    interruptible: bool = False
    """A cancel may stop it midway: it is async, and it is chat or only reads."""
    output_schema: dict[str, Any] | None = None


async def invoke(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """A plain function runs in a thread, so that it holds up no other call."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    result = await asyncio.to_thread(function, *args, **kwargs)
    return await result if inspect.isawaitable(result) else result


def parts_of(result: Any) -> list[Part]:
    """Text, a file, a delegate's reply, anything that is JSON, or a tuple of those."""
    match result:
        case None:
            return []
        case str():
            return [{"text": result}]
        case File():
            return [result._part()]
        case Reply():
            return result.parts
        case tuple():
            return [part for each in result for part in parts_of(each)]
    return [{"data": to_jsonable_python(result, inf_nan_mode="null")}]


def _data_types(hint: Any) -> list[Any]:
    """The types in a return annotation that `parts_of` sends as data."""
    if get_origin(hint) in (tuple, Union, UnionType):
        return [each for inner in get_args(hint) for each in _data_types(inner)]
    return [] if hint in (str, File, Reply, Any, NoneType, Ellipsis, tuple) else [hint]


def result_schema(function: Callable[..., Any]) -> dict[str, Any] | None:
    """The schema of the data that the function returns, if its annotation says."""
    if types := _data_types(get_type_hints(function, include_extras=True).get("return", Any)):
        with suppress(PydanticUserError):
            return TypeAdapter(reduce(or_, types)).json_schema(mode="serialization")
    return None


def check_takes(function: Callable[..., Any], *names: str) -> None:
    """Refuses a handler that could not be called with these arguments."""
    _check_returns(function)
    try:
        inspect.signature(function).bind(*names)
    except TypeError as error:
        raise TypeError(f"{_name(function)} must take ({', '.join(names)}): {error}.") from None


def _name(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", function))


def _check_returns(function: Callable[..., Any]) -> None:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{_name(function)} must return its result, and not yield. Use call.progress for news.")


def _check_capability(function: Callable[..., Any], contexts: list[str], schema: dict[str, Any] | None) -> None:
    _check_returns(function)
    signature = inspect.signature(function)
    for each in signature.parameters.values():
        if each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL):
            raise TypeError(f"{_name(function)} gets its arguments by name, so it cannot take {each}.")
    if stated := schemas.properties(schema):
        try:
            signature.bind(**dict.fromkeys([*contexts, *stated]))
        except TypeError as error:
            raise TypeError(f"{_name(function)} does not fit its input_schema: {error}.") from None


def bind(function: Callable[..., Any], schema: dict[str, Any] | None) -> tuple[dict[str, Any], Run]:
    """The function's input schema, and how to run it on arguments that are checked against that."""
    hints, parameters = get_type_hints(function, include_extras=True), inspect.signature(function).parameters
    contexts = [n for n in parameters if hints.get(n) is CallContext or (n == "call" and n not in hints)]
    _check_capability(function, contexts, schema)
    named = {n: each for n, each in parameters.items() if n not in contexts and each.kind != each.VAR_KEYWORD}
    # Fields are numbered and aliased, so that a parameter may be called `json`, `schema` or `copy`.
    fields: dict[str, Any] = {
        f"p{index}": (hints.get(name, Any), Field(... if each.default is each.empty else each.default, alias=name))
        for index, (name, each) in enumerate(named.items())
    }
    model = create_model(function.__name__, __config__=ConfigDict(extra="forbid"), **({} if schema else fields))

    async def run(call: CallContext, arguments: dict[str, Any]) -> list[Part]:
        try:
            if schema:
                if problem := schema_validation.violation(schema, arguments):
                    raise CallFailed(f"The arguments do not fit: {problem}.", code="invalid_arguments")
            else:
                checked = model.model_validate(arguments)
                arguments = {name: getattr(checked, f"p{index}") for index, name in enumerate(named)}
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise CallFailed(f"The arguments do not fit. {problems}.", code="invalid_arguments") from None
        return parts_of(await invoke(function, **dict.fromkeys(contexts, call), **arguments))

    return schema or model.model_json_schema(), run
