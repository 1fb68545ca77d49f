"""Fills the new columns from the old ones, and links what was saved from a customer's calls to that customer."""

import re
from datetime import timedelta

from django.db import migrations
from django.utils import timezone

ERASABLE = ("Call", "Charge", "Entry", "Order", "OrderUpdate", "Question")
FOLDER_KEYS = {"StandingAnswer": "standing_answers", "StandingApproval": "standing_approvals"}
SAME_REQUEST = timedelta(seconds=5)


def set_send_states(apps, schema_editor):
    calls = apps.get_model("delegation", "Call").objects
    calls.filter(sent=True, in_flight=False).update(send_state="sent")
    calls.filter(in_flight=True).update(send_state="in_flight")
    for pk, route in list(calls.filter(sent=False, due_at__isnull=False).values_list("pk", "route")):
        if "quote" in route:
            calls.filter(pk=pk).update(send_state="quoting")
    # The next migration's constraint would stop the upgrade at a row that broke these conventions.
    calls.exclude(phase="leased").exclude(lease=None).update(lease=None)
    calls.filter(phase="idle").exclude(due_at=None).update(due_at=None)
    calls.exclude(phase="idle").filter(due_at=None).update(due_at=timezone.now())


def link_erasers(apps, schema_editor):
    for name in ERASABLE:
        erased = apps.get_model("delegation", name).objects.exclude(eraser_ids="")
        erased.update(was_erased=True)
        for row in erased.only("eraser_ids").iterator():
            row.erasers.add(*map(int, row.eraser_ids.split()))


def rename_folder_keys(apps, schema_editor):
    for folder in apps.get_model("delegation", "FolderContents").objects.all():
        folder.listed = [
            ["profile", key] if key == "instructions" else [FOLDER_KEYS.get(key, key), name]
            for key, name in folder.listed
        ]
        folder.save()


def customers_answered_at(apps, agent, moment):
    """The customers behind the questions that came to the agent, and that a person answered at that moment."""
    hops = apps.get_model("delegation", "Hop").objects.filter(
        agent=agent,
        question__status="answered",
        question__closed_at__range=(moment - SAME_REQUEST, moment + SAME_REQUEST),
    )
    slugs = set()
    for hop in hops.select_related("via"):
        call = hop.via
        slugs.add((call.outsider if call.target_org_id == agent.organization_id else call.acting_for).partition("/")[0])
    return apps.get_model("accounts", "Organization").objects.filter(slug__in=slugs).exclude(pk=agent.organization_id)


def link_rules_to_customers(apps, schema_editor):
    for rule in apps.get_model("delegation", "StandingAnswer").objects.select_related("agent"):
        rule.customers.add(*customers_answered_at(apps, rule.agent, rule.created_at))
    agents, behind_words = apps.get_model("accounts", "Agent").objects, {}
    entries = apps.get_model("accounts", "AuditEntry").objects.filter(action__startswith="standing_")
    for entry in entries.select_related("organization").order_by("pk"):
        words = [each for each in (entry.detail.get("rule"), entry.detail.get("was")) if isinstance(each, str)]
        if entry.action.startswith("standing_approval"):
            named = (re.match(r"When (?:\S+ calls \S+ at \S+ for )?([\w-]+)", each) for each in words)
            slugs = {each[1] for each in named if each} - {entry.organization.slug}
        else:
            slugs = {slug for each in words for slug in behind_words.get((entry.subject, each), ())}
            if len(words) == 1 and entry.action.endswith(".saved"):
                for agent in agents.filter(address=entry.subject):
                    slugs |= set(customers_answered_at(apps, agent, entry.at).values_list("slug", flat=True))
            behind_words |= {(entry.subject, each): slugs for each in words}
        if slugs:
            entry.detail["customers"] = sorted(slugs)
            entry.save(update_fields=["detail"])


def empty_what_was_deleted(apps, schema_editor):
    apps.get_model("accounts", "Agent").objects.filter(deleted=True).update(description="")
    apps.get_model("delegation", "Budget").objects.filter(organization__deleted=True).delete()


class Migration(migrations.Migration):
    dependencies = [("delegation", "0021_states_and_erasers")]

    operations = [
        migrations.RunPython(each)
        for each in (set_send_states, link_erasers, rename_folder_keys, link_rules_to_customers, empty_what_was_deleted)
    ]
