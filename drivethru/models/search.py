"""What a search looks through: listings, and the documents that hosted agents know."""

from django.db import models

from drivethru.models.listings import Listing
from marketplace.lib.fields import JSONText, Text
from marketplace.lib.ids import random_id


class Searchable(models.Model):
    """A listing or a document that can be searched. Its passages never change, so a process can keep them in memory by
    its id.
    """

    id = models.BigIntegerField(primary_key=True, default=random_id)
    listing = models.OneToOneField(Listing, models.CASCADE, null=True, related_name="searchable")


class Passage(models.Model):
    searchable = models.ForeignKey(Searchable, models.CASCADE, related_name="passages")
    # Where it stands in its document: a page, or a heading.
    place = Text(blank=True)
    text = Text()
    # Each stem in it, with its weight.
    terms = JSONText()
    # Its meaning as 16-bit floats, and the key of the model that worked it out.
    vector = models.BinaryField(null=True)
    embedded_with = Text(blank=True)
