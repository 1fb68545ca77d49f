import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import marketplace.lib.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0009_evidence"),
        ("drivethru", "0009_listing_passages"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Report",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "reason",
                    models.CharField(
                        choices=[
                            ("impersonation", "It pretends to be someone else"),
                            ("harmful", "It is a fraud, or does harm"),
                            ("misleading", "It does not do what it says"),
                            ("other", "Something else"),
                        ],
                        max_length=16,
                    ),
                ),
                ("details", marketplace.lib.fields.Text(blank=True)),
                (
                    "status",
                    models.CharField(
                        choices=[("open", "Open"), ("dismissed", "Dismissed"), ("taken_down", "Taken Down")],
                        default="open",
                        max_length=16,
                    ),
                ),
                ("closed_by", marketplace.lib.fields.Text(blank=True)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.agent",
                        verbose_name="listing",
                    ),
                ),
                (
                    "reporter",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("status", "open")), fields=("agent", "reporter"), name="one_report"
                    )
                ],
            },
        ),
    ]
