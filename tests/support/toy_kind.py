"""Importing this registers one more kind of upstream. Everything about that kind is in this file."""

from delegation.backends.base import Done
from delegation.runner import backend_loader
from drivethru import kinds
from drivethru.kinds.base import Kind
from drivethru.kinds.offers import Found, ImportedCapability
from marketplace.lib.validation.specs import Spec

HAS_TASKS = False


class ParrotSpec(Spec):
    name: str
    phrase: str | None = None
    password: str | None = None


class Parrot(Kind):
    name, key, title, noun = "parrot", "parrots", "Talking parrot", "parrot"
    spec, secrets = ParrotSpec, {"password": "password"}
    is_runtime = False


async def inspect(source):
    return Found((ImportedCapability("speak", effect="read"),))


async def run(job, link):
    return Done([{"text": f"{job.source.config['phrase']} {len(job.source.secrets['password'])}"}])


kinds.KINDS["parrot"] = Parrot()
backend_loader.BACKENDS["parrot"] = __name__
