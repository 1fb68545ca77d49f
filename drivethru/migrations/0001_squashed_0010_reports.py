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
        ("drivethru", "0001_initial"),
        ("drivethru", "0002_orders_once"),
        ("drivethru", "0003_safeguards"),
        ("drivethru", "0004_telling"),
        ("drivethru", "0005_apis_and_accounts"),
        ("drivethru", "0006_orders"),
        ("drivethru", "0007_test_mode"),
        ("drivethru", "0008_knowledge"),
        ("drivethru", "0009_listing_passages"),
        ("drivethru", "0010_reports"),
    ]

    initial = True

    dependencies = [
        ("accounts", "0009_evidence"),
    ]

    operations = [
        migrations.CreateModel(
            name="Listing",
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
                ("live", models.BooleanField(default=False)),
                ("taken_down", models.BooleanField(default=False)),
                (
                    "visibility",
                    models.CharField(
                        choices=[
                            ("public", "Public: in the directory"),
                            ("unlisted", "Unlisted: for those who have its address"),
                            ("private", "Private: only for its customers"),
                        ],
                        default="public",
                        max_length=16,
                    ),
                ),
                (
                    "access",
                    models.CharField(
                        choices=[("open", "Open to any organization"), ("on_request", "On request")],
                        default="open",
                        max_length=16,
                    ),
                ),
                ("tags", marketplace.lib.fields.JSONText(default=list)),
                ("chat_tools", marketplace.lib.fields.JSONText(default=list)),
                ("pinned", marketplace.lib.fields.JSONText(default=list)),
                ("withdrawn", models.BooleanField(default=False)),
                ("quota", marketplace.lib.fields.JSONText(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name="Upstream",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("kind", models.CharField(max_length=16)),
                ("name", marketplace.lib.fields.Text(blank=True)),
                ("config", marketplace.lib.fields.SealedJSON(default=dict)),
                ("secrets", encrypted_fields.fields.EncryptedTextField(null=True)),
                ("facts", marketplace.lib.fields.SealedJSON(default=dict)),
                ("synced_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("down_since", models.DateTimeField(null=True)),
                ("last_error", marketplace.lib.fields.Text(blank=True)),
                ("online_until", models.DateTimeField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.agent"
                    ),
                ),
                ("version", models.IntegerField(default=1)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("agent", "name"), name="one_upstream_per_name")],
            },
        ),
        migrations.CreateModel(
            name="Binding",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("guidance", marketplace.lib.fields.Text(blank=True)),
                ("toggles", marketplace.lib.fields.JSONText(default=dict)),
                ("confirm", marketplace.lib.fields.JSONText(default=list)),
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
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("agent", "target"), name="one_binding"),
                    models.CheckConstraint(
                        condition=models.Q(("agent", models.F("target")), _negated=True), name="no_binding_to_itself"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Preference",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", marketplace.lib.fields.Text()),
                ("value", marketplace.lib.fields.JSONText()),
                ("updated_at", models.DateTimeField(auto_now=True)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.agent"
                    ),
                ),
                (
                    "customer",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.organization"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("agent", "customer", "key"), name="one_preference")],
            },
        ),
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
        migrations.CreateModel(
            name="CustomerInvitation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("email", models.EmailField(max_length=254)),
                ("terms", marketplace.lib.fields.JSONText(default=dict)),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("expires_at", models.DateTimeField()),
                ("used_at", models.DateTimeField(null=True)),
                (
                    "listing",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="invitations", to="drivethru.listing"
                    ),
                ),
                (
                    "sent_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="accounts.membership",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Customer",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "standing",
                    models.CharField(
                        choices=[
                            ("requested", "Requested"),
                            ("accepted", "Accepted"),
                            ("refused", "Refused"),
                            ("blocked", "Blocked"),
                        ],
                        max_length=16,
                    ),
                ),
                ("request_note", marketplace.lib.fields.Text(blank=True)),
                ("reference", marketplace.lib.fields.Text(blank=True)),
                ("capabilities", marketplace.lib.fields.JSONText(null=True)),
                ("arguments", marketplace.lib.fields.JSONText(default=dict)),
                (
                    "organization",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.organization"
                    ),
                ),
                (
                    "listing",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="customers", to="drivethru.listing"
                    ),
                ),
                ("was_accepted", models.BooleanField(default=False)),
                ("quota", marketplace.lib.fields.JSONText(default=dict)),
                ("mode", models.CharField(choices=[("live", "Live"), ("test", "Test")], default="live", max_length=8)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("listing", "organization"), name="one_customer_entry")],
            },
        ),
        migrations.CreateModel(
            name="Searchable",
            fields=[
                (
                    "id",
                    models.BigIntegerField(default=marketplace.lib.ids.random_id, primary_key=True, serialize=False),
                ),
                (
                    "listing",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="searchable",
                        to="drivethru.listing",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Tag",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", marketplace.lib.fields.Text(db_index=True)),
                (
                    "listing",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="drivethru.listing"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Capability",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", marketplace.lib.fields.Text()),
                ("source_name", marketplace.lib.fields.Text()),
                ("title", marketplace.lib.fields.Text(blank=True)),
                ("description", marketplace.lib.fields.Text(blank=True)),
                ("examples", marketplace.lib.fields.JSONText(default=list)),
                ("input_schema", marketplace.lib.fields.JSONText(null=True)),
                ("source_effect", models.CharField(max_length=16)),
                ("source_idempotent", models.BooleanField(default=False)),
                ("overrides", marketplace.lib.fields.JSONText(default=dict)),
                ("published", models.BooleanField(default=False)),
                ("gone", models.BooleanField(default=False)),
                (
                    "agent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.agent"
                    ),
                ),
                (
                    "upstream",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="capabilities",
                        to="drivethru.upstream",
                    ),
                ),
                ("least_approval", models.CharField(blank=True, max_length=16)),
                ("least_effect", models.CharField(blank=True, max_length=16)),
                ("offered_effect", models.CharField(blank=True, max_length=16)),
                ("pinned", marketplace.lib.fields.JSONText(default=list)),
                ("source_states_effect", models.BooleanField(default=True)),
                ("news", models.CharField(blank=True, max_length=8)),
                ("news_at", models.DateTimeField(null=True)),
                (
                    "broad",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="narrow",
                        to="drivethru.capability",
                    ),
                ),
                ("needs_account", models.BooleanField(default=False)),
                ("operation", marketplace.lib.fields.JSONText(null=True)),
                ("template", marketplace.lib.fields.JSONText(null=True)),
                ("output_text", marketplace.lib.fields.Text(null=True)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("agent", "name"), name="one_capability_per_name")],
            },
        ),
        migrations.CreateModel(
            name="FormerUpstream",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("version", models.IntegerField()),
                ("kind", models.CharField(max_length=16)),
                ("config", marketplace.lib.fields.SealedJSON()),
                ("secrets", encrypted_fields.fields.EncryptedTextField(null=True)),
                ("facts", marketplace.lib.fields.SealedJSON()),
                ("replaced_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "upstream",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="former", to="drivethru.upstream"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SourceFile",
            fields=[
                (
                    "upstream",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="drivethru.upstream",
                    ),
                ),
                ("compressed", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Account",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("scope", models.CharField(max_length=64)),
                ("secret", encrypted_fields.fields.EncryptedTextField()),
                ("refresh_token", encrypted_fields.fields.EncryptedTextField(null=True)),
                ("expires_at", models.DateTimeField(null=True)),
                ("version", models.IntegerField(default=1)),
                ("renewing_until", models.DateTimeField(null=True)),
                ("is_refused", models.BooleanField(default=False)),
                ("connected_by", marketplace.lib.fields.Text()),
                ("connected_at", models.DateTimeField()),
                (
                    "organization",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to="accounts.organization"
                    ),
                ),
                (
                    "upstream",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="accounts", to="drivethru.upstream"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("upstream", "organization"), name="one_account")],
            },
        ),
        migrations.CreateModel(
            name="Passage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("place", marketplace.lib.fields.Text(blank=True)),
                ("text", marketplace.lib.fields.Text()),
                ("terms", marketplace.lib.fields.JSONText()),
                ("vector", models.BinaryField(null=True)),
                ("embedded_with", marketplace.lib.fields.Text(blank=True)),
                (
                    "searchable",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="passages", to="drivethru.searchable"
                    ),
                ),
            ],
        ),
    ]
