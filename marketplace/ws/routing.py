"""The paths of the websockets."""

from typing import Any

from channels.generic.websocket import AsyncWebsocketConsumer
from channels.routing import URLRouter
from django.urls import re_path

from marketplace.ws.agent import AgentSocket
from marketplace.ws.events import EventSocket


class _Nothing(AsyncWebsocketConsumer):
    async def connect(self) -> None:
        await self.close()


_APPS: dict[str, Any] = {
    r"^ws/v1/events/?$": EventSocket.as_asgi(),
    r"^ws/v1/agent/?$": AgentSocket.as_asgi(),
    "": _Nothing.as_asgi(),
}
sockets: Any = URLRouter([re_path(pattern, app) for pattern, app in _APPS.items()])
