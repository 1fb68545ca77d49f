"""An order number is now found by a key that ignores letter case."""

import hashlib

from django.db import migrations, models


def fill_keys(apps, schema_editor):
    calls = apps.get_model("delegation", "Call").objects
    for reference in list(calls.filter(reference__gt="").values_list("reference", flat=True).distinct()):
        calls.filter(reference=reference).update(
            reference_key=hashlib.sha256(reference.casefold().encode()).hexdigest()
        )


class Migration(migrations.Migration):
    dependencies = [("delegation", "0033_fill_period_totals")]
    operations = [
        migrations.AddField("call", "reference_key", models.CharField(max_length=64, null=True)),
        migrations.RunPython(fill_keys),
    ]
