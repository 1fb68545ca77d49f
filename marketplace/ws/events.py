"""`/ws/v1/events`: questions that reach me, and changes to the calls that I made."""

from functools import partial
from typing import Any
from urllib.parse import parse_qs
from uuid import UUID

from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.sessions.backends.db import SessionStore
from django.http import HttpRequest, parse_cookie
from django.utils import timezone

from accounts import access as accounts
from accounts import notices
from accounts.models import User
from accounts.principals import Principal, unauthenticated
from delegation import access, bus_topics, credentials
from delegation.engine import answering
from delegation.engine.requests import AnswerRequest, EscalateRequest, ForwardRequest
from delegation.models import Call, OrderUpdate, Question
from delegation.outbox import mail
from delegation.serializers import questions as shapes
from delegation.serializers.calls import calls_json
from delegation.serializers.orders import update_frame
from marketplace.lib.concurrency import bus
from marketplace.lib.database import async_db
from marketplace.lib.errors import invalid
from marketplace.lib.text import links, sizes
from marketplace.lib.validation import parsing
from marketplace.ws.base import Socket

Frame = dict[str, Any]

_SNAPSHOT_BYTES = 2**19
_REMEMBERED = 500
_NEWS_FIELDS: tuple[str, ...] = (
    "status",
    "waiting_on",
    "questions",
    "path",
    "holder",
    "price",
    "settlement",
    "claim",
    "order_canceled",
)
_NEWS_FIELDS += ("needs", "approved_by", "can_approve")
_ORDER_COLUMNS = ("order__quoted", "order__charged", "order__settlement", "order__claim_status", "order__is_canceled")
_ACTIONS: dict[str, tuple[Any, Any]] = {
    "question.answer": (answering.answer, AnswerRequest),
    "question.escalate": (answering.escalate, EscalateRequest),
    "question.forward": (answering.forward, ForwardRequest),
}


