"""Calls as one reader may see them, with their questions and the calls below, in a fixed number of queries."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from accounts.principals import Principal
from delegation import access
from delegation.engine import feedback, orders
from delegation.models import AmountChange, Call, Hop, OrderUpdate, Question, Side, Status
from delegation.serializers import questions as question_shapes
from delegation.serializers.calls import CallJSON, calls_json
from delegation.serializers.questions import QuestionJSON
from drivethru import login_lookup
from drivethru.protocol.money import Price
from drivethru.protocol.verdicts import MAY_HAVE_GONE_THROUGH
from marketplace.web import capability_titles
from marketplace.web.calls import files, status_text, timeline
from marketplace.web.files import Attachment
from marketplace.web.templatetags import ui

WAITING = Q(status=Status.INPUT_REQUIRED) | ~Q(waiting_on="")


@dataclass(frozen=True)
class Asked:
    row: Question
    question: QuestionJSON
    is_mine: bool
    """It is in the reader's inbox."""

    @property
    def outcome(self) -> str:
        return status_text.decision(self.question, self.is_mine)


@dataclass
class Node:
    reader: Principal
    row: Call
    call: CallJSON
    needs: str
    """`needs_answer` or `needs_approval`, if a question in the reader's inbox came through it."""
    title: str
    """Its capability in words."""
    children: list["Node"] = field(default_factory=list)
    asked: list[Asked] = field(default_factory=list)
    claim_question: Asked | None = None
    """The open claim on its order, if the reader may decide it."""
    cover: Asked | None = None
    """The approval of a call above it that stood for its own."""

    history: list[timeline.Entry] = field(default_factory=list)
    """Filled in by `add_histories`, for the page that shows its order."""

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def shown_under(self) -> str:
        """The id of the call above it or, if a hook made it, of the call that the hook is about."""
        return self.call["hook"]["call_id"] if "hook" in self.call else self.call["parent_id"] or ""

    @property
    def verdict(self) -> tuple[str, str] | None:
        """What a `before` hook's call has said, once it has ended."""
        is_check = self.row.hook and self.row.hook["is_before"] and not self.row.is_open
        return status_text.verdict_of_hook(self.row) if is_check else None

    @property
    def may_give_feedback(self) -> bool:
        return feedback.may_give(self.reader, self.row)

    @property
    def status(self) -> str:
        """Its status, by the name that the `status` template tag takes."""
        call = self.call
        if call["settlement"]:
            return "placed" if call["settlement"]["placed"] else "not_placed"
        if call["error"] and call["error"]["code"] == "outcome_unknown":
            return "outcome_unknown"
        if call["error"] and call["error"]["code"] in ("approval_denied", "hook_refused"):
            return "not_approved" if call["error"]["code"] == "approval_denied" else "refused"
        if call["status"] == "input_required" or call["waiting_on"]:
            return self.needs or ("waiting_approval" if call["waiting_on"] == "approval" else "input_required")
        return "queued" if self.row.is_queued else call["status"]

    @property
    def awaits_their_approval(self) -> bool:
        return self.call["waiting_on"] == "approval" and not any(each.row.is_open for each in self.asked)

    @property
    def duration(self) -> str:
        return ui.duration(((self.row.finished_at or timezone.now()) - self.row.created_at).total_seconds())

    @property
    def publisher(self) -> str:
        return self.row.target.organization.name

    @property
    def is_served_here(self) -> bool:
        return self.row.target.organization_id == self.reader.organization.pk

    @property
    def connect_path(self) -> str:
        """The page for the buyer's own login, if the call failed for want of a working one."""
        if not (
            self.row.error_code and self.reader.manages and self.row.outsider_org_id == self.reader.organization.pk
        ):
            return ""
        path = login_lookup.connect_path(self.row.route.upstream, self.reader.organization.pk)
        return path if path in self.row.error_message else ""

    @property
    def may_update(self) -> bool:
        return self.row.sent and access.serves(self.reader, self.row)

    @property
    def may_settle(self) -> bool:
        return self.row.awaits_settling and access.may_settle(self.reader, self.row)

    @cached_property
    def side(self) -> Side | None:
        """The side of its order for which the reader speaks."""
        return access.side_of(self.reader, self.row)

    @property
    def may_change_amount(self) -> bool:
        return not orders.why_amount_cannot_change(self.row, Side.SERVING, cancels=False)

    @property
    def may_cancel_order(self) -> bool:
        claim = self.call["claim"]
        if (
            self.side is None
            or self.call["order_canceled"]
            or (claim and claim["cancel"] and claim["status"] == "open")
        ):
            return False
        return not orders.why_amount_cannot_change(self.row, self.side, cancels=True)

    @property
    def max_price(self) -> Price | None:
        order, is_buyer = self.row.order, self.reader.organization.pk == self.row.caller_org_id
        return Price(**order.max_price) if is_buyer and order and order.max_price else None

    @property
    def claim_sentence(self) -> str:
        is_recorded = self.row.is_recorded_by_buyer
        return status_text.claim(self.call, is_served_here=self.is_served_here, is_recorded_by_buyer=is_recorded)

    @property
    def may_cancel(self) -> bool:
        return self.row.is_open and not self.row.stop and access.may_cancel(self.reader, self.row)

    @property
    def thread_url(self) -> str:
        """The callee's side of the conversation, which its own organization can always open."""
        if not self.is_served_here or self.row.target.deleted or self.row.uses_own_tool:
            return ""
        return f"/agents/{self.call['target']}/playground?conversation={self.call['conversation_id']}"

    @cached_property
    def sent_files(self) -> list[Attachment]:
        return files.attachments(self.call, "request")

    @cached_property
    def returned_files(self) -> list[Attachment]:
        return files.attachments(self.call, "result")

    @property
    def reason(self) -> str:
        """Why it failed, less the warning that `sentence` gives."""
        return self.call["error"]["message"].removesuffix(MAY_HAVE_GONE_THROUGH) if self.call["error"] else ""

    @cached_property
    def sentence(self) -> str:
        """The outcome or, while it is open, whom it waits for."""
        if not self.row.is_open:
            return status_text.ending(self.call, self.duration)
        if self.row.stop:
            return f"Waiting for {self.call['target']} to confirm that it has stopped."
        below = [each for each in self.walk() if each.row.is_open]
        waiting = [(each, asked) for each in below for asked in each.asked if asked.row.is_open]
        for node, asked in sorted(waiting, key=lambda pair: not pair[1].is_mine):
            return status_text.waiting(node.call, asked.question, asked.is_mine)
        for node in below:
            if node.call["waiting_on"] == "approval":
                return f"Waiting for {node.publisher}'s approval."
            if node.call["waiting_on"]:
                return f"Waiting for an answer from someone at {node.publisher}."
        if below[-1].row.is_queued:
            return f"Queued. It has not been sent to {below[-1].call['target']} yet."
        return f"{below[-1].call['target']} is working on it."


