import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import marketplace.lib.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0005_telling"),
        ("delegation", "0005_ledger"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="CallWord",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "organization_id",
                        "word",
                        "call_id",
                        blank=True,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("organization_id", models.BigIntegerField()),
                ("word", models.CharField(max_length=60)),
                (
                    "call",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="delegation.call"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="call",
            name="indexed",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="standinganswer",
            name="time_zone",
            field=marketplace.lib.fields.Text(blank=True),
        ),
        migrations.AddField(
            model_name="standingapproval",
            name="time_zone",
            field=marketplace.lib.fields.Text(blank=True),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(condition=models.Q(("indexed", False)), fields=["id"], name="call_unindexed"),
        ),
    ]
