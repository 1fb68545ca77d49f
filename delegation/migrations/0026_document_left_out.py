from django.db import migrations

import marketplace.lib.fields


class Migration(migrations.Migration):
    dependencies = [
        ("delegation", "0025_background_failures_and_clock_steps"),
    ]

    operations = [
        migrations.AddField(
            model_name="document",
            name="left_out",
            field=marketplace.lib.fields.JSONText(default=list),
        ),
    ]
