from importlib import import_module

from django.db import migrations, models

versions = import_module("drivethru.migrations.0015_capability_versions")


def create_triggers_again(apps, schema_editor):
    """SQLite has rebuilt the table of capabilities, which dropped its triggers."""
    if schema_editor.connection.vendor == "sqlite":
        schema_editor.execute("DELETE FROM drivethru_capabilityversion")
        versions.create_triggers(apps, schema_editor)


class Migration(migrations.Migration):
    dependencies = [
        ("drivethru", "0017_further_scopes_and_failed_calls"),
    ]

    operations = [
        migrations.AddField(
            model_name="binding",
            name="is_for_another_site",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="capability",
            name="is_of_outside_supplier",
            field=models.BooleanField(default=False),
        ),
        migrations.RunPython(create_triggers_again),
    ]
