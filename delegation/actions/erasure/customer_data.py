"""What one organization holds about one of its customers. The export and the erasure both go by this."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Q, QuerySet

from accounts import access as accounts
from accounts.models import Organization
from accounts.parts import registry
from accounts.parts.base import CustomerData
from accounts.principals import Principal
from delegation import access
from delegation.models import Call, Decision, Firing, Hop, Question
from drivethru.models import Preference
from marketplace.lib.errors import invalid, one


def questions_in(calls: QuerySet[Call] | list[Call], organization_id: int) -> QuerySet[Question]:
    """The questions that the organization asked in these calls, or that came to it through them."""
    came = Hop.objects.filter(organization=organization_id, via__in=calls).values_list("question")
    asked = Question.objects.filter(organization=organization_id, call__in=calls).values_list("pk")
    return Question.objects.filter(pk__in=came.order_by().union(asked))


@dataclass(frozen=True)
class CustomerRecords:
    holder: Organization
    customer: Organization

    @classmethod
    def of(cls, actor: Principal, slug: str) -> "CustomerRecords":
        """Finds the customer by its slug, even if it has deleted itself."""
        customer = one(Organization.objects.filter(slug=accounts.normal(slug), supplies=None), "organization")
        if customer == actor.organization:
            raise invalid("That is your own organization. Name one of its customers.", "customer")
        return cls(actor.organization, customer)

    @property
    def calls(self) -> QuerySet[Call]:
        """Those by the customer, and those that the holder made on its behalf or, with a hook, about its calls."""
        served, made = Q(target_org=self.holder, outsider_org_id=self.customer.pk), Q(caller_org=self.holder)
        about = access.naming("acting_for", self.customer.slug) | Q(root_id__in=self.hook_runs.values("call"))
        return Call.objects.filter(served | (made & about))

    @property
    def hook_runs(self) -> QuerySet[Firing]:
        return Firing.objects.filter(agent__organization=self.holder, customer=self.customer.slug, customer__gt="")

    @property
    def questions(self) -> QuerySet[Question]:
        return questions_in(self.calls, self.holder.pk)

    @property
    def preferences(self) -> QuerySet[Preference]:
        return Preference.objects.filter(agent__organization=self.holder, customer=self.customer)

    def in_parts(self) -> list[tuple[CustomerData, QuerySet[Any]]]:
        """The rows of each part that can hold the customer's words."""
        declared = (part.customer_data for part in registry.all_parts())
        return [(each, each.rows(self.holder, self.customer)) for each in declared if each]

    @property
    def decisions(self) -> QuerySet[Decision]:
        return Decision.objects.filter(organization=self.holder, customer=self.customer.slug)
