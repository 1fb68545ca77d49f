from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("delegation", "0024_limit_totals_and_indexed_words"),
    ]

    operations = [
        migrations.CreateModel(
            name="BackgroundFailure",
            fields=[
                ("name", models.CharField(max_length=100, primary_key=True, serialize=False)),
                ("error", models.CharField(max_length=100)),
                ("at", models.DateTimeField()),
                ("shown_until", models.DateTimeField()),
            ],
        ),
        migrations.AddField(
            model_name="automation",
            name="planned_at",
            field=models.DateTimeField(db_index=True, null=True),
        ),
        migrations.AddField(
            model_name="process",
            name="failed_at",
            field=models.DateTimeField(null=True),
        ),
    ]