class EventSocket(Socket):
    def is_our_page(self) -> bool:
        """Whether the socket was opened by one of our pages. A browser would send its cookie from any site's page."""
        is_ours = links.is_same_origin(self.headers.get("origin", ""), self.headers.get("host", ""))
        return is_ours and bool(self._query("organization"))

    def identify(self) -> Principal:
        if authorization := self.headers.get("authorization"):
            return credentials.authenticate(authorization)
        request = HttpRequest()
        request.session = SessionStore(parse_cookie(self.headers.get("cookie", "")).get(settings.SESSION_COOKIE_NAME))
        user = get_user(request)
        if user.is_authenticated and links.is_same_origin(self.headers.get("origin", ""), self.headers.get("host", "")):
            mine = {each.organization.slug: each for each in accounts.browser_memberships(user)}
            asked = self._query("organization")
            slug = asked or request.session.get("organization")
            if membership := mine.get(slug or "") or (None if asked else next(iter(mine.values()), None)):
                return Principal.person(membership)
        raise unauthenticated()

    def _query(self, name: str) -> str:
        return parse_qs(self.scope["query_string"].decode("latin-1")).get(name, [""])[0]

    async def pump(self) -> None:
        self._open: set[str] = set()
        self._role = self.principal.role
        self._told: dict[str, int] = {}
        self._caught_up_at = timezone.now()
        watched = await async_db.run(self._watched)
        watched += [notices.topic(self.principal.organization.pk)] if self.is_our_page() else []
        with bus.listen(bus_topics.principal(self.principal.key), *watched) as hints:
            self.revocation.on_change = partial(hints.put, {"type": "access"})
            for frame in self._snapshot_frames(await async_db.run(self._snapshot)):
                await self.send_frame(frame)
            while True:
                hint = await hints.next(mail.PRESENCE_SECONDS * 2 / 3)
                if hint and hint["type"] in ("chunk", "progress"):
                    if not (self.principal.scope or self.principal.test):
                        fields = {key: value for key, value in hint.items() if key not in ("type", "call")}
                        await self.send_frame({"type": f"call.{hint['type']}", "call_id": hint["call"], **fields})
                    continue
                for frame in await async_db.run(self._frames, hint):
                    if self._is_news(frame):
                        await self.send_frame(frame)

    def _is_news(self, frame: Frame) -> bool:
        """Whether this state differs from the last one sent. Two hints in quick succession can find the same state."""
        row = frame.get("call") or frame.get("question") or frame.get("update")
        if row is None:
            return True
        state = str([row.get(key) for key in _NEWS_FIELDS])
        known = self._told.pop(row["id"], None) == hash(state)
        self._told[row["id"]] = hash(state)
        if len(self._told) > _REMEMBERED:
            del self._told[next(iter(self._told))]
        return not known

    def _watched(self) -> list[str]:
        """With `?watch=CALL_ID`, a person also hears whenever what they may see of that chain changes."""
        if not (call_id := self._query("watch")) or self.principal.agent:
            return []
        self._root_id = access.call(self.principal, call_id).root_id
        self._picture = self._chain_picture()
        return [bus_topics.chain(self._root_id)]

    def _chain_picture(self) -> list[Any]:
        calls = access.calls(self.principal).filter(root_id=self._root_id).order_by("id")
        questions = access.questions(self.principal).filter(root_id=self._root_id).order_by("id")
        asked = [shapes.shape(self.principal, each) for each in shapes.loaded(questions)]
        updates = OrderUpdate.objects.filter(call__in=calls.filter(is_order=True).values("pk")).count()
        return [*calls.values_list("pk", "status", "waiting_on", *_ORDER_COLUMNS), *asked, updates]

    def _snapshot(self) -> list[shapes.QuestionJSON]:
        self._present()
        shown = [shapes.shape(self.principal, each) for each in shapes.loaded(access.inbox(self.principal))]
        self._open, self._told = {each["id"] for each in shown}, {}
        return shown

    def _present(self) -> None:
        if self.principal.user and "authorization" not in self.headers:
            User.objects.filter(pk=self.principal.user.pk).update(seen_at=timezone.now())

    def _frames(self, hint: bus.Hint | None) -> list[Frame]:
        reader = self.principal = self._same(self.identify())
        if hint and hint["type"] == "notices":
            return [{"type": "notices.changed"}]
        if hint and hint["type"] == "access":
            return self._access_frames()
        if hint is None:
            self._present()
            return []
        if hint["type"] == "question":
            return self._question_frames([UUID(hint["question"])])
        if hint["type"] == "call":
            return self._call_frames(list(access.own_calls(reader).filter(pk=hint["call"])))
        if hint["type"] == "update":
            return self._update_frames(pk=hint["update"])
        frames = []
        if hint["type"] == "resync":
            since, self._caught_up_at = self._caught_up_at, timezone.now()
            now_open = {str(pk) for pk in access.inbox(reader).values_list("pk", flat=True)}
            frames += self._question_frames([UUID(each) for each in now_open ^ self._open])
            frames += self._call_frames(
                list(access.own_calls(reader).filter(finished_at__gte=since).order_by("-id")[:500])
            )
            frames += self._update_frames(at__gte=since)
        if self._query("watch") and not reader.agent and (picture := self._chain_picture()) != self._picture:
            self._picture = picture
            frames.append({"type": "chain.updated"})
        return frames

    def _access_frames(self) -> list[Frame]:
        """A new role, or a new place among an agent's contacts, changes what is in the inbox."""
        before, snapshot, role = (self._open, self._role), self._snapshot(), self.principal.role
        self._role = role
        return [] if before == (self._open, role) else self._snapshot_frames(snapshot, role=role)

    def _snapshot_frames(self, questions: list[shapes.QuestionJSON], **more: str | None) -> list[Frame]:
        """Common clients refuse a frame of over 1 MiB, so the questions that do not fit follow one by one."""
        first = questions if self.is_our_page() else sizes.fitting_as_json(questions, _SNAPSHOT_BYTES)
        rest = [{"type": "question.opened", "question": each} for each in questions[len(first) :]]
        return [{"type": "snapshot", "questions": first, **more}, *rest]

    def _same(self, principal: Principal) -> Principal:
        if principal.key != self.principal.key:
            raise unauthenticated()
        return principal

    def _question_frames(self, ids: list[UUID]) -> list[Frame]:
        frames = []
        reached = access.hops_reaching(self.principal).filter(question__in=ids).values_list("question", flat=True)
        waiting = set(reached.filter(open=True))  # An approval stops waiting for a person once they have signed.
        for question in shapes.loaded(Question.objects.filter(pk__in=reached).order_by("id")):
            id = str(question.pk)
            is_waiting = question.is_open and (question.pk in waiting or not question.signing)
            kind = "closed" if not is_waiting else "updated" if id in self._open else "opened"
            (self._open.add if is_waiting else self._open.discard)(id)
            frames.append({"type": f"question.{kind}", "question": shapes.shape(self.principal, question)})
        return frames

    def _call_frames(self, calls: list[Call]) -> list[Frame]:
        return [{"type": "call.updated", "call": each} for each in calls_json(self.principal, calls)]

    def _update_frames(self, **which: Any) -> list[Frame]:
        found = access.updates_from_other_side(self.principal).filter(**which).select_related("call")
        unread = ("call__message", "call__arguments", "call__files", "call__result")
        return [
            update_frame(each.seen_by(self.principal.organization.pk))
            for each in found.defer(*unread).order_by("id")[:500]
        ]

    async def handle(self, frame: Frame) -> None:
        if str(frame.get("type")) not in _ACTIONS:
            raise invalid(f"A frame's type is one of: {', '.join(_ACTIONS)}.")
        if not isinstance(frame.get("id"), str):
            raise invalid("Give the question's id.")
        action, model = _ACTIONS[frame["type"]]
        request = parsing.parse(model, {key: frame[key] for key in frame if key not in ("type", "id", "ref")})

        def act() -> shapes.QuestionJSON:
            actor = self._same(self.identify())
            return shapes.question_json(actor, action(actor, frame["id"], request))

        await self.send_frame({"type": "ok", "ref": frame.get("ref"), "question": await async_db.run(act)})
