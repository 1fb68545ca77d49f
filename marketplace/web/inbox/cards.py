"""All that `inbox/card.html` needs, for any number of questions in a fixed number of queries."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cache, cached_property, partial
from typing import Any

from django.db.models import QuerySet, prefetch_related_objects
from django.http import QueryDict

from accounts.models import Organization, Role
from accounts.principals import Principal
from delegation import access
from delegation.engine import inherited_approvals
from delegation.models import UNKNOWN, Connection, Hop, Question
from delegation.models.questions import holding
from delegation.money import budgets, periods
from delegation.money.budgets import Standing
from delegation.reports import rule_suggestions
from delegation.serializers.calls import CallJSON, calls_json
from delegation.serializers.questions import QuestionJSON, loaded, shape
from drivethru.models import Binding
from drivethru.protocol.cards import origin
from drivethru.protocol.money import Price
from drivethru.protocol.parts import files_of
from drivethru.protocol.questions import Answers, answers_in_words
from marketplace.web import capability_titles, files
from marketplace.web.inbox import conditions, history_text
from marketplace.web.inbox.forms import CardForm
from marketplace.web.templatetags.ui import agent_url, sentence


@dataclass
class Card:
    reader: Principal
    row: Question
    question: QuestionJSON
    call: CallJSON | None
    reached_by: Hop | None
    rule_owner: rule_suggestions.RuleOwner | None
    usual: Answers
    colleagues: list[str]
    away: set[str]
    budgets: list[Standing]
    """Those that would count the price that it asks about."""
    domain: str
    """The one that the other organization has proved, if any."""
    capability_title: str
    supplier: str
    """The name of the organization that is called or, for a colleague, the agent's."""
    is_bound: bool
    """The calling agent has a binding to the supplier."""
    posted: QueryDict | None = None

    @property
    def is_approval(self) -> bool:
        """It is approved or rejected as a whole, as a claim is too."""
        return bool(self.row.gate)

    @property
    def may_answer(self) -> bool:
        is_theirs = self.reached_by or (self.reader.manages and self.question["path"])
        return self.row.is_open and bool(is_theirs) and not self.reader.only_reads

    @property
    def may_approve(self) -> bool:
        """Under an approval tier, others who may answer can only reject it."""
        signing, user = self.row.signing, self.reader.user
        return not signing or any(user and each["user"] == user.pk for each in signing["can_sign"])

    @property
    def reasons(self) -> list[str]:
        has_lost_tier = not self.row.signing and any(each.cause == "approver" for each in self.row.hops.all())
        note = ["The tiers have changed since this was asked, so one approval is enough."] if has_lost_tier else []
        return [*(self.question.get("reason") or "").splitlines(), *note]

    def signatures(self) -> dict[str, Any]:
        """Who has signed and who still can, as the reader would say it."""
        question, signing = self.question, self.row.signing
        people = {
            key: [each | {"name": history_text.name(self.reader, each)} for each in parties]
            for key, parties in (("signed", question["approved_by"]), ("able", question["can_approve"]))
        }
        asked = ["you" if each == str(self.reader.user) else each for each in signing["left_out"]]
        return (
            dict(signing) | people | {"left_out": asked, "missing": max(signing["needs"] - len(signing["signed"]), 0)}
        )

    @property
    def may_forward(self) -> bool:
        holder = holding(list(self.row.hops.all()))
        return bool(self.colleagues) and access.may_forward(self.reader, holder)

    @property
    def trust(self) -> str:
        return "verified" if self.question["asked_by"].split("/")[0] == self.reader.organization.slug else "unverified"

    @cached_property
    def form(self) -> CardForm:
        return CardForm(self.row, self.colleagues, self.away, self.usual, self.posted)

    @cached_property
    def cover(self) -> tuple[Connection, str] | None:
        """The connection and the capability whose approval could spare this second one."""
        return inherited_approvals.offer(self.row) if self.reader.manages else None

    @cached_property
    def binding(self) -> Binding | None:
        """The binding whose reworded terms this approval shows, if the reader may still accept just those."""
        row, call = self.row, self.row.call
        if not (row.reworded_digest and self.reader.manages):
            return None
        binding = Binding.objects.filter(agent=call.caller_agent_id or 0, target=call.target_id).first()
        return binding if binding and binding.toggles.get(call.capability) not in (None, row.reworded_digest) else None

    @property
    def bind_path(self) -> str:
        """Where the reader can bind the agent that found this supplier by itself."""
        row, call = self.row, self.row.call
        is_ours = row.is_open and row.gate == "caller" and not row.is_claim and self.reader.manages
        if not is_ours or self.is_bound or call.verified or not call.caller_agent_id:
            return ""
        return f"{agent_url('agent-bind', call.target_address)}?agent={call.caller.partition('/')[2]}"

    @property
    def cost(self) -> Decimal:
        """What approving it adds to what is spent. With a dearer answer or a claim, some is counted already."""
        asked, present = self.row.price, self.row.call.price if self.row.withholds or self.row.is_claim else None
        return Decimal(asked["amount"]) - Decimal(
            present.amount if present and present.currency == asked["currency"] else 0
        )

    def budget_lines(self) -> list[dict[str, Any]]:
        """How each budget stands now, and how it would stand once this is approved."""
        return [each.before_and_after(self.cost) for each in self.budgets]

    def suggestions(self) -> list[conditions.Row]:
        """A first try at a condition on each fact and, if an option has a price, on that."""
        prices = [Decimal(each.price.amount) for item in self.row.spec.items for each in item.options if each.price]
        on_price = [conditions.on_price(max(prices))] if prices else []
        return [] if self.is_approval else [*conditions.suggestions(self.question["facts"])[:8], *on_price]

    def usual_words(self) -> str:
        return answers_in_words(self.row.spec, self.usual)

    def default_words(self) -> str:
        return answers_in_words(self.row.spec, self.question["default"] or {})

    def answer_words(self) -> str:
        return "" if self.is_approval else answers_in_words(self.row.spec, self.question["answers"] or {})

    def title(self) -> str:
        first, *others = self.question["items"]
        if self.row.kind == "approval" and self.call and not self.row.withholds:
            price = Price(**self.row.price) if self.row.price else None
            if self.row.gate == "caller":
                return f"{self.capability_title} at {self.supplier}{f' for {price}' if price else ''}?"
            return f"{self.capability_title} for {self.question['asked_by']}{f', at {price}' if price else ''}?"
        if not others:
            return str(first["text"])
        return sentence((self.question["topic"] or "Several things to decide").replace("-", " "))

    def call_files(self) -> list[files.Attachment]:
        return files.attachments(self.call["files"], f"/calls/{self.call['id']}/files/request/") if self.call else []

    def own_files(self) -> list[files.Attachment]:
        return files.attachments(files_of(self.question.get("parts", [])), f"{self.row.get_absolute_url()}files/")

    def link_host(self) -> str:
        return origin(self.question.get("link", "")).partition("://")[2]

    def notes(self) -> list[str]:
        return history_text.notes(self.question)

    def why(self) -> str:
        return history_text.why(self.reader, self.question, self.reached_by, self.away)

    def path(self) -> list[dict[str, str | None]]:
        return [history_text.stop(self.reader, self.question, entry, self.away) for entry in self.question["path"]]

    def outcome(self) -> dict[str, str]:
        return history_text.outcome(self.reader, self.question, self.call)