def visible(reader: Principal) -> QuerySet[Call]:
    return access.calls(reader).select_related("target__organization", "caller_user", "order")


def flat(reader: Principal, rows: Iterable[Call]) -> list[Node]:
    """Each of these rows from `visible`, by itself."""
    rows = [row.seen_by(reader.organization.pk) for row in rows]
    hops = Hop.objects.filter(question__in=access.inbox(reader), via__in=[row.pk for row in rows])
    needs = {
        via: "needs_approval" if gate else "needs_answer" for via, gate in hops.values_list("via", "question__gate")
    }
    shown, titles = zip(rows, calls_json(reader, rows), strict=True), capability_titles.of_calls(reader, rows)
    return [Node(reader, row, call, needs.get(row.pk, ""), titles[row.pk]) for row, call in shown]


def listed(reader: Principal, ids: list[UUID]) -> list[Node]:
    """These calls as the rows of a list, newest first."""
    page = list(visible(reader).filter(pk__in=ids).defer("files", "result").order_by("-id"))
    for row in page:
        row.files, row.result = [], None  # They can be megabytes each, and a row shows neither.
    return flat(reader, page)


def chains(reader: Principal, root_ids: list[UUID]) -> dict[str, Node]:
    """All that the reader may see of these chains, by id and earliest first."""
    rows = sorted(visible(reader).filter(access.in_chains(reader, root_ids)), key=lambda row: row.pk)
    nodes, root_ids = {node.call["id"]: node for node in flat(reader, rows)}, list({row.root_id for row in rows})
    for node in nodes.values():
        if parent := nodes.get(node.shown_under):
            parent.children.append(node)
    mine = set(access.inbox(reader).filter(root_id__in=root_ids).values_list("pk", flat=True))
    for row in question_shapes.loaded(access.questions(reader).filter(root_id__in=root_ids).order_by("id")):
        question = question_shapes.shape(reader, row)
        asker, asked_here = nodes.get(question["call_id"]), Asked(row, question, row.pk in mine)
        if asker and not row.is_claim:
            asker.asked.append(asked_here)
        elif asker and row.is_open and (asked_here.is_mine or reader.manages):
            asker.claim_question = asked_here
    asked = {each.question["id"]: each for node in nodes.values() for each in node.asked}
    for node in nodes.values():
        node.cover = asked.get(node.call.get("covered_by", ""))
    return nodes


def add_histories(reader: Principal, nodes: list[Node]) -> None:
    """Gives each of these orders its timeline, in at most three queries however many there are."""
    ids, changes, updates = [each.row.pk for each in nodes], defaultdict(list), defaultdict(list)
    for change in AmountChange.objects.filter(call__in=ids).order_by("at", "id"):
        changes[change.call_id].append(change)
    for update in OrderUpdate.objects.filter(call__in=ids).order_by("id"):
        updates[update.call_id].append(update.seen_by(reader.organization.pk))
    claimed, claims = [pk for pk, found in updates.items() if any(each.is_claim for each in found)], defaultdict(list)
    ours = Question.objects.filter(call__in=claimed, organization=reader.organization, is_claim=True)
    for claim in ours.exclude(signing=None):
        claims[claim.call_id].append(claim)
    for node in nodes:
        pk = node.row.pk
        node.history = timeline.entries(reader, node.row, node.call, changes[pk], updates[pk], claims[pk])
