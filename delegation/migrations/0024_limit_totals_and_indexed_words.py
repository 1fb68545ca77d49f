"""Adds running totals for standing approvals' limits, and stores the search index without a second copy of it."""

import django.db.models.deletion
from django.db import migrations, models

import marketplace.lib.fields


def list_indexed_words(apps, schema_editor):
    join = "group_concat" if schema_editor.connection.vendor == "sqlite" else "string_agg"
    schema_editor.execute(
        "INSERT INTO delegation_indexedwords (call_id, organization_id, words) "
        f"SELECT call_id, organization_id, {join}(word, ' ') FROM delegation_callword GROUP BY call_id, organization_id"
    )


class Migration(migrations.Migration):
    dependencies = [("delegation", "0023_call_constraints")]

    operations = [
        migrations.CreateModel(
            name="LimitTotal",
            fields=[
                (
                    "rule",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="delegation.standingapproval",
                    ),
                ),
                ("capability", marketplace.lib.fields.Text()),
                ("rule_digest", models.CharField(max_length=64)),
                ("since", models.DateTimeField()),
                ("calls", models.BigIntegerField(default=0)),
                ("sums", marketplace.lib.fields.JSONText(default=dict)),
            ],
        ),
        migrations.AlterField(
            model_name="callword",
            name="call",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="delegation.call",
            ),
        ),
        migrations.CreateModel(
            name="IndexedWords",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "call_id", "organization_id", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("organization_id", models.BigIntegerField()),
                ("words", marketplace.lib.fields.Text()),
                (
                    "call",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="delegation.call",
                    ),
                ),
            ],
        ),
        migrations.RunPython(list_indexed_words, migrations.RunPython.noop),
    ]
