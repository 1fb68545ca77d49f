from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("delegation", "0034_reference_keys")]
    operations = [
        migrations.RemoveIndex("call", "call_by_reference"),
        migrations.AddIndex(
            "call",
            models.Index(
                fields=["reference_key"], condition=models.Q(reference_key__isnull=False), name="call_by_reference"
            ),
        ),
    ]
