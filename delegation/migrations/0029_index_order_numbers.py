"""Call search now finds order numbers and settlements' notes, so the calls that have one are indexed again."""

from django.db import migrations
from django.db.models import Q


def mark_for_indexing(apps, schema_editor):
    has_more_words = Q(reference__isnull=False) | Q(order__settlement__isnull=False)
    apps.get_model("delegation", "Call").objects.filter(has_more_words, is_order=True).update(indexed=False)


class Migration(migrations.Migration):
    dependencies = [("delegation", "0028_dismissed_suggestions")]
    operations = [migrations.RunPython(mark_for_indexing)]
