"""Path converters for the first part of an agent's address."""

from django.urls.converters import SlugConverter


class OutsideSuppliers(SlugConverter):
    regex = r"[-a-zA-Z0-9_]+\.suppliers"


class AnySeller(SlugConverter):
    """An organization, or its outside suppliers."""

    regex = r"[-a-zA-Z0-9_]+(?:\.suppliers)?"
