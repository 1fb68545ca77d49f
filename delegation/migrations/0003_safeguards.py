import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import marketplace.lib.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0004_safeguards"),
        ("delegation", "0002_orders_once"),
    ]

    operations = [
        migrations.AddField(
            model_name="call",
            name="stopped_because",
            field=marketplace.lib.fields.Text(blank=True),
        ),
        migrations.AddField(
            model_name="connection",
            name="chat_tools",
            field=marketplace.lib.fields.JSONText(default=list),
        ),
        migrations.AddField(
            model_name="question",
            name="disagreements",
            field=marketplace.lib.fields.JSONText(default=dict),
        ),
        migrations.AddField(
            model_name="question",
            name="over_limit",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="delegation.standingapproval",
            ),
        ),
        migrations.AddField(
            model_name="standinganswer",
            name="asleep",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="standingapproval",
            name="asleep",
            field=models.BooleanField(default=False),
        ),
        migrations.CreateModel(
            name="Spend",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("capability", marketplace.lib.fields.Text()),
                ("asked_by", marketplace.lib.fields.Text(blank=True)),
                ("target", marketplace.lib.fields.Text(blank=True)),
                ("call_id", models.UUIDField(null=True)),
                ("facts", marketplace.lib.fields.JSONText(default=dict)),
                ("totals", marketplace.lib.fields.JSONText(null=True)),
                ("at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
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
                "indexes": [models.Index(fields=["agent", "capability", "at"], name="spend_by_capability")],
            },
        ),
    ]
