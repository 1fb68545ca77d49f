"""Carries a site of 0.1 over to the safe defaults, and tells each owner what now behaves differently.

It is one transaction, so a run that is killed halfway leaves nothing behind and can be started again.
"""

import json
from collections import Counter

from django.conf import settings
from django.db import migrations
from django.db.models import F, Q, TextField, Value
from django.db.models.functions import Replace
from django.utils import timezone

from drivethru.protocol import pinning, schemas
from marketplace.lib import masking

EFFECTS, APPROVALS, MANAGERS = ["read", "write", "irreversible"], ["never", "outsiders", "always"], ("owner", "admin")


class Upgrade:
    def __init__(self, apps):
        self.apps = apps

    def rows(self, name):
        return self.apps.get_model(name).objects

    def tell(self, agent, subject, text, page=""):
        about = {"organization_id": agent.organization_id, "agent": agent, "kind": "upgrade", "subject": subject}
        path = f"/agents/{agent.address}/{page}"
        self.rows("accounts.Notice").update_or_create(**about, defaults={"text": text, "path": path})

    def secrets(self):
        for former in self.rows("drivethru.FormerUpstream").all():
            former.save()
        for upstream in self.rows("drivethru.Upstream").select_related("agent"):
            config, agent = upstream.config, upstream.agent
            # Nothing says which arguments came from the environment, so every value counts as a secret.
            values = [each.partition("=")[2] if each.startswith("-") else each for each in config.get("args", [])]
            if hidden := sorted(set(filter(None, values))):
                upstream.secrets = json.dumps(json.loads(upstream.secrets or "{}") | {"hidden": hidden}, sort_keys=True)
            urls = [config.get(key) for key in ("url", "endpoint", "base_url")] + [
                config.get("oauth", {}).get("token_url")
            ]
            found = {*hidden, *(each for url in urls if url for each in masking.secrets_in(url))}
            for secret in sorted((each for each in found if len(each) >= 6), key=len, reverse=True):
                upstream.last_error = upstream.last_error.replace(secret, "[secret]")
                self.clean(self.rows("accounts.Notice").filter(agent=agent, kind="upstream_down"), "text", secret)
                failed = self.rows("delegation.Call").filter(target=agent).exclude(error_code="")
                self.clean(failed, "error_message", secret)
                self.clean(failed, "error_private", secret)
            if upstream.kind == "a2a":
                upstream.facts["keeps_to_skills"] = bool(upstream.facts.get("knows_us"))
            upstream.save()
            if "command" in config:
                text = f"The program {upstream.name} of {agent.address} now runs once for each customer."
                advice = "If it keeps no state, you can let one process serve them all."
                self.tell(agent, f"program {upstream.name}", f"{text} {advice}", f"settings/servers/{upstream.name}/")

    def clean(self, rows, column, secret):
        cleaned = Replace(F(column), Value(secret), Value("[secret]"), output_field=TextField())
        rows.filter(**{f"{column}__contains": secret}).update(**{column: cleaned})

    def capabilities(self):
        for upstream in self.rows("drivethru.Upstream").filter(kind__in=["a2a", "connected"]).select_related("agent"):
            agent, rows = upstream.agent, list(self.rows("drivethru.Capability").filter(upstream=upstream))
            counted = [effect(row) for row in rows if row.name != "chat" or effect(row) == "irreversible"]
            least = (
                max(["read", *counted], key=EFFECTS.index),
                max(["never", *map(approval, rows)], key=APPROVALS.index),
            )
            for row in rows:
                row.source_states_effect = row.name == "chat" or row.source_effect != "write"
                if upstream.kind == "a2a" and (row.name == "chat" or not upstream.facts["keeps_to_skills"]):
                    row.least_effect, row.least_approval = least
                row.save()
            present = [row for row in rows if not row.gone]
            if names := ", ".join(
                r.name for r in present if not r.source_states_effect and "effect" not in r.overrides
            ):
                text = f"Nobody has stated the effect of {names} at {agent.address}. It still counts as making changes."
                self.tell(agent, "effects", f"{text} Mark whatever cannot be undone.", "capabilities/")
            if names := ", ".join(row.name for row in present if is_raised(row)):
                text = f"{agent.address} could use any of its skills in answer to a call, so {names} now has the effect"
                advice = "If it checks what was granted, say so in its settings."
                self.tell(agent, "gates", f"{text} and the approvals of the strictest. {advice}", "capabilities/")

    def listings(self):
        self.rows("drivethru.Listing").filter(live=False).update(withdrawn=True)
        for entry in self.rows("drivethru.Customer").filter(standing="blocked"):
            agent = entry.listing.agent
            audit = self.rows("accounts.AuditEntry").filter(organization=agent.organization_id)
            joined = ["customer.accepted", "customer.joined"]
            decisions = audit.filter(action__in=[*joined, "customer.removed", "customer.refused"])
            last = decisions.filter(subject=f"{agent.address} {entry.organization.slug}").order_by("id").last()
            entry.was_accepted = bool(last and last.action in joined)
            entry.save()
        for listing in self.rows("drivethru.Listing").exclude(pinned=[]).select_related("agent"):
            agent, deeper = listing.agent, []
            for row in self.rows("drivethru.Capability").filter(agent__organization=agent.organization_id):
                names = pinning.names_in(row.input_schema).intersection(listing.pinned)
                row.pinned = sorted({*row.pinned, *names})
                row.save()
                if row.agent_id == agent.pk and names - schemas.properties(row.input_schema).keys():
                    deeper.append(row.name)
            if deeper:
                words = f"A pinned argument inside those of {', '.join(deeper)} at {agent.address} is now filled in"
                self.tell(agent, "pins", f"{words}, and buyers must leave it out.", "publishing/")
                for binding in self.rows("drivethru.Binding").filter(target=agent):
                    if used := ", ".join(name for name in deeper if name in binding.toggles):
                        text = f"{agent.address} now fills in an argument inside those of {used}. Leave it out."
                        self.tell(binding.agent, f"pins at {agent.address}", text)

    def bindings(self):
        """The upgrade changes how a capability is described and not what it does, so it pauses none."""
        for binding in self.rows("drivethru.Binding").select_related("agent", "target"):
            listing = self.rows("drivethru.Listing").filter(agent=binding.target).first()
            is_own = binding.agent.organization_id == binding.target.organization_id
            pinned, raised = listing.pinned if listing and not is_own else [], []
            for row in self.rows("drivethru.Capability").filter(agent=binding.target, name__in=binding.toggles):
                terms = binding.toggles[row.name]
                if row.least_effect and EFFECTS.index(terms["effect"]) >= EFFECTS.index(effect(row)):
                    terms["effect"] = max(terms["effect"], row.least_effect, key=EFFECTS.index)
                nested = (
                    each for each in schemas.required_paths(pinning.hidden(row.input_schema, pinned)) if "." in each
                )
                terms["required"] = sorted({*terms["required"], *nested})
                if is_raised(row) or (row.least_effect and binding.confirm and row.name not in binding.confirm):
                    raised.append(row.name)
            binding.save()
            if raised:
                text = (
                    f"At {binding.target.address}, {', '.join(raised)} now needs the approvals of its strictest skill"
                )
                self.tell(binding.agent, f"gates at {binding.target.address}", f"{text}, also on your side.")

    def connections(self):
        live = self.rows("drivethru.Listing").filter(live=True).values("agent__organization")
        for connection in self.rows("delegation.Connection").filter(agent__organization__in=live):
            agent, colleague = connection.agent, connection.target
            has_pins = self.rows("drivethru.Listing").filter(agent__in=[agent, colleague]).exclude(pinned=[]).exists()
            if agent.runtime == "model":
                text = f"For an outsider, {agent.address} now gets from {colleague.address} only what that grants them."
                text += " List anything else that it needs."
            elif has_pins:
                text = f"When {agent.address} calls {colleague.address} for an outsider, that outsider's pins now hold."
            else:
                continue
            self.tell(agent, f"colleague {colleague.slug}", text, f"connections/{colleague.slug}/")

    def rules(self):
        born = dict(self.rows("accounts.Organization").values_list("slug", "created_at"))
        for kind in ("StandingAnswer", "StandingApproval"):
            for rule in self.rows(f"delegation.{kind}").select_related("agent"):
                named = {getattr(rule, key, "").partition("/")[0] for key in ("asked_by", "caller", "target")} - {""}
                if late := [slug for slug in named if slug not in born or born[slug] > rule.created_at]:
                    rule.asleep = True
                    rule.save()
                    text = f"A rule of {rule.agent.address} names {late[0]}, which did not exist when it was saved."
                    self.tell(rule.agent, f"asleep {late[0]}", f"{text} It sleeps until you confirm it.", "standing/")
        for rule in self.rows("delegation.StandingAnswer").filter(wording="").exclude(labels={}):
            text = (
                f"A saved answer of {rule.agent.address} holds for any wording of its topic. New ones keep the wording."
            )
            self.tell(rule.agent, "wording", f"{text} Give it one, unless you mean that.", "standing/")

    def limits(self):
        approvals = self.rows("delegation.StandingApproval").select_related("agent")
        counts = Counter((each.agent_id, each.capability, bool(each.target)) for each in approvals)
        for rule in approvals.filter(limit__isnull=False):
            agent, spent = rule.agent, rule.spent
            self.rows("accounts.Agent").filter(pk=agent.pk).update(has_limits=True)
            if spent.get("calls"):
                totals = {"calls": spent["calls"], "sum": spent.get("sum", {}), "when": rule.when}
                about = {"agent": agent, "capability": rule.capability, "asked_by": rule.caller, "target": rule.target}
                self.rows("delegation.Spend").create(**about, totals=totals, at=rule.fired_at or timezone.now())
            if rule.target:
                bound = self.rows("drivethru.Binding").filter(agent=agent, target__address=rule.target)
                had_gate = any(rule.capability in each.confirm for each in bound)
            else:
                rows = self.rows("drivethru.Capability").filter(agent=agent, name=rule.capability)
                had_gate = any(approval(row) != "never" for row in rows)
            if not had_gate or counts[agent.pk, rule.capability, bool(rule.target)] > 1:
                text = f"The limit of {agent.address} on {rule.capability} now holds for every call that it is about."
                self.tell(agent, f"limit {rule.capability}", f"{text} Past it, a person decides.", "standing/")

    def open_calls(self):
        for call in self.rows("delegation.Call").filter(Q(finished_at=None) | Q(due_at__isnull=False)).iterator():
            if pins := call.route.get("pins"):
                call.route["filled"] = (call.arguments or {}) | pins
                call.save(update_fields=["route"])

    def author(self, organization_id, action, **about):
        """The email of the person who last did this. None for the command line, or if the log does not say."""
        entries = self.rows("accounts.AuditEntry").filter(organization=organization_id, action=action, **about)
        return (entries.order_by("id").values_list("actor", flat=True).last() or "").partition("/")[2] or None

    def credentials(self):
        users, members = self.rows("accounts.User"), self.rows("accounts.Membership")
        for key in self.rows("accounts.ApiKey").filter(revoked=False).exclude(agent=None):
            email = self.author(key.organization_id, "key.created", detail={"prefix": key.prefix})
            key.made_by = users.filter(email=email).first()
            key.save()
        sent = [
            (each, each.organization_id, "member.invited", each.email)
            for each in self.rows("accounts.Invitation").all()
        ]
        for each in self.rows("drivethru.CustomerInvitation").all():
            agent = each.listing.agent
            sent.append((each, agent.organization_id, "customer.invited", f"{agent.address} {each.email}"))
        for invitation, organization_id, action, subject in sent:
            if invitation.used_at is None and (email := self.author(organization_id, action, subject=subject)):
                roles = ["owner"] if getattr(invitation, "role", "") == "owner" else MANAGERS
                invitation.sent_by = members.filter(
                    organization=organization_id, user__email=email, role__in=roles
                ).first()
                if invitation.sent_by is None:
                    invitation.expires_at = min(invitation.expires_at, timezone.now())
                invitation.save()
        for grant in self.rows("accounts.ClientGrant").all():
            operators = list(grant.agent.operators.all())
            if grant.membership not in operators if operators else grant.membership.role not in MANAGERS:
                grant.delete()
        if not settings.PUBLIC_URL:
            users.exclude(password__startswith="!").update(address_is_unproven=True)


def effect(row):
    return row.overrides.get("effect", row.source_effect)


def approval(row):
    stated = row.overrides.get("approval", "never")
    return "outsiders" if (effect(row), stated) == ("irreversible", "never") else stated


def is_raised(row):
    return bool(row.least_effect) and (
        EFFECTS.index(row.least_effect) > EFFECTS.index(effect(row))
        or APPROVALS.index(row.least_approval) > APPROVALS.index(approval(row))
    )


def upgrade(apps, schema_editor):
    site = Upgrade(apps)
    site.secrets()
    site.capabilities()
    site.listings()
    site.bindings()
    site.connections()
    site.rules()
    site.limits()
    site.open_calls()
    site.credentials()


class Migration(migrations.Migration):
    dependencies = [("delegation", "0003_safeguards"), ("drivethru", "0003_safeguards")]

    operations = [migrations.RunPython(upgrade)]
