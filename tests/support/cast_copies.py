"""Copies the rows of the standard cast, which costs a tenth of applying its manifest again.

This runs in the process that runs a site's commands. `test_a_copied_cast_is_the_same_as_an_applied_one` checks it.
"""

from datetime import datetime
from graphlib import TopologicalSorter
from unittest.mock import patch

from django.apps import apps
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from accounts.models import Organization, RecordedPermission, User
from accounts.parts.plans import Options
from accounts.principals import Principal
from drivethru.models import Listing, Searchable
from drivethru.search.listings import reindex
from marketplace.manifest.apply import apply_changes

_remembered = {}


def _links(model):
    return [each for each in model._meta.concrete_fields if each.is_relation and each.related_model is not model]


def remember(name, tag):
    """Reads the organizations and people with this tag, and every row that refers to them."""
    rows = {
        Organization: Organization.objects.filter(slug__endswith=tag),
        User: User.objects.filter(email__contains=tag),
    }
    rows = {model: list(found) for model, found in rows.items()}
    needs = {model: [each.related_model for each in _links(model)] for model in apps.get_models(True)}
    order = [each for each in TopologicalSorter(needs).static_order() if each not in (RecordedPermission, Searchable)]
    for model in (each for each in order if each not in rows):
        known = [
            Q(**{f"{each.name}__in": rows[each.related_model]})
            for each in _links(model)
            if rows.get(each.related_model)
        ]
        rows[model] = list(model._base_manager.filter(Q(*known, _connector=Q.OR)).order_by("pk")) if known else []
    _remembered[name] = timezone.now(), {model: rows[model] for model in order if rows[model]}


def _changed(value, replacements, age):
    if isinstance(value, str):
        for old, new in replacements.items():
            value = value.replace(old, new)
    elif isinstance(value, list):
        value = [_changed(each, replacements, age) for each in value]
    elif isinstance(value, dict):
        value = {_changed(key, replacements, age): _changed(each, replacements, age) for key, each in value.items()}
    return value + age if isinstance(value, datetime) else value


@transaction.atomic
def copy(name, replacements):
    at, rows = _remembered[name]
    copies, age = {}, timezone.now() - at
    for model, originals in rows.items():
        made = []
        for row in originals:
            plain = (each for each in model._meta.concrete_fields if not (each.is_relation or each.primary_key))
            values = {each.name: _changed(getattr(row, each.name), replacements, age) for each in plain}
            linked = {each.name: copies.get((each.related_model, getattr(row, each.attname))) for each in _links(model)}
            made.append(copies.setdefault((model, row.pk), model(**values, **linked)))
        model._base_manager.bulk_create(made)
    for row in rows[Listing]:
        reindex(copies[Listing, row.pk].agent)


def as_in_an_earlier_release(address, keys):
    """Adds another site's listing as a plain agent, which is refused today."""
    organization, slug = address.split("/")
    with patch("drivethru.actions.upstreams.check_is_no_other_site"):
        owner = Principal.command_line(Organization.objects.get(slug=organization))
        apply_changes(owner, {"agents": [{"slug": slug, **keys}]}, Options())
