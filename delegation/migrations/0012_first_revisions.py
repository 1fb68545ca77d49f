import json

from django.db import migrations


def make_first_revisions(apps, schema_editor):
    """How each hosted agent is set up now becomes its revision 1."""
    for upstream in apps.get_model("drivethru", "Upstream").objects.filter(kind="model").select_related("agent"):
        agent, hidden = upstream.agent, json.loads(upstream.secrets or "{}").get("hidden", [])
        apps.get_model("delegation", "Revision").objects.create(
            agent=agent,
            number=1,
            by="Drive-Thru",
            changed=["model", "instructions"] if agent.instructions else ["model"],
            model={"config": upstream.config, "hidden": hidden},
            instructions=agent.instructions,
        )


class Migration(migrations.Migration):
    dependencies = [("delegation", "0011_knowledge")]
    operations = [migrations.RunPython(make_first_revisions)]
