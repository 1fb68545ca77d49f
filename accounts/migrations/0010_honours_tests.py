from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0009_evidence"),
    ]

    operations = [
        migrations.AddField(model_name="agent", name="has_upstreams", field=models.BooleanField(default=False)),
        migrations.AddField(
            model_name="agent",
            name="honours_tests",
            field=models.BooleanField(default=False),
        ),
    ]
