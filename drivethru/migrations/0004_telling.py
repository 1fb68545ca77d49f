from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("drivethru", "0003_safeguards"),
    ]

    operations = [
        migrations.AddField(
            model_name="capability",
            name="news",
            field=models.CharField(blank=True, max_length=8),
        ),
        migrations.AddField(
            model_name="capability",
            name="news_at",
            field=models.DateTimeField(null=True),
        ),
    ]
