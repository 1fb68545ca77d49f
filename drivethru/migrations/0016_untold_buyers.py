import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0011_recorded_permissions"),
        ("drivethru", "0015_capability_versions"),
    ]

    operations = [
        migrations.CreateModel(
            name="UntoldBuyers",
            fields=[
                (
                    "target",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="accounts.agent",
                    ),
                ),
                ("after_id", models.BigIntegerField()),
            ],
        ),
    ]
