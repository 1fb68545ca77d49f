import uuid

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0005_telling"),
    ]

    operations = [
        migrations.AddField(
            model_name="canary",
            name="site",
            field=models.UUIDField(default=uuid.uuid4),
        ),
    ]
