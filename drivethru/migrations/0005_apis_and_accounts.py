import django.db.models.deletion
import encrypted_fields.fields
from django.db import migrations, models

import marketplace.lib.fields


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0006_fair_shares"),
        ("drivethru", "0004_telling"),
    ]

    operations = [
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
        migrations.AddField(
            model_name="capability",
            name="broad",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.CASCADE, related_name="narrow", to="drivethru.capability"
            ),
        ),
        migrations.AddField(
            model_name="capability",
            name="needs_account",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="capability",
            name="operation",
            field=marketplace.lib.fields.JSONText(null=True),
        ),
        migrations.AddField(
            model_name="capability",
            name="template",
            field=marketplace.lib.fields.JSONText(null=True),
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
    ]
