import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0007_orders"),
    ]

    operations = [
        migrations.AddField(
            model_name="agent",
            name="sandbox",
            field=models.ForeignKey(
                null=True, on_delete=django.db.models.deletion.SET_NULL, related_name="+", to="accounts.agent"
            ),
        ),
        migrations.AddField(
            model_name="apikey",
            name="test",
            field=models.BooleanField(default=False),
        ),
    ]
