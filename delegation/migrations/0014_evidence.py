import django.db.models.deletion
from django.db import migrations, models

import marketplace.lib.fields
import marketplace.lib.ids


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0009_evidence"),
        ("delegation", "0013_automation"),
    ]

    operations = [
        migrations.AddField(
            model_name="call",
            name="approvals",
            field=marketplace.lib.fields.JSONText(default=list),
        ),
        migrations.AddField(
            model_name="call",
            name="erasers",
            field=marketplace.lib.fields.Text(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="call",
            name="kept",
            field=marketplace.lib.fields.JSONText(null=True),
        ),
        migrations.AddField(
            model_name="charge",
            name="erasers",
            field=marketplace.lib.fields.Text(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="charge",
            name="kept",
            field=marketplace.lib.fields.JSONText(null=True),
        ),
        migrations.AddField(
            model_name="entry",
            name="erasers",
            field=marketplace.lib.fields.Text(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="entry",
            name="kept",
            field=marketplace.lib.fields.JSONText(null=True),
        ),
        migrations.AddField(
            model_name="orderupdate",
            name="erasers",
            field=marketplace.lib.fields.Text(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="orderupdate",
            name="kept",
            field=marketplace.lib.fields.JSONText(null=True),
        ),
        migrations.AddField(
            model_name="question",
            name="erasers",
            field=marketplace.lib.fields.Text(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="question",
            name="kept",
            field=marketplace.lib.fields.JSONText(null=True),
        ),
        migrations.CreateModel(
            name="Decision",
            fields=[
                ("id", models.UUIDField(default=marketplace.lib.ids.new_id, primary_key=True, serialize=False)),
                ("call_id", models.UUIDField()),
                ("side", models.CharField(max_length=8)),
                ("caller", marketplace.lib.fields.Text()),
                ("customer", marketplace.lib.fields.Text(blank=True)),
                ("target", marketplace.lib.fields.Text()),
                ("capability", marketplace.lib.fields.Text()),
                ("message", marketplace.lib.fields.Text(null=True)),
                ("arguments", marketplace.lib.fields.JSONText(null=True)),
                ("price", marketplace.lib.fields.JSONText(null=True)),
                ("test", models.BooleanField(default=False)),
                ("outcome", models.CharField(max_length=8)),
                ("by", marketplace.lib.fields.JSONText(null=True)),
                ("note", marketplace.lib.fields.Text(null=True)),
                ("at", models.DateTimeField()),
                (
                    "organization",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.organization",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["organization", "id"], name="decision_by_org"),
                    models.Index(fields=["organization", "customer", "id"], name="decision_by_customer"),
                ],
            },
        ),
    ]
