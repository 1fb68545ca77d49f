"""Plain values that describe an upstream: how to reach it, and what was found there."""

from dataclasses import dataclass, field
from fnmatch import fnmatch
from typing import Any

from drivethru.sdk.cards import origin

CHAT = "chat"
EFFECTS = ("read", "write", "irreversible")
"""From the weakest to the strongest."""
PROVIDERS = ("openai", "anthropic", "google")
SECRET_KEYS = ("token", "headers", "env", "api_key", "client_secret")


@dataclass(frozen=True)
class Source:
    kind: str
    """a2a, mcp, model or connected."""
    name: str = ""
    """An MCP server's name. An agent's runtime has none."""
    config: dict[str, Any] = field(default_factory=dict)
    secrets: dict[str, Any] = field(default_factory=dict, repr=False)
    facts: dict[str, Any] = field(default_factory=dict)
    """What the last import learned about how to call it."""
    id: int = 0

    @property
    def origins(self) -> tuple[str, ...]:
        """Everywhere that its secrets are sent."""
        config = self.config
        urls = (config.get("url"), config.get("endpoint") or config.get("url"), config.get("base_url"))
        provider = config.get("name", "").partition(":")[0]
        places = [origin(url or "") for url in (*urls, config.get("oauth", {}).get("token_url"))]
        return (*places, config.get("command", ""), provider)

    @property
    def label(self) -> str:
        return f"MCP server '{self.name}'" if self.kind == "mcp" else "A2A agent" if self.kind == "a2a" else self.kind

    def takes(self, file: dict[str, Any]) -> bool:
        """Whether a file can be handed to it. A model takes no URL, since somebody would have to fetch it."""
        if self.kind == "mcp" or (self.kind == "model" and "url" in file):
            return False
        media_type = file["media_type"].partition(";")[0].strip().lower()
        modes = self.config.get("files", []) if self.kind == "model" else self.facts.get("input_modes") or ["*"]
        return any(
            fnmatch(media_type, mode.lower()) or mode in ("file", media_type.partition("/")[0]) for mode in modes
        )

    def redact(self, text: str) -> str:
        for secret in self.secrets.values():
            for value in secret.values() if isinstance(secret, dict) else [secret]:
                if len(value) >= 6:
                    text = text.replace(value, "[secret]").replace(value.removeprefix("Bearer "), "[secret]")
        return text


@dataclass(frozen=True)
class Offer:
    name: str
    description: str = ""
    effect: str = "write"
    input_schema: dict[str, Any] | None = None
    idempotent: bool = False
    title: str = ""
    examples: tuple[str, ...] = ()


@dataclass(frozen=True)
class Found:
    offers: tuple[Offer, ...]
    name: str = ""
    description: str = ""
    facts: dict[str, Any] = field(default_factory=dict)


CHAT_OFFER = Offer(CHAT, "Send it a message in plain words.", title="Chat")
