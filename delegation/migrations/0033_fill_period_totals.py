"""Adds up the ledger by day, month and year, notes which rules an owner wrote, and says that budgets cover people."""

from decimal import Decimal

from django.db import migrations


def add_up_ledger(apps, schema_editor):
    total_model, charges = apps.get_model("delegation", "PeriodTotal"), apps.get_model("delegation", "Charge").objects
    for buyer_id in list(charges.values_list("buyer", flat=True).distinct()):
        totals = {}
        for line in charges.filter(buyer=buyer_id).iterator():
            named = {name: getattr(line, name) for name in ("buyer_id", "seller_id", "agent_id", "currency", "target")}
            starts = {"day": line.day, "month": line.day.replace(day=1), "year": line.day.replace(month=1, day=1)}
            for per, day in starts.items():
                if (key := (*named.values(), per, day)) not in totals:
                    totals[key] = total_model(**named, per=per, day=day)
                total, column = totals[key], "charged" if line.is_charged else "reserved"
                setattr(total, column, f"{Decimal(getattr(total, column)) + Decimal(line.amount):f}")
                total.calls += line.is_charged
                total.claims += line.has_claim
        total_model.objects.bulk_create(totals.values(), batch_size=500)


def mark_rules_of_owners(apps, schema_editor):
    rules = apps.get_model("delegation", "StandingApproval").objects
    rules.filter(created_by="command line").update(is_by_owner=True)
    owners = apps.get_model("accounts", "Membership").objects.filter(role="owner")
    for pk, slug, email in owners.values_list("organization", "organization__slug", "user__email"):
        rules.filter(agent__organization=pk, created_by=f"{slug}/{email}").update(is_by_owner=True)


def tell_of_wider_budgets(apps, schema_editor):
    text = (
        "A budget that covered every agent now covers your people's own orders too, and counts what they have "
        "already spent. To leave them out, tick its agents."
    )
    wider = apps.get_model("delegation", "Budget").objects.filter(agents=None, organization__deleted=False)
    for organization_id in set(wider.values_list("organization", flat=True)):
        about = {"organization_id": organization_id, "agent": None, "kind": "upgrade", "subject": "budgets"}
        values = {"text": text, "path": "/spending/rules/"}
        apps.get_model("accounts", "Notice").objects.update_or_create(**about, defaults=values)


class Migration(migrations.Migration):
    dependencies = [("delegation", "0032_approval_tiers")]
    operations = [
        migrations.RunPython(add_up_ledger),
        migrations.RunPython(mark_rules_of_owners),
        migrations.RunPython(tell_of_wider_budgets),
    ]
