"""Creates the tables of release 0.2 in one step. A database that has begun the replaced migrations finishes those."""

import django.db.models.deletion
import django.utils.timezone
import encrypted_fields.fields
from django.conf import settings
from django.db import migrations, models

import marketplace.lib.fields
import marketplace.lib.ids


class Migration(migrations.Migration):
    replaces = [
        ("delegation", "0001_initial"),
        ("delegation", "0002_orders_once"),
        ("delegation", "0003_safeguards"),
        ("delegation", "0004_safe_defaults"),
        ("delegation", "0005_ledger"),
        ("delegation", "0006_telling"),
        ("delegation", "0007_fair_shares"),
        ("delegation", "0008_orders"),
        ("delegation", "0009_earlier_orders"),
        ("delegation", "0010_test_mode"),
        ("delegation", "0011_knowledge"),
        ("delegation", "0012_first_revisions"),
        ("delegation", "0013_automation"),
        ("delegation", "0014_evidence"),
        ("delegation", "0015_earlier_decisions"),
    ]

    initial = True

    dependencies = [
        ("accounts", "0009_evidence"),
        ("drivethru", "0008_knowledge"),
    ]

    operations = [
        migrations.CreateModel(
            name="Conversation",
            fields=[
                ("id", models.UUIDField(default=marketplace.lib.ids.new_id, primary_key=True, serialize=False)),
                ("caller_key", marketplace.lib.fields.Text()),
                ("scope", models.UUIDField(null=True)),
                ("channel", models.CharField(max_length=16)),
                ("remote_context", marketplace.lib.fields.Text(blank=True)),
                ("client_context", marketplace.lib.fields.Text(null=True)),
                (
                    "target",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.agent",
                    ),
                ),
                ("caller_org_id", models.BigIntegerField(default=0)),
                ("test", models.BooleanField(default=False)),
            ],
            options={
                "indexes": [
                    models.Index(fields=["target", "id"], name="conversation_by_target"),
                    models.Index(fields=["target", "caller_org_id", "id"], name="conversation_by_customer"),
                    models.Index(
                        condition=models.Q(("channel", "web")),
                        fields=["caller_key", "target", "id"],
                        name="conversation_on_web",
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("client_context__isnull", False)),
                        fields=("caller_key", "target", "client_context"),
                        name="one_client_context",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Memory",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", marketplace.lib.fields.Text()),
                ("text", marketplace.lib.fields.Text()),
                ("updated_at", models.DateTimeField(auto_now=True)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.agent"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("agent", "key"), name="one_memory")],
            },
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
        migrations.CreateModel(
            name="StandingApproval",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("when", marketplace.lib.fields.JSONText(default=dict)),
                ("until", models.DateField(null=True)),
                ("created_by", marketplace.lib.fields.Text()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("times_fired", models.IntegerField(default=0)),
                ("fired_at", models.DateTimeField(null=True)),
                ("capability", marketplace.lib.fields.Text()),
                ("caller", marketplace.lib.fields.Text(blank=True)),
                ("target", marketplace.lib.fields.Text(blank=True)),
                ("limit", marketplace.lib.fields.JSONText(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.agent"
                    ),
                ),
                ("asleep", models.BooleanField(default=False)),
                ("time_zone", marketplace.lib.fields.Text(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="StandingAnswer",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("when", marketplace.lib.fields.JSONText(default=dict)),
                ("until", models.DateField(null=True)),
                ("created_by", marketplace.lib.fields.Text()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("times_fired", models.IntegerField(default=0)),
                ("fired_at", models.DateTimeField(null=True)),
                ("asked_by", marketplace.lib.fields.Text()),
                ("topic", marketplace.lib.fields.Text(blank=True)),
                ("wording", marketplace.lib.fields.Text(blank=True)),
                ("answers", marketplace.lib.fields.JSONText()),
                ("labels", marketplace.lib.fields.JSONText(default=dict)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.agent"
                    ),
                ),
                ("asleep", models.BooleanField(default=False)),
                ("time_zone", marketplace.lib.fields.Text(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("outsider", marketplace.lib.fields.Text(blank=True)),
                ("tokens", models.BigIntegerField(default=0)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.agent"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("agent", "day", "outsider"), name="one_usage")],
            },
        ),
        migrations.CreateModel(
            name="Connection",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("guidance", marketplace.lib.fields.Text(blank=True)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.agent"
                    ),
                ),
                (
                    "target",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.agent"
                    ),
                ),
                ("chat_tools", marketplace.lib.fields.JSONText(default=list)),
                ("covered_by", marketplace.lib.fields.JSONText(default=list)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("agent", "target"), name="one_connection"),
                    models.CheckConstraint(
                        condition=models.Q(("agent", models.F("target")), _negated=True), name="no_connection_to_itself"
                    ),
                ],
            },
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
        migrations.CreateModel(
            name="Process",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("role", models.CharField(max_length=8)),
                ("seen_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField()),
                ("customer", marketplace.lib.fields.Text()),
                ("capability", marketplace.lib.fields.Text()),
                ("calls", models.BigIntegerField(default=0)),
                ("failed", models.BigIntegerField(default=0)),
                ("faults", models.BigIntegerField(default=0)),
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
                "constraints": [
                    models.UniqueConstraint(fields=("agent", "day", "customer", "capability"), name="one_tally")
                ],
            },
        ),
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
                (
                    "organization",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.organization",
                    ),
                ),
                ("look_at", models.DateTimeField(db_index=True, null=True)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("organization", "name"), name="one_budget_per_name")],
            },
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
                (
                    "buyer",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.organization",
                    ),
                ),
                (
                    "seller",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.organization",
                    ),
                ),
                ("erasers", marketplace.lib.fields.Text(blank=True, default="")),
                ("kept", marketplace.lib.fields.JSONText(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(fields=["buyer", "day", "call_id"], name="charge_by_buyer"),
                    models.Index(fields=["seller", "day", "call_id"], name="charge_by_seller"),
                ],
            },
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
                (
                    "buyer",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.organization",
                    ),
                ),
                (
                    "seller",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.organization",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(fields=["seller", "day"], name="day_total_by_seller")],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("buyer", "day", "currency", "agent_id", "seller"), name="one_day_total"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="QuotaUse",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("day", models.DateField(db_index=True)),
                ("calls", models.BigIntegerField(default=0)),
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
                "constraints": [models.UniqueConstraint(fields=("agent", "organization", "day"), name="one_quota_use")],
            },
        ),
        migrations.CreateModel(
            name="RefusedCall",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("caller", marketplace.lib.fields.Text()),
                ("capability", marketplace.lib.fields.Text(blank=True)),
                ("test", models.BooleanField(default=False)),
                ("code", models.CharField(max_length=32)),
                ("reason", marketplace.lib.fields.Text()),
                ("times", models.BigIntegerField(default=1)),
                ("at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.agent"
                    ),
                ),
            ],
        ),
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
        migrations.CreateModel(
            name="PushKey",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("private", encrypted_fields.fields.EncryptedTextField()),
            ],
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
        migrations.CreateModel(
            name="Call",
            fields=[
                ("id", models.UUIDField(default=marketplace.lib.ids.new_id, primary_key=True, serialize=False)),
                ("scope", models.UUIDField(null=True)),
                ("root_id", models.UUIDField(db_index=True)),
                ("root_conversation_id", models.UUIDField()),
                ("parent_id", models.UUIDField(null=True)),
                ("parent_org_id", models.BigIntegerField(null=True)),
                ("lineage", marketplace.lib.fields.JSONText(default=list)),
                ("depth", models.IntegerField(default=1)),
                ("caller", marketplace.lib.fields.Text()),
                ("caller_key", marketplace.lib.fields.Text()),
                ("target_address", marketplace.lib.fields.Text()),
                ("verified", models.BooleanField()),
                ("outsider", marketplace.lib.fields.Text(blank=True)),
                ("outsider_org_id", models.BigIntegerField(null=True)),
                ("acting_for", marketplace.lib.fields.Text(blank=True)),
                ("capability", marketplace.lib.fields.Text()),
                ("message", marketplace.lib.fields.Text(null=True)),
                ("arguments", marketplace.lib.fields.JSONText(null=True)),
                ("files", marketplace.lib.fields.JSONText(default=list)),
                ("is_task", models.BooleanField(default=False)),
                ("idempotency_key", models.CharField(max_length=64, null=True)),
                ("request_digest", models.CharField(max_length=64)),
                ("trace", marketplace.lib.fields.JSONText(default=dict)),
                ("pushes", models.BooleanField(default=False)),
                ("send_by", models.DateTimeField(null=True)),
                ("effect", models.CharField(max_length=16)),
                ("repeatable", models.BooleanField(default=False)),
                ("hosted", models.BooleanField(default=False)),
                ("route", marketplace.lib.fields.JSONText(default=dict)),
                ("gates_passed", marketplace.lib.fields.JSONText(default=list)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("input_required", "Input Required"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("canceled", "Canceled"),
                        ],
                        default="running",
                        max_length=16,
                    ),
                ),
                ("waiting_on", models.CharField(blank=True, max_length=16)),
                ("busy", models.BooleanField(default=True)),
                ("result", marketplace.lib.fields.JSONText(null=True)),
                ("error_code", models.CharField(blank=True, max_length=32)),
                ("error_message", marketplace.lib.fields.Text(blank=True)),
                ("error_private", marketplace.lib.fields.Text(blank=True)),
                ("input_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished_at", models.DateTimeField(null=True)),
                ("open_questions", models.IntegerField(default=0)),
                ("deadline", models.DateTimeField(null=True)),
                ("seconds_left", models.FloatField(null=True)),
                (
                    "phase",
                    models.CharField(
                        choices=[("idle", "Idle"), ("ready", "Ready"), ("leased", "Leased")],
                        default="idle",
                        max_length=8,
                    ),
                ),
                ("due_at", models.DateTimeField(null=True)),
                ("lease", models.UUIDField(null=True)),
                ("attempts", models.IntegerField(default=0)),
                ("sent", models.BooleanField(default=False)),
                ("in_flight", models.BooleanField(default=False)),
                ("stop", models.CharField(blank=True, max_length=32)),
                ("remote", marketplace.lib.fields.JSONText(default=dict)),
                ("answer", marketplace.lib.fields.JSONText(null=True)),
                (
                    "caller_agent",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="accounts.agent",
                    ),
                ),
                (
                    "caller_org",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.organization",
                    ),
                ),
                (
                    "caller_user",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "target",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.agent",
                    ),
                ),
                (
                    "target_org",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.organization",
                    ),
                ),
                (
                    "conversation",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="calls",
                        to="delegation.conversation",
                    ),
                ),
                ("stopped_because", marketplace.lib.fields.Text(blank=True)),
                ("indexed", models.BooleanField(default=False)),
                ("tallied", models.BooleanField(default=False)),
                ("is_order", models.BooleanField(default=False)),
                ("latest_status", marketplace.lib.fields.Text(blank=True)),
                ("price", marketplace.lib.fields.JSONText(null=True)),
                ("reference", marketplace.lib.fields.Text(null=True)),
                ("settlement", marketplace.lib.fields.JSONText(null=True)),
                ("test", models.BooleanField(default=False)),
                ("covered_by", models.UUIDField(null=True)),
                ("revision", models.IntegerField(null=True)),
                ("approvals", marketplace.lib.fields.JSONText(default=list)),
                ("erasers", marketplace.lib.fields.Text(blank=True, default="")),
                ("kept", marketplace.lib.fields.JSONText(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(fields=["caller_key", "id"], name="call_by_caller"),
                    models.Index(fields=["caller_org", "id"], name="call_by_caller_org"),
                    models.Index(fields=["target_org", "id"], name="call_by_target_org"),
                    models.Index(fields=["target", "id"], name="call_by_target"),
                    models.Index(condition=models.Q(("scope__isnull", False)), fields=["scope"], name="call_by_scope"),
                    models.Index(
                        condition=models.Q(("finished_at__isnull", True)),
                        fields=["caller_key", "open_questions"],
                        name="open_by_caller",
                    ),
                    models.Index(
                        condition=models.Q(("finished_at__isnull", True)),
                        fields=["target", "outsider"],
                        name="open_by_target",
                    ),
                    models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="call_due"),
                    models.Index(
                        condition=models.Q(("deadline__isnull", False)), fields=["deadline"], name="call_deadline"
                    ),
                    models.Index(
                        condition=models.Q(("send_by__isnull", False)), fields=["send_by"], name="call_send_by"
                    ),
                    models.Index(condition=models.Q(("indexed", False)), fields=["id"], name="call_unindexed"),
                    models.Index(fields=["conversation", "id"], name="call_by_conversation"),
                    models.Index(
                        condition=models.Q(
                            models.Q(("finished_at__isnull", True), _negated=True),
                            models.Q(("status", "completed"), _negated=True),
                        ),
                        fields=["caller_org", "status", "id"],
                        name="ended_badly_by_caller",
                    ),
                    models.Index(
                        condition=models.Q(
                            models.Q(("finished_at__isnull", True), _negated=True),
                            models.Q(("status", "completed"), _negated=True),
                        ),
                        fields=["target_org", "status", "id"],
                        name="ended_badly_by_target",
                    ),
                    models.Index(
                        condition=models.Q(("is_order", True)), fields=["caller_org", "id"], name="order_by_buyer"
                    ),
                    models.Index(
                        condition=models.Q(("is_order", True)), fields=["target_org", "id"], name="order_by_seller"
                    ),
                    models.Index(
                        condition=models.Q(("reference__isnull", False)), fields=["reference"], name="call_by_reference"
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("idempotency_key__isnull", False)),
                        fields=("idempotency_key",),
                        name="one_call_per_key",
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("busy", True)), fields=("conversation",), name="one_call_at_a_time"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Entry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=8)),
                ("text", marketplace.lib.fields.Text(blank=True)),
                ("raw", marketplace.lib.fields.JSONText(null=True)),
                ("posted", models.BooleanField(default=False)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "call",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="entries", to="delegation.call"
                    ),
                ),
                ("erasers", marketplace.lib.fields.Text(blank=True, default="")),
                ("kept", marketplace.lib.fields.JSONText(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="PushConfig",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", marketplace.lib.fields.Text()),
                ("version", models.CharField(max_length=8)),
                ("config", encrypted_fields.fields.EncryptedTextField()),
                (
                    "call",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="push_configs", to="delegation.call"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("call", "name"), name="one_push_config")],
            },
        ),
        migrations.CreateModel(
            name="Question",
            fields=[
                ("id", models.UUIDField(default=marketplace.lib.ids.new_id, primary_key=True, serialize=False)),
                ("root_id", models.UUIDField(db_index=True)),
                ("asked_by", marketplace.lib.fields.Text()),
                ("gate", models.CharField(blank=True, max_length=8)),
                ("asked", marketplace.lib.fields.JSONText()),
                ("schemas", marketplace.lib.fields.JSONText(default=dict)),
                ("reason", marketplace.lib.fields.Text(blank=True)),
                ("status", models.CharField(default="open", max_length=16)),
                ("answers", marketplace.lib.fields.JSONText(null=True)),
                ("note", marketplace.lib.fields.Text(blank=True)),
                ("answered_by", marketplace.lib.fields.JSONText(null=True)),
                ("presented_on", models.UUIDField(null=True)),
                ("hold_until", models.DateTimeField(null=True)),
                ("hold_left", models.FloatField(null=True)),
                ("remind_at", models.DateTimeField(null=True)),
                ("email_at", models.DateTimeField(null=True)),
                ("expires_at", models.DateTimeField()),
                ("due_at", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("closed_at", models.DateTimeField(null=True)),
                (
                    "call",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="questions", to="delegation.call"
                    ),
                ),
                (
                    "held_by",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="accounts.agent",
                    ),
                ),
                (
                    "organization",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.organization",
                    ),
                ),
                ("answer_parts", marketplace.lib.fields.JSONText(default=list)),
                ("disagreements", marketplace.lib.fields.JSONText(default=dict)),
                (
                    "over_limit",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="delegation.standingapproval",
                    ),
                ),
                ("is_over_budget", models.BooleanField(default=False)),
                ("price", marketplace.lib.fields.JSONText(null=True)),
                ("withheld", models.CharField(blank=True, max_length=8)),
                ("withholds", models.UUIDField(null=True)),
                ("erasers", marketplace.lib.fields.Text(blank=True, default="")),
                ("kept", marketplace.lib.fields.JSONText(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="question_due"),
                    models.Index(
                        condition=models.Q(("held_by__isnull", False)), fields=["held_by"], name="question_held"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Receipt",
            fields=[
                (
                    "call",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="delegation.call",
                    ),
                ),
                ("order", models.CharField(db_index=True, max_length=64)),
                ("request", models.CharField(blank=True, db_index=True, max_length=64)),
                ("heard_at", models.DateTimeField(null=True)),
            ],
        ),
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
                (
                    "call",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="updates", to="delegation.call"
                    ),
                ),
                ("erasers", marketplace.lib.fields.Text(blank=True, default="")),
                ("kept", marketplace.lib.fields.JSONText(null=True)),
            ],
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
            name="ToolUse",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("provider_id", marketplace.lib.fields.Text()),
                ("name", marketplace.lib.fields.Text()),
                ("arguments", marketplace.lib.fields.JSONText(null=True)),
                ("child_id", models.UUIDField(null=True)),
                ("question_id", models.UUIDField(null=True)),
                ("result", marketplace.lib.fields.JSONText(null=True)),
                ("failed", models.BooleanField(default=False)),
                (
                    "entry",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="tool_uses", to="delegation.entry"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                ("id", models.UUIDField(default=marketplace.lib.ids.new_id, primary_key=True, serialize=False)),
                ("body", marketplace.lib.fields.JSONText()),
                ("attempts", models.IntegerField(default=0)),
                ("due_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "webhook",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.webhook"
                    ),
                ),
                (
                    "push_config",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="delegation.pushconfig",
                    ),
                ),
                (
                    "device",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="delegation.device"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Hop",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("number", models.IntegerField()),
                ("kind", models.CharField(max_length=16)),
                ("name", marketplace.lib.fields.Text()),
                ("asked_by", marketplace.lib.fields.Text()),
                ("cause", models.CharField(blank=True, max_length=16)),
                ("outcome", models.CharField(blank=True, max_length=16)),
                ("note", marketplace.lib.fields.Text(blank=True)),
                ("open", models.BooleanField(default=True)),
                ("emailed", models.BooleanField(default=False)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="accounts.agent",
                    ),
                ),
                (
                    "organization",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.organization",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "via",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="hops", to="delegation.call"
                    ),
                ),
                (
                    "question",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="hops",
                        to="delegation.question",
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
                "indexes": [
                    models.Index(condition=models.Q(("open", True)), fields=["organization", "agent"], name="hop_open"),
                    models.Index(fields=["organization", "question"], name="hop_by_org"),
                ],
                "constraints": [models.UniqueConstraint(fields=("question", "number"), name="one_hop_per_number")],
            },
        ),
    ]
