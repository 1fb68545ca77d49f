"""Slugs and emails, tidied and checked."""

import re
import zlib

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from slugify import slugify

from marketplace.lib.errors import invalid

MAX_NAME = 200
SUPPLIERS = ".suppliers"
"""The address of an outside supplier is `ORG.suppliers/SLUG`. No organization's own slug can have a dot."""
_SLUG = re.compile(r"[a-z0-9]([a-z0-9_-]{0,61}[a-z0-9])?")


def clean_slug(text: str, field: str = "slug") -> str:
    slug = text.strip().lower()
    if not _SLUG.fullmatch(slug):
        raise invalid("Use 1 to 63 letters, digits and hyphens, with a letter or digit at each end.", field)
    if slug == "unknown":
        raise invalid("'unknown' is reserved: it stands for an outsider who cannot be named.", field)
    return slug


def clean_first_part(text: str, field: str = "slug") -> str:
    """What stands before the slash in an address: an organization's slug, which `.suppliers` may follow."""
    slug = text.strip().lower()
    return clean_slug(slug.removesuffix(SUPPLIERS), field) + (SUPPLIERS if slug.endswith(SUPPLIERS) else "")


def supplier_address(buyer_slug: str, slug: str) -> str:
    return f"{buyer_slug}{SUPPLIERS}/{slug}"


def is_outside_supplier(address: str) -> bool:
    return address.partition("/")[0].endswith(SUPPLIERS)


def managing_slug(address: str) -> str:
    """The slug of the organization that sets up whatever has this address."""
    return address.partition("/")[0].removesuffix(SUPPLIERS)


def slug_for(name: str) -> str:
    """A name in any script is spelled in Latin letters. One with no letters at all gets a made-up slug."""
    return slugify(name, max_length=63) or (f"x{zlib.crc32(name.encode()):08x}" if name.strip() else "")


def clean_email(text: str, field: str = "email") -> str:
    email = text.strip().lower()
    try:
        validate_email(email if len(email) <= 254 else "")
    except ValidationError:
        raise invalid(f"'{text.strip()[:100]}' is not an email address.", field) from None
    return email


def clean_name(text: str | None, field: str = "name", most: int = MAX_NAME) -> str | None:
    if text is None:
        return None
    name = " ".join(text.split())
    if len(name) > most:
        raise invalid(f"A name has at most {most} characters.", field)
    return name or None
