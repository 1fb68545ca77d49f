"""An annotated function as a capability."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, get_type_hints

import jsonschema
from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic_core import to_jsonable_python
from referencing import Registry

from drivethru.sdk._parts import Part
from drivethru.sdk.context import CallContext
from drivethru.sdk.errors import CallFailed
from drivethru.sdk.replies import File, Reply

Run = Callable[[CallContext, dict[str, Any]], Awaitable[list[Part]]]


@dataclass(frozen=True)
class Handler:
    name: str
    description: str
    effect: str
    input_schema: dict[str, Any] | None
    run: Run
    idempotent: bool = False
    examples: tuple[str, ...] = ()
    interruptible: bool = True
    """A function in a thread cannot be stopped."""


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


def bind(function: Callable[..., Any], schema: dict[str, Any] | None) -> tuple[dict[str, Any], Run]:
    """The function's input schema, and how to run it on arguments that are checked against that."""
    hints, parameters = get_type_hints(function, include_extras=True), inspect.signature(function).parameters
    contexts = [n for n in parameters if hints.get(n) is CallContext or (n == "call" and n not in hints)]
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
                jsonschema.validate(arguments, schema, registry=Registry())
            else:
                checked = model.model_validate(arguments)
                arguments = {name: getattr(checked, f"p{index}") for index, name in enumerate(named)}
        except jsonschema.ValidationError as error:
            raise CallFailed(f"The arguments do not fit: {error.message}.", code="invalid_arguments") from None
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise CallFailed(f"The arguments do not fit. {problems}.", code="invalid_arguments") from None
        return parts_of(await invoke(function, **dict.fromkeys(contexts, call), **arguments))

    return schema or model.model_json_schema(), run
