"""A buyer and a seller in the test's own process. The test plays the worker, so no upstream is dialled."""

import html
import re

from django.test import Client

from accounts.actions import members
from accounts.models import Agent, Membership
from accounts.principals import Principal
from benchmarks.growing_site import change, desk_of, organization, start
from delegation.engine import answering, orders, transitions
from delegation.engine.requests import AnswerRequest, UpdateRequest
from delegation.models import Call, Question
from drivethru import grants, kinds
from drivethru.actions import accepting_terms, bindings, prices, upstreams
from drivethru.kinds.base import UpstreamSettings
from drivethru.kinds.offers import Found
from drivethru.models import Binding


def browser(user):
    client = Client()
    client.force_login(user)
    return client


def words_on(page):
    """The text of a page, as a person reads it."""
    return " ".join(
        html.unescape(re.sub(r"<[^>]+>", "", re.sub(r"(?s)<template.*?</template>", "", page.text))).split()
    )


class Trading:
    """The buyer's `bot` is bound to `chat` and `order` at the seller's `desk`."""

    def __init__(self):
        self.seller, self.buyer = organization("seller"), organization("buyer")
        self.desk, self.bot = desk_of(self.seller), desk_of(self.buyer, "bot")
        self.bind(capabilities=["chat", "order"])
        self.selling, self.buying = browser(self.seller.user), browser(self.buyer.user)

    def bind(self, **keys):
        return bindings.bind(self.buyer, self.bot, self.desk.address, **keys)

    def accept_terms(self):
        binding = Binding.objects.get(agent=self.bot, target=self.desk)
        offer = grants.visible_offer(self.desk.address, self.buyer.organization)
        accepting_terms.accept_changes(self.buyer, binding, offer.digests(binding.toggles))

    def set_price(self, amount, name="chat", currency="EUR"):
        prices.set_price(self.seller, self.desk, name, {"fixed": amount, "currency": currency})
        self.accept_terms()

    def call(self, **request):
        return start(Principal.of_agent(Agent.objects.get(pk=self.bot.pk)), self.desk, **request)

    def sent(self, **request):
        Call.objects.filter(pk=(call := self.call(**request)).pk).update(send_state="sent")
        return call

    def order(self, amount="100", **request):
        """A priced call that has completed."""
        self.set_price(amount)
        change(call := self.sent(**request), transitions.complete, [])
        return call

    def update(self, actor, call, **keys):
        orders.post_update(actor, call.pk, UpdateRequest(text="About this order.", **keys), None)

    def decide(self, actor, decision="approve"):
        question = Question.objects.filter(status="open", organization=actor.organization).earliest("id")
        answering.answer(actor, question.pk, AnswerRequest(answers={"decision": {"selected": [decision]}}))

    def server(self, *tools, name="erp", **config):
        """Gives the desk an MCP server with these tools, or syncs the one that it has."""
        source = UpstreamSettings(kinds.of("mcp"), name, {"url": "http://127.0.0.1:9/mcp", **config})
        for known in upstreams.upstreams(self.desk).filter(name=name) if not config else ():
            upstreams.record_sync(known, Found(tools))
            return known
        return upstreams.save_upstream(self.seller, self.desk, source, Found(tools))

    def colleague(self, actor, name, role="member"):
        email = f"{name}@{actor.organization.slug}.example"
        members.add_member(Principal.command_line(actor.organization), email=email, role=role)
        return Membership.objects.get(user__email=email)
