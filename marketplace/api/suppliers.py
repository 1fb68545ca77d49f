"""An organization's outside suppliers, and the keys with which it orders from its own site."""

from rest_framework.request import Request
from typing_extensions import TypedDict

from accounts import access
from accounts.models import Agent
from accounts.parts.stored import Stored
from delegation.actions import site_keys, suppliers
from delegation.parts.suppliers import SupplierChanges, SupplierSpec, supplier_entry
from marketplace.api.base import documented
from marketplace.api.view import COUNTING, OrganizationView
from marketplace.lib.errors import invalid
from marketplace.lib.text import links
from marketplace.lib.validation.specs import Spec


class _SuppliersView(OrganizationView):
    members_may = ("GET",)

    def entries(self, rows: list[Agent]) -> list[object]:
        stored = Stored(rows)
        return [supplier_entry(stored, self.actor, each) for each in rows]

    def entry(self, slug: str) -> object:
        return self.entries([access.supplier(self.actor, slug)])[0]


class Suppliers(_SuppliersView):
    @documented("list_suppliers", list[SupplierSpec], query=COUNTING)
    def get(self, request: Request, org: str) -> object:
        """The suppliers that are not on this site. Each has the address `ORG.suppliers/SLUG`."""
        return self.page(access.suppliers_of(self.actor.organization), self.entries)

    @documented("create_supplier", SupplierSpec, body=SupplierSpec, status=(201,))
    def post(self, request: Request, org: str) -> object:
        spec = self.body(SupplierSpec)
        if access.suppliers_of(self.actor.organization).filter(slug=spec.slug).exists():
            raise invalid(f"'{spec.slug}' is taken. PATCH changes a supplier.")
        self.apply({"suppliers": [spec.given()]})
        return self.entry(spec.slug)


class Supplier(_SuppliersView):
    @documented("get_supplier", SupplierSpec)
    def get(self, request: Request, org: str, supplier: str) -> object:
        return self.entry(supplier)

    @documented("change_supplier", SupplierSpec, body=SupplierChanges, query={"accept_changes": bool})
    def patch(self, request: Request, org: str, supplier: str) -> object:
        """Adds and updates, as `drivethru apply` does. A key that is left out keeps its value."""
        slug = access.supplier(self.actor, supplier).slug
        self.apply({"suppliers": [{"slug": slug, **self.body(SupplierChanges).given()}]})
        return self.entry(slug)

    @documented("remove_supplier")
    def delete(self, request: Request, org: str, supplier: str) -> None:
        suppliers.remove_supplier(self.actor, access.supplier(self.actor, supplier))


class NewSiteKey(Spec):
    drive_thru: str


class SiteKeyJSON(TypedDict):
    url: str
    key: str


class SiteKeys(OrganizationView):
    @documented("create_site_key", SiteKeyJSON, body=NewSiteKey, status=(201,))
    def post(self, request: Request, org: str) -> object:
        """What the organization's own Drive-Thru site needs to add this drive-thru as a supplier.

        Orders with this key pass none of the organization's own rules here. This is the only time that it is shown.
        """
        target, key = site_keys.create_site_key(self.actor, self.body(NewSiteKey).drive_thru)
        return {"url": links.absolute(target.get_absolute_url()), "key": key}
