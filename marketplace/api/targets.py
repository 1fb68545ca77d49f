"""What there is to call, and what it keeps about its customers."""

from typing import Annotated, Any

from pydantic import AfterValidator
from rest_framework.request import Request
from typing_extensions import TypedDict

from accounts.principals import Principal
from delegation import access, policy
from delegation.actions.preferences import record_preference
from delegation.engine import requests
from delegation.reports import reliability
from delegation.serializers.offers import ListingJSON, TargetJSON, listings_json, target_json
from drivethru import grants, search
from drivethru.actions import preferences
from marketplace.api import pagination
from marketplace.api.base import documented
from marketplace.api.view import COUNTING, View
from marketplace.lib.errors import invalid

_DIRECTORY_QUERY = {"q": str, "tag": str, "domain": str, "sort": str, **COUNTING}


def _not_null(value: Any) -> Any:
    if value is None:
        raise ValueError("Give a value. DELETE removes a preference")
    return value


class PreferenceValue(requests.Request):
    value: Annotated[Any, AfterValidator(_not_null)]


class PreferenceJSON(TypedDict):
    key: str
    value: Any


class Targets(View):
    @documented("list_targets", list[TargetJSON], query=COUNTING)
    def get(self, request: Request) -> object:
        """What I may call."""
        return pagination.counted_off(
            request.path,
            request.query_params.dict(),
            policy.wired_agents(self.actor),
            lambda agents: [target_json(each) for each in policy.targets(self.actor, agents)],
            weigh=lambda agents: grants.bytes_of_capabilities([each.pk for each in agents]),
            usual_size=pagination.MAX_SIZE,
        )


class Directory(View):
    @documented(
        "search_directory", list[ListingJSON], query={**dict.fromkeys(("q", "tag", "domain", "sort"), str), **COUNTING}
    )
    def get(self, request: Request) -> object:
        """Public drive-thrus, best match first. It needs no credential, but an agent needs open discovery.

        `domain` keeps the publishers that have proved that domain or, with `any`, some domain.
        `sort` orders them by their records, and is `success`, `customers` or `speed`.
        """
        reader = request.auth if isinstance(request.auth, Principal) else None
        policy.check_discovery(reader)
        organization = reader.organization if reader else None
        given = request.query_params.dict()
        among = search.directory(organization, given.get("tag", ""), given.get("domain", ""))
        found = search.search(among, given.get("q", ""))
        if by := given.get("sort", "").strip().lower():
            if by not in reliability.SORTS:
                raise invalid(f"sort is one of: {', '.join(reliability.SORTS)}.")
            found = reliability.sort(found, by)
        return pagination.counted_off(
            request.path,
            given,
            found,
            lambda rows: listings_json(reader, search.offers(rows, organization)),
            weigh=lambda rows: grants.bytes_of_capabilities([each.listing_id for each in rows]),
        )


class OwnPreference(View):
    is_about_calls = True

    @documented("record_preference", PreferenceJSON, body=PreferenceValue)
    def put(self, request: Request, key: str) -> object:
        """With a call token: keeps something about that call's customer."""
        value = self.body(PreferenceValue).value
        record_preference(self.actor, key, value)
        return {"key": key.strip(), "value": value}

    @documented("forget_preference")
    def delete(self, request: Request, key: str) -> None:
        record_preference(self.actor, key, None)


class KeptPreferences(View):
    @documented("list_kept_preferences", list[PreferenceJSON])
    def get(self, request: Request, org: str, agent: str) -> object:
        """What that agent keeps about my organization."""
        supplier = access.agent_with_preferences(self.actor, f"{org}/{agent}")
        kept = preferences.read(supplier.pk, self.actor.organization.pk)
        return [{"key": key, "value": value} for key, value in kept.items()]


class KeptPreference(View):
    @documented("correct_kept_preference", PreferenceJSON, body=PreferenceValue)
    def put(self, request: Request, org: str, agent: str, key: str) -> object:
        supplier, value = access.agent_with_preferences(self.actor, f"{org}/{agent}"), self.body(PreferenceValue).value
        preferences.correct(self.actor, supplier, self.actor.organization.pk, key, value)
        return {"key": key.strip(), "value": value}

    @documented("delete_kept_preference")
    def delete(self, request: Request, org: str, agent: str, key: str) -> None:
        supplier = access.agent_with_preferences(self.actor, f"{org}/{agent}")
        preferences.correct(self.actor, supplier, self.actor.organization.pk, key, None)
