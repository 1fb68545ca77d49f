import django.db.models.deletion
import django.utils.timezone
import encrypted_fields.fields
from django.conf import settings
from django.db import migrations, models

import marketplace.lib.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0008_test_mode"),
        ("delegation", "0012_first_revisions"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="PushKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("private", encrypted_fields.fields.EncryptedTextField()),
            ],
        ),
        migrations.AddField(
            model_name="budget",
            name="look_at",
            field=models.DateTimeField(db_index=True, null=True),
        ),
        migrations.CreateModel(
            name="Device",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("endpoint_digest", models.CharField(max_length=64, unique=True)),
                ("subscription", marketplace.lib.fields.SealedJSON()),
                ("session_mark", models.CharField(blank=True, max_length=32)),
                ("session_hash", models.CharField(blank=True, max_length=64)),
                ("expires_at", models.DateTimeField(null=True)),
                (
                    "key",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.apikey"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="delivery",
            name="device",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="delegation.device"
            ),
        ),
        migrations.CreateModel(
            name="Firing",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=8)),
                ("name", marketplace.lib.fields.Text()),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("label", marketplace.lib.fields.Text(blank=True)),
                ("key", models.CharField(max_length=64, null=True, unique=True)),
                ("body_digest", models.CharField(blank=True, max_length=64)),
                ("outcome", models.CharField(blank=True, max_length=16)),
                ("reason", marketplace.lib.fields.Text(blank=True)),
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
                    "call",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="delegation.call",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["agent", "kind", "name", "id"], name="firing_by_starter"),
                    models.Index(condition=models.Q(("outcome", "")), fields=["id"], name="firing_open"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Starter",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=8)),
                ("name", marketplace.lib.fields.Text()),
                ("paused", models.BooleanField(default=False)),
                ("target", marketplace.lib.fields.Text(blank=True)),
                ("capability", marketplace.lib.fields.Text(blank=True)),
                ("message", marketplace.lib.fields.Text(blank=True)),
                ("arguments", marketplace.lib.fields.JSONText(default=dict)),
                ("cron", marketplace.lib.fields.Text(blank=True)),
                ("timezone", marketplace.lib.fields.Text(blank=True)),
                ("next_at", models.DateTimeField(null=True)),
                ("scheme", models.CharField(blank=True, max_length=8)),
                ("secret", encrypted_fields.fields.EncryptedTextField(null=True)),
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
                "indexes": [
                    models.Index(
                        condition=models.Q(("next_at__isnull", False)), fields=["next_at"], name="schedule_due"
                    )
                ],
                "constraints": [models.UniqueConstraint(fields=("agent", "kind", "name"), name="one_starter")],
            },
        ),
    ]
