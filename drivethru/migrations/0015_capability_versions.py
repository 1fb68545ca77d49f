"""Gives each agent's capabilities a version, which triggers change with every write to one of them."""

from django.db import migrations, models

import marketplace.lib.fields

SET_VERSION = """
    INSERT INTO drivethru_capabilityversion (agent_id, version) VALUES ({row}.agent_id, {random})
    ON CONFLICT (agent_id) DO UPDATE SET version = excluded.version;
"""
RANDOM = {"sqlite": "random()", "postgresql": "hashtextextended(gen_random_uuid()::text, 0)"}


def create_triggers(apps, schema_editor):
    vendor = schema_editor.connection.vendor
    for event, row in (("insert", "NEW"), ("update", "NEW"), ("delete", "OLD")):
        name, body = f"capability_version_on_{event}", SET_VERSION.format(row=row, random=RANDOM[vendor])
        action = f"BEGIN {body} END"
        if vendor == "postgresql":
            function = f"RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body} RETURN NULL; END $$"
            schema_editor.execute(f"CREATE FUNCTION {name}() {function}")
            action = f"EXECUTE FUNCTION {name}()"
        schema_editor.execute(f"CREATE TRIGGER {name} AFTER {event} ON drivethru_capability FOR EACH ROW {action}")
    schema_editor.execute(
        "INSERT INTO drivethru_capabilityversion (agent_id, version) "
        f"SELECT agent_id, {RANDOM[vendor]} FROM drivethru_capability GROUP BY agent_id"
    )


class Migration(migrations.Migration):
    dependencies = [("drivethru", "0014_listing_state")]

    operations = [
        migrations.CreateModel(
            name="CapabilityVersion",
            fields=[
                ("agent_id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("version", models.BigIntegerField()),
            ],
        ),
        migrations.AlterField(
            model_name="binding",
            name="toggles",
            field=marketplace.lib.fields.ReadOnlyJSONObject(default=dict),
        ),
        migrations.RunPython(create_triggers),
    ]
