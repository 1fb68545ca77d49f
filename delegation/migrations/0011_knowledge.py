import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import marketplace.lib.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0008_test_mode"),
        ("delegation", "0010_test_mode"),
        ("drivethru", "0008_knowledge"),
    ]

    operations = [
        migrations.CreateModel(
            name="FolderContents",
            fields=[
                (
                    "agent",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="accounts.agent",
                    ),
                ),
                ("listed", marketplace.lib.fields.JSONText(default=list)),
            ],
        ),
        migrations.AddField(
            model_name="call",
            name="revision",
            field=models.IntegerField(null=True),
        ),
        migrations.CreateModel(
            name="Document",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", marketplace.lib.fields.Text()),
                (
                    "audience",
                    models.CharField(
                        choices=[("organization", "Only your organization"), ("customers", "Customers too")],
                        default="organization",
                        max_length=16,
                    ),
                ),
                ("digest", models.CharField(max_length=64)),
                ("file_digest", models.CharField(blank=True, max_length=64)),
                ("size", models.IntegerField()),
                ("passages", models.IntegerField()),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("text", marketplace.lib.fields.Text()),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.agent",
                    ),
                ),
                (
                    "searchable",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="drivethru.searchable"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("agent", "name"), name="one_document")],
            },
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.IntegerField()),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("by", marketplace.lib.fields.Text()),
                ("restored_from", models.IntegerField(null=True)),
                ("changed", marketplace.lib.fields.JSONText(default=list)),
                ("model", marketplace.lib.fields.SealedJSON(default=dict)),
                ("instructions", marketplace.lib.fields.Text(blank=True)),
                ("playbook", marketplace.lib.fields.Text(blank=True)),
                ("skills", marketplace.lib.fields.JSONText(default=list)),
                ("subagents", marketplace.lib.fields.JSONText(default=list)),
                ("calls", models.BigIntegerField(default=0)),
                ("failed", models.BigIntegerField(default=0)),
                ("questions", models.BigIntegerField(default=0)),
                ("tokens", models.BigIntegerField(default=0)),
                ("timed", models.BigIntegerField(default=0)),
                ("seconds", models.FloatField(default=0)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.agent",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("agent", "number"), name="one_revision")],
            },
        ),
    ]