def _other_party(reader: Principal, row: Question, question: QuestionJSON) -> str:
    """The organization that asks or, at the calling side's gate, the one that would be called."""
    slug = (row.call.target_address if row.gate == "caller" else question["asked_by"]).partition("/")[0]
    return "" if slug in (reader.organization.slug, UNKNOWN) else slug


def _could_decide(row: Question, email: str) -> bool:
    return not row.signing or any(each["email"] == email for each in row.signing["can_sign"])


def cards(reader: Principal, questions: QuerySet[Question] | list[Question]) -> list[Card]:
    """The cards for these questions, which must be ones that `delegation.access` gave this reader."""
    rows = [row.seen_by(reader.organization.pk) for row in loaded(questions)]
    shown = {row.pk: shape(reader, row) for row in rows}
    seen = access.calls(reader).filter(pk__in=[each["call_id"] for each in shown.values()])
    calls = {call["id"]: call for call in calls_json(reader, seen.select_related("caller_user"))}
    waiting = [row for row in rows if row.is_open]
    prefetch_related_objects([row.call for row in rows if row.call.is_order], "stored_order")
    reached = {hop.question_id: hop for hop in access.hops_reaching(reader).filter(question__in=waiting).order_by("id")}
    rule_owners = rule_suggestions.rule_owners(reader, waiting)
    usual = rule_suggestions.usual_answers(reader, waiting, rule_owners)
    members = list(reader.organization.memberships.select_related("user").order_by("user__email")) if waiting else []
    colleagues = [each.user.email for each in members if each.user != reader.user and each.role != Role.AUDITOR]
    others = {row.pk: _other_party(reader, row, shown[row.pk]) for row in waiting}
    domains = dict(Organization.objects.filter(slug__in=others.values()).values_list("slug", "domain"))
    away = {each.user.email for each in members if each.is_away}
    visible_calls = [row.call for row in rows if str(row.call_id) in calls]
    titles = capability_titles.of_calls(reader, visible_calls)
    suppliers, bindings = capability_titles.suppliers_of(visible_calls), capability_titles.bindings_of(visible_calls)
    on_day = cache(partial(budgets.standings, reader.organization.pk))

    def standings(row: Question) -> list[Standing]:
        is_ours = row.is_open and row.price and row.gate == "caller" and not row.call.test
        return on_day(periods.day_of(row.call.created_at)) if is_ours else []

    return [
        Card(
            reader,
            row,
            question=shown[row.pk],
            call=calls.get(shown[row.pk]["call_id"]),
            reached_by=reached.get(row.pk),
            budgets=[each for each in standings(row) if each.counts(row.call, row.price["currency"])],
            rule_owner=None if row.asked.get("link") else rule_owners.get(row.pk),
            usual=usual.get(row.pk, {}),
            colleagues=[each for each in colleagues if _could_decide(row, each)],
            away=away,
            capability_title=titles.get(row.call_id, ""),
            supplier=suppliers.get(row.call_id, ""),
            is_bound=(row.call.caller_agent_id, row.call.target_id) in bindings,
            domain=domains.get(others.get(row.pk, ""), ""),
        )
        for row in rows
    ]


def card(reader: Principal, question_id: str) -> Card:
    return cards(reader, [access.question(reader, question_id)])[0]
