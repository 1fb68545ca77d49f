"""A model that we run as the agent."""

from collections.abc import Iterable
from typing import Annotated, Any

from drivethru.kinds.base import Kind, Plan, UpstreamSettings
from marketplace.lib.errors import invalid
from marketplace.lib.validation.specs import Count, OptionalUrl, Spec, checked, one_of

PROVIDERS = ("openai", "anthropic", "google")


def _clean_name(text: str) -> str:
    provider, _, model = text.partition(":")
    if provider.lower() not in PROVIDERS or not model.strip():
        raise invalid(f"Write it as provider:model, where the provider is one of {', '.join(PROVIDERS)}.", "name")
    return f"{provider.lower()}:{model.strip()}"


class ModelSpec(Spec):
    name: Annotated[str, checked(_clean_name)] | None = None
    base_url: OptionalUrl | None = None
    api: Annotated[str, one_of(["responses", "chat", ""])] | None = None
    api_key: str | None = None
    files: list[str] | None = None
    max_steps: Count | None = None
    max_tokens: Count | None = None
    context_tokens: Count | None = None
    daily_tokens: Count | None = None
    daily_tokens_per_outsider: Count | None = None


class Model(Kind):
    name = key = noun = "model"
    title, icon = "Hosted model", "sparkles"
    summary = "Write instructions and name a model. We run the agent for you."
    spec, secrets = ModelSpec, {"api_key": "API key"}
    is_hosted = import_proves_it_works = True

    def check(self, config: dict[str, Any]) -> None:
        if not config.get("name"):
            _clean_name("")

    def lacks(self, source: UpstreamSettings) -> str:
        """What keeps it from working, as far as its settings tell."""
        is_usable = source.config.get("base_url") or source.secrets.get("api_key")
        return "" if is_usable else "Its provider needs a key. Set the agent's api_key."

    def origins(self, config: dict[str, Any]) -> list[str]:
        return [*super().origins(config), config.get("name", "").partition(":")[0]]

    def media_types(self, source: UpstreamSettings, operation: Plan | None = None) -> Iterable[str]:
        return list(source.config.get("files", []))

    def takes(self, source: UpstreamSettings, file: dict[str, Any], operation: Plan | None = None) -> bool:
        """It takes no file by URL, since somebody would have to fetch it."""
        return "url" not in file and super().takes(source, file)


MODEL = Model()
