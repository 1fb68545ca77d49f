import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import marketplace.lib.fields
import marketplace.lib.ids


class Migration(migrations.Migration):
    dependencies = [
        ("delegation", "0015_earlier_decisions"),
    ]

    operations = [
        migrations.AddField(
            model_name="charge",
            name="has_claim",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="charge",
            name="invoice",
            field=marketplace.lib.fields.Text(blank=True),
        ),
        migrations.AddField(
            model_name="daytotal",
            name="claims",
            field=models.BigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="decision",
            name="is_claim",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="orderupdate",
            name="by",
            field=marketplace.lib.fields.Text(blank=True),
        ),
        migrations.AddField(
            model_name="orderupdate",
            name="cancel",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="orderupdate",
            name="files",
            field=marketplace.lib.fields.JSONText(default=list),
        ),
        migrations.AddField(
            model_name="orderupdate",
            name="invoice",
            field=marketplace.lib.fields.Text(null=True),
        ),
        migrations.AddField(
            model_name="orderupdate",
            name="is_claim",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="orderupdate",
            name="side",
            field=models.CharField(
                choices=[("calling", "Calling"), ("serving", "Serving")], default="serving", max_length=8
            ),
        ),
        migrations.AddField(
            model_name="question",
            name="has_dearer_default",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="question",
            name="is_claim",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="question",
            name="objections",
            field=marketplace.lib.fields.JSONText(default=list),
        ),
        migrations.AddField(
            model_name="question",
            name="wording_changes",
            field=marketplace.lib.fields.JSONText(default=list),
        ),
        migrations.CreateModel(
            name="AmountChange",
            fields=[
                ("id", models.UUIDField(default=marketplace.lib.ids.new_id, primary_key=True, serialize=False)),
                (
                    "stage",
                    models.CharField(
                        choices=[("offered", "Quoted, and not agreed"), ("agreed", "Agreed"), ("charged", "Charged")],
                        max_length=8,
                    ),
                ),
                ("amount", marketplace.lib.fields.Text(blank=True)),
                ("currency", models.CharField(blank=True, max_length=3)),
                (
                    "basis",
                    models.CharField(
                        choices=[
                            ("first_quote", "First Quote"),
                            ("earlier_quote", "Earlier Quote"),
                            ("last_paid", "Last Paid"),
                            ("person", "Person"),
                            ("rule", "Rule"),
                            ("tolerance", "Tolerance"),
                            ("seller", "Seller"),
                            ("option", "Option"),
                            ("as_agreed", "As Agreed"),
                            ("overdue", "Overdue"),
                        ],
                        max_length=16,
                    ),
                ),
                ("by", marketplace.lib.fields.Text(blank=True)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "call",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="amount_changes", to="delegation.call"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Order",
            fields=[
                ("erasers", marketplace.lib.fields.Text(blank=True, default="")),
                ("kept", marketplace.lib.fields.JSONText(null=True)),
                (
                    "call",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="stored_order",
                        related_query_name="order",
                        serialize=False,
                        to="delegation.call",
                    ),
                ),
                ("digest", models.CharField(blank=True, max_length=64)),
                ("max_price", marketplace.lib.fields.JSONText(null=True)),
                ("shown_quote", marketplace.lib.fields.JSONText(null=True)),
                ("currency", models.CharField(blank=True, max_length=3)),
                ("quoted", marketplace.lib.fields.Text(null=True)),
                ("charged", marketplace.lib.fields.Text(null=True)),
                ("is_reserved", models.BooleanField(default=False)),
                ("tolerance_base", marketplace.lib.fields.Text(null=True)),
                ("is_quote_in_doubt", models.BooleanField(default=False)),
                ("charge_quote_at", models.DateTimeField(null=True)),
                ("is_canceled", models.BooleanField(default=False)),
                (
                    "claim_side",
                    models.CharField(
                        blank=True, choices=[("calling", "Calling"), ("serving", "Serving")], max_length=8
                    ),
                ),
                (
                    "claim_status",
                    models.CharField(blank=True, choices=[("open", "Open"), ("rejected", "Rejected")], max_length=8),
                ),
                ("claim_amount", marketplace.lib.fields.Text(null=True)),
                ("claim_cancels", models.BooleanField(default=False)),
                ("claim_question_id", models.UUIDField(null=True)),
                ("settlement", marketplace.lib.fields.JSONText(null=True)),
                ("latest_status", marketplace.lib.fields.Text(blank=True)),
                ("invoice", marketplace.lib.fields.Text(blank=True)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("charged__isnull", False)),
                        fields=["digest", "call"],
                        name="order_charged_by_digest",
                    ),
                    models.Index(
                        condition=models.Q(("charge_quote_at__isnull", False)),
                        fields=["charge_quote_at"],
                        name="order_amount_due",
                    ),
                ],
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("charged", None), ("currency", ""), ("quoted", None)),
                            models.Q(models.Q(("currency", ""), _negated=True), ("quoted__isnull", False)),
                            _connector="OR",
                        ),
                        name="order_amounts_have_a_currency",
                    ),
                    models.CheckConstraint(
                        condition=models.Q(
                            models.Q(("claim_side", ""), ("claim_status", "")),
                            models.Q(
                                models.Q(("claim_side", ""), _negated=True),
                                models.Q(("claim_status", ""), _negated=True),
                            ),
                            _connector="OR",
                        ),
                        name="claim_has_a_side_and_a_status",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="ShownQuote",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("subject", models.CharField(max_length=64)),
                ("argument_names", marketplace.lib.fields.Text()),
                ("arguments_digest", models.CharField(max_length=64)),
                ("amount", marketplace.lib.fields.Text()),
                ("currency", models.CharField(max_length=3)),
                ("at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("subject", "arguments_digest"), name="one_shown_quote")
                ],
            },
        ),
    ]
