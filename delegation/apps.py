"""Registers the parts and the signal handlers when Django starts."""

from importlib import import_module

from django.apps import AppConfig


class Delegation(AppConfig):
    name = "delegation"

    def ready(self) -> None:
        import_module("accounts.parts.registry").register(*import_module("delegation.parts").PARTS)
        import_module("delegation.actions.signal_handlers")
        import_module("delegation.actions.push_devices")
        import_module("delegation.automation.hook_calls")
        import_module("delegation.hosted.revisions")
