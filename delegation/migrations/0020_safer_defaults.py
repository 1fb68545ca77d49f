"""Applies the safer defaults to what is stored, and tells the owners of each agent that now behaves differently."""

import hashlib
import re

from django.db import migrations
from django.db.models import Q

from drivethru.protocol import schemas

TOOLS_OF_A_SITE = {"check", "answer_question", "escalate_question"}
EARLIER = "another organization"


class Upgrade:
    def __init__(self, apps):
        self.rows = lambda name: apps.get_model(name).objects
        self.agents = self.rows("accounts.Agent").filter(deleted=False)
        self.bound = self.rows("drivethru.Binding").values("agent")
        self.calls_outside = Q(pk__in=self.bound) | ~Q(open_discovery="")

    def tell(self, agent, subject, text, page=""):
        about = {"organization_id": agent.organization_id, "agent": agent, "kind": "upgrade", "subject": subject}
        path = f"/agents/{agent.address}/{page}"
        self.rows("accounts.Notice").update_or_create(**about, defaults={"text": text, "path": path})

    def narrow_capabilities(self):
        for row in self.rows("drivethru.Capability").exclude(broad=None).select_related("broad", "agent"):
            row.inherited = {
                key: row.broad.overrides[key] for key in ("approval", "price") if row.broad.overrides.get(key)
            }
            schema = row.broad.input_schema or {}
            known, takes_others = schemas.properties(schema), schema.get("additionalProperties", False) is not False
            if known and not takes_others:
                row.lost_arguments = sorted(name for name in row.template["arguments"] if name not in known)
            gained = [key for key, value in row.inherited.items() if key not in row.overrides and value != "never"]
            if "price" in gained:  # It must differ from the digest that buyers accepted, so that it pauses for them.
                row.terms_digest = hashlib.sha256(f"{row.terms_digest} {row.inherited}".encode()).hexdigest()
                self.tell_buyers(row)
            row.save(update_fields=["inherited", "lost_arguments", "terms_digest"])
            name = f"{row.name} at {row.agent.address}"
            if gained:
                text = f"{name} now has the {' and '.join(gained)} of {row.broad.name}. State its own to change that."
                self.tell(row.agent, f"inherited {row.name}", text, "capabilities/")
            if row.lost_arguments:
                text = f"{name} is closed, because {row.broad.name} no longer takes {', '.join(row.lost_arguments)}."
                self.tell(row.agent, f"lost {row.name}", f"{text} Edit what it sends.", "capabilities/")

    def tell_buyers(self, row):
        for binding in self.rows("drivethru.Binding").filter(target=row.agent).select_related("agent"):
            if row.name in binding.toggles:
                about = {"organization_id": binding.agent.organization_id, "agent": binding.agent, "kind": "paused"}
                text = f"{row.name} at {row.agent.address} now has a price, so it is paused until you accept that."
                path = f"/agents/{row.agent.address}/changes/?agent={binding.agent.slug}"
                values = {"text": text, "path": path}
                self.rows("accounts.Notice").update_or_create(**about, subject=row.agent.address, defaults=values)

    def other_sites(self):
        for upstream in self.rows("drivethru.Upstream").filter(kind__in=["a2a", "mcp"]).select_related("agent"):
            capabilities = self.rows("drivethru.Capability").filter(upstream=upstream)
            if upstream.kind == "mcp":
                is_site = "url" in upstream.config and {each.source_name for each in capabilities} >= TOOLS_OF_A_SITE
            else:
                endpoint = upstream.facts.get("endpoint", "")
                is_site = upstream.facts.get("knows_us") and re.search(r"/agents/[^/]+/[^/]+/a2a/?$", endpoint)
            if is_site:
                capabilities.update(is_at_another_site=True)
                text = (
                    f"{upstream.agent.address} stands for an agent on another Drive-Thru site. Its calls now stay open "
                    "until they end there, and under a budget its orders need an approval, which a rule can give."
                )
                self.tell(upstream.agent, "another site", text)

    def outside_words(self):
        """What a model had read was not recorded, so whatever could hold a supplier's words is taken to."""
        outside = self.rows("delegation.Call").filter(verified=False)
        chains = self.rows("delegation.Call").filter(hosted=True, root_id__in=outside.values("root_id"))
        chains = chains.filter(verified=True, outsider="")
        conversations = self.rows("delegation.Conversation").filter(pk__in=chains.values("conversation"))
        conversations.update(outside_source=EARLIER)
        buying = self.agents.filter(self.calls_outside)
        asks_a_buyer = Q(pk__in=self.rows("delegation.Connection").filter(target__in=buying).values("agent"))
        readers = self.agents.filter(self.calls_outside | asks_a_buyer | Q(pk__in=chains.values("target")))
        self.rows("delegation.Memory").filter(agent__in=readers).update(outside_source=EARLIER)
        for agent in readers.filter(runtime="model"):
            text = (
                f"Once {agent.address} has read another organization's reply, what it does that cannot be undone needs "
                "your approval, unless it is a priced order at a bound supplier within a budget. A rule can give it."
            )
            self.tell(agent, "outside words", text, "standing/")

    def models_that_serve_outsiders(self):
        listed = Q(pk__in=self.rows("drivethru.Listing").filter(live=True).values("pk"))
        triggered = Q(pk__in=self.rows("delegation.Starter").filter(kind="trigger").exclude(message="").values("agent"))
        called = Q(pk__in=self.rows("delegation.Connection").values("target"))
        for agent in self.agents.filter(self.calls_outside, listed | triggered | called, runtime="model"):
            text = (
                f"While {agent.address} serves an outsider or a trigger's message, it no longer has its bindings or "
                "open discovery. In each binding, or in the trigger, tick what it may use there."
            )
            self.tell(agent, "chat tools", text)

    def open_discovery(self):
        for agent in self.agents.exclude(open_discovery=""):
            text = (
                f"Where {agent.address} has no binding, whatever costs money or cannot be undone now needs your "
                "approval, and no stored login is used. Bind it, or name it in a budget."
            )
            self.tell(agent, "open discovery", text)

    def sandboxes(self):
        calls_anyone = self.calls_outside | Q(pk__in=self.rows("delegation.Connection").values("agent"))
        for agent in self.agents.exclude(sandbox=None).select_related("sandbox"):
            if agent.sandbox_id != agent.pk:
                if self.agents.filter(calls_anyone, pk=agent.sandbox_id).exists():
                    text = f"{agent.sandbox.address} is a sandbox, so every call with its own key is now a test."
                    self.tell(agent.sandbox, "sandbox key", f"{text} For live calls, use another agent.")
            elif self.rows("drivethru.Capability").filter(agent=agent).exclude(upstream__kind="model").exists():
                text = (
                    f"{agent.address} is its own sandbox, and now takes only tests that read. If its code tells tests "
                    "from live calls, say so in its settings, or give honours_tests: true."
                )
                self.tell(agent, "honours_tests", text, "settings/sandbox/")

    def open_runs(self):
        """A schedule's open run, and the unsent orders under it, expire at its next slot."""
        calls = self.rows("delegation.Call").filter(finished_at=None)
        for run in self.rows("delegation.Firing").filter(kind="schedule", outcome="", label="").exclude(call=None):
            schedule = (
                self.rows("delegation.Starter").filter(agent=run.agent_id, kind="schedule", name=run.name).first()
            )
            if schedule and schedule.next_at:
                ours = calls.filter(root_id=run.call_id, caller_org=schedule.agent.organization_id)
                ours.update(expires_at=schedule.next_at)
                ours.filter(sent=False, send_by=None).exclude(effect="read").update(send_by=schedule.next_at)


def apply_safer_defaults(apps, schema_editor):
    upgrade = Upgrade(apps)
    upgrade.agents.filter(pk__in=upgrade.rows("drivethru.Upstream").values("agent")).update(has_upstreams=True)
    upgrade.narrow_capabilities()
    upgrade.other_sites()
    upgrade.outside_words()
    upgrade.models_that_serve_outsiders()
    upgrade.open_discovery()
    upgrade.sandboxes()
    upgrade.open_runs()


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0010_honours_tests"),
        ("drivethru", "0013_narrow_inheritance_and_chat_tools"),
        ("delegation", "0019_outside_words_and_repeats"),
    ]
    operations = [migrations.RunPython(apply_safer_defaults)]
