from importlib import import_module

from django.apps import AppConfig


class Delegation(AppConfig):
    name = "delegation"

    def ready(self) -> None:
        import_module("delegation.actions.following")
        import_module("delegation.actions.devices")
        import_module("delegation.hosted.revisions")
