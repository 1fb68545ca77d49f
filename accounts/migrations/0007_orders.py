from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0006_fair_shares"),
    ]

    operations = [
        migrations.AddField(
            model_name="organization",
            name="has_budgets",
            field=models.BooleanField(default=False),
        ),
    ]
