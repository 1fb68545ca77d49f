"""A freight desk, written on the official A2A SDK alone. It asks in plain text, as any stock agent would."""

import re

from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Role
from starlette.applications import Starlette

_DOLLARS_PER_KILO = {"lisbon": 1.10, "oslo": 1.45, "chicago": 0.60, "osaka": 2.30}
_CITIES = ", ".join(city.title() for city in _DOLLARS_PER_KILO)


class _Freight(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message
        task = context.current_task or new_task_from_user_message(context.message)
        if context.current_task is None:
            await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        mine = [each for each in (*task.history, context.message) if each.role == Role.ROLE_USER and each.parts]
        said = " ".join(each.parts[0].text for each in mine).lower()
        kilos, city = re.search(r"(\d{1,6})\s*(kg|kilo)", said), next((c for c in _DOLLARS_PER_KILO if c in said), None)
        if kilos and not city and context.current_task is None:
            await updater.requires_input(updater.new_agent_message([new_text_part(f"Where to? We serve {_CITIES}.")]))
            return
        reply = f"Give me a weight and a city, such as: 120 kg to Oslo. We serve {_CITIES}."
        if kilos and city:
            reply = f"{kilos[1]} kg to {city.title()} costs USD {40 + int(kilos[1]) * _DOLLARS_PER_KILO[city]:,.2f}."
        await updater.add_artifact([new_text_part(reply)])
        await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await TaskUpdater(event_queue, context.task_id or "", context.context_id or "").cancel()


def application(url: str) -> Starlette:
    chat = AgentSkill(
        id="chat", name="Chat", description="Ask what a shipment costs.", tags=["freight"], examples=["120 kg to Oslo"]
    )
    card = AgentCard(
        name="Freight quotes",
        description="Prices for pallets and parcels.",
        version="1",
        supported_interfaces=[AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")],
        capabilities=AgentCapabilities(streaming=True),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[chat],
    )
    handler = DefaultRequestHandler(_Freight(), InMemoryTaskStore(), card)
    return Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])
