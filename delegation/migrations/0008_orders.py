import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import marketplace.lib.fields
import marketplace.lib.ids


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0007_orders"),
        ("delegation", "0007_fair_shares"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Budget",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", marketplace.lib.fields.Text()),
                ("amount", marketplace.lib.fields.Text()),
                ("currency", models.CharField(max_length=3)),
                ("per", models.CharField(max_length=8)),
                ("per_call", marketplace.lib.fields.Text(blank=True)),
                ("agents", marketplace.lib.fields.JSONText(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Charge",
            fields=[
                ("agent_id", models.BigIntegerField()),
                ("currency", models.CharField(max_length=3)),
                ("day", models.DateField()),
                ("call_id", models.UUIDField(primary_key=True, serialize=False)),
                ("amount", marketplace.lib.fields.Text()),
                ("is_charged", models.BooleanField(default=False)),
                ("caller", marketplace.lib.fields.Text()),
                ("target", marketplace.lib.fields.Text()),
                ("capability", marketplace.lib.fields.Text()),
                ("reference", marketplace.lib.fields.Text(blank=True)),
                ("at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="DayTotal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("agent_id", models.BigIntegerField()),
                ("currency", models.CharField(max_length=3)),
                ("day", models.DateField()),
                ("reserved", marketplace.lib.fields.Text(default="0")),
                ("charged", marketplace.lib.fields.Text(default="0")),
                ("calls", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name="OrderUpdate",
            fields=[
                ("id", models.UUIDField(default=marketplace.lib.ids.new_id, primary_key=True, serialize=False)),
                ("text", marketplace.lib.fields.Text()),
                ("status", marketplace.lib.fields.Text(null=True)),
                ("data", marketplace.lib.fields.JSONText(null=True)),
                ("charged", marketplace.lib.fields.Text(null=True)),
                ("idempotency_key", models.CharField(max_length=64, null=True)),
                ("request_digest", models.CharField(max_length=64)),
                ("at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="QuotaUse",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField(db_index=True)),
                ("calls", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.AddField(
            model_name="call",
            name="is_order",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="call",
            name="latest_status",
            field=marketplace.lib.fields.Text(blank=True),
        ),
        migrations.AddField(
            model_name="call",
            name="price",
            field=marketplace.lib.fields.JSONText(null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="reference",
            field=marketplace.lib.fields.Text(null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="settlement",
            field=marketplace.lib.fields.JSONText(null=True),
        ),
        migrations.AddField(
            model_name="question",
            name="is_over_budget",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="question",
            name="price",
            field=marketplace.lib.fields.JSONText(null=True),
        ),
        migrations.AddField(
            model_name="question",
            name="withheld",
            field=models.CharField(blank=True, max_length=8),
        ),
        migrations.AddField(
            model_name="question",
            name="withholds",
            field=models.UUIDField(null=True),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("is_order", True)), fields=["caller_org", "id"], name="order_by_buyer"
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("is_order", True)), fields=["target_org", "id"], name="order_by_seller"
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("reference__isnull", False)), fields=["reference"], name="call_by_reference"
            ),
        ),
        migrations.AddField(
            model_name="budget",
            name="organization",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="accounts.organization",
            ),
        ),
        migrations.AddField(
            model_name="charge",
            name="buyer",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="accounts.organization",
            ),
        ),
        migrations.AddField(
            model_name="charge",
            name="seller",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="accounts.organization",
            ),
        ),
        migrations.AddField(
            model_name="daytotal",
            name="buyer",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="accounts.organization",
            ),
        ),
        migrations.AddField(
            model_name="daytotal",
            name="seller",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="accounts.organization",
            ),
        ),
        migrations.AddField(
            model_name="orderupdate",
            name="call",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="updates", to="delegation.call"
            ),
        ),
        migrations.AddField(
            model_name="quotause",
            name="agent",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.agent"
            ),
        ),
        migrations.AddField(
            model_name="quotause",
            name="organization",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="accounts.organization",
            ),
        ),
        migrations.AddConstraint(
            model_name="budget",
            constraint=models.UniqueConstraint(fields=("organization", "name"), name="one_budget_per_name"),
        ),
        migrations.AddIndex(
            model_name="charge",
            index=models.Index(fields=["buyer", "day", "call_id"], name="charge_by_buyer"),
        ),
        migrations.AddIndex(
            model_name="charge",
            index=models.Index(fields=["seller", "day", "call_id"], name="charge_by_seller"),
        ),
        migrations.AddIndex(
            model_name="daytotal",
            index=models.Index(fields=["seller", "day"], name="day_total_by_seller"),
        ),
        migrations.AddConstraint(
            model_name="daytotal",
            constraint=models.UniqueConstraint(
                fields=("buyer", "day", "currency", "agent_id", "seller"), name="one_day_total"
            ),
        ),
        migrations.AddConstraint(
            model_name="quotause",
            constraint=models.UniqueConstraint(fields=("agent", "organization", "day"), name="one_quota_use"),
        ),
    ]
