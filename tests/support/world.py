"""A fixed cast on a running site, under slugs that no other test uses."""

import json
from functools import cached_property
from uuid import uuid4

ALL = ["chat", "echo", "order"]


class World:
    """A seller whose `desk` is a drive-thru with `echo` (read) and `order` (irreversible), and a buyer whose
    `front` is connected to its `purchasing`, which is bound to the desk. One `Shop` stands behind all three.
    """

    def __init__(self, site, shop, may_copy=False):
        self.site, self.shop, self.tag = site, shop, uuid4().hex[:8]
        self.seller, self.buyer = f"seller-{self.tag}", f"buyer-{self.tag}"
        self.desk, self.front, self.purchasing = (
            f"{self.seller}/desk",
            f"{self.buyer}/front",
            f"{self.buyer}/purchasing",
        )
        self._clients = {}
        kind = json.dumps(shop.card).replace(shop.url, "")
        if may_copy and kind in site.casts:
            tag, url = site.casts[kind]
            site.command("cast", "copy", json.dumps([kind, {tag: self.tag, url: shop.url}]))
        else:
            self.apply()
            if may_copy:
                site.command("cast", "remember", json.dumps([kind, self.tag]))
                site.casts[kind] = self.tag, shop.url

    def apply(self):
        effects = {"echo": {"effect": "read"}, "order": {"effect": "irreversible"}}
        return self.site.apply(
            self.organization(self.seller, self.agent("desk", capabilities=effects, drive_thru={"capabilities": ALL})),
            self.organization(
                self.buyer,
                self.agent("front", connections=[{"agent": "purchasing", "guidance": "When buying."}]),
                self.agent("purchasing", bindings=[{"drive_thru": self.desk, "capabilities": ALL}]),
            ),
        )

    @property
    def runtime(self):
        """An agent's keys for the shop, which keeps to the skill that is named. Its skills make changes."""
        effects = {name: {"effect": "write"} for name in ("echo", "order")}
        return {"a2a": {"url": self.shop.url, "enforces_grants": True}, "capabilities": effects}

    def agent(self, slug, **keys):
        return {"slug": slug, **self.runtime, **keys}

    def organization(self, slug, *agents):
        members = [{"email": f"{role}@{slug}.example", "role": role} for role in ("owner", "member")]
        return {"slug": slug, "members": members, "agents": list(agents)}

    def change(self, address, accept=False, **keys):
        """Applies these manifest keys to an agent, which need not exist yet."""
        organization, slug = address.split("/")
        self.site.apply(self.organization(organization, {"slug": slug, **keys}), accept=accept, keep=True)

    def changes(self, target=None):
        """What the purchasing agent has yet to accept from the target, which is the desk unless another is given."""
        return self.buying.ok("GET", f"{self._binding(target)}/changes")

    def accept_changes(self, target=None):
        self.buying.ok("POST", f"{self._binding(target)}/accept-change")

    def _binding(self, target):
        return f"/organizations/{self.buyer}/agents/purchasing/bindings/{target or self.desk}"

    def set_price(self, capability, amount, currency="EUR", target=None):
        """The seller gives the capability a fixed price, and the buyer accepts that."""
        self.change(target or self.desk, capabilities={capability: {"price": {"fixed": amount, "currency": currency}}})
        self.accept_changes(target)

    def as_(self, principal):
        if principal not in self._clients:
            self._clients[principal] = self.site.client(principal)
        return self._clients[principal]

    def person(self, organization, role="owner"):
        return self.as_(f"{organization}/{role}@{organization}.example")

    @cached_property
    def selling(self):
        return self.person(self.seller)

    @cached_property
    def buying(self):
        return self.person(self.buyer)

    @cached_property
    def bot(self):
        """The purchasing agent's own key."""
        return self.as_(self.purchasing)

    def stranger(self, **keys):
        """The address of an agent in a new organization."""
        address = f"other-{uuid4().hex[:6]}/bot"
        self.change(address, **keys)
        return address
