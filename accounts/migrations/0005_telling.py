import django.utils.timezone
from django.db import migrations, models

import marketplace.lib.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0004_safeguards"),
    ]

    operations = [
        migrations.CreateModel(
            name="FormReply",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("sealed", marketplace.lib.fields.Text(blank=True)),
                ("at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
        ),
        migrations.AddField(
            model_name="notice",
            name="dismissed",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="user",
            name="time_zone",
            field=marketplace.lib.fields.Text(blank=True),
        ),
    ]
