"""Has the record of each listing measured from the calls that are stored."""

from django.db import migrations


def add_records(apps, schema_editor):
    record = apps.get_model("delegation", "ListingRecord")
    listed = apps.get_model("drivethru", "Listing").objects.values_list("pk", flat=True)
    record.objects.bulk_create([record(pk=each) for each in listed], batch_size=500)


class Migration(migrations.Migration):
    dependencies = [("delegation", "0030_listing_records_and_quotes"), ("drivethru", "0014_listing_state")]
    operations = [migrations.RunPython(add_records)]
