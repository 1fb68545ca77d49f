"""The routes that list, answer, escalate and forward questions."""

from pydantic import BaseModel
from rest_framework.request import Request

from delegation import access
from delegation.engine import answering
from delegation.engine.requests import AnswerRequest, EscalateRequest, ForwardRequest
from delegation.parts.standing_rules import StandingAnswerSpec, rule_entry
from delegation.reports import inbox_stats
from delegation.serializers.questions import QuestionJSON, loaded, question_json, shape
from marketplace.api.base import documented
from marketplace.api.view import PAGING, OrganizationView, View


class Inbox(View):
    @documented("list_questions", list[QuestionJSON], query=PAGING)
    def get(self, request: Request) -> object:
        """The open questions that have reached me, oldest first."""
        return self.page(access.inbox(self.actor), lambda rows: [shape(self.actor, each) for each in loaded(rows)])


class Question(View):
    @documented("get_question", QuestionJSON)
    def get(self, request: Request, id: str) -> object:
        return question_json(self.actor, access.question(self.actor, id))


class Answer(View):
    is_about_calls = True

    @documented("answer_question", QuestionJSON, body=AnswerRequest)
    def post(self, request: Request, id: str) -> object:
        """Answers or declines. The first valid answer wins."""
        return question_json(self.actor, answering.answer(self.actor, id, self.body(AnswerRequest)))


class Escalate(View):
    is_about_calls = True

    @documented("escalate_question", QuestionJSON, body=EscalateRequest)
    def post(self, request: Request, id: str) -> object:
        """Passes on a question that I hold. If I no longer hold it, nothing changes."""
        return question_json(self.actor, answering.escalate(self.actor, id, self.body(EscalateRequest)))


class Forward(View):
    is_about_calls = True

    @documented("forward_question", QuestionJSON, body=ForwardRequest)
    def post(self, request: Request, id: str) -> object:
        """A person hands a question to a colleague."""
        return question_json(self.actor, answering.forward(self.actor, id, self.body(ForwardRequest)))


class Suggested(BaseModel):
    agent: str
    standing_answer: StandingAnswerSpec


class AttentionJSON(BaseModel):
    asked: int
    by_rule: int
    by_agent: int
    by_person: int
    expired: int
    suggestions: list[Suggested]


class Attention(OrganizationView):
    members_may = ("GET",)

    @documented("get_attention", AttentionJSON)
    def get(self, request: Request, org: str) -> object:
        """Who settled the last 30 days' questions, and the standing answers that would have spared people some."""
        found = inbox_stats.suggestions(self.actor.organization)
        suggested = [{"agent": each.rule.agent.slug, "standing_answer": rule_entry(each.rule)} for each in found]
        return inbox_stats.totals(inbox_stats.by_day(self.actor.organization)) | {"suggestions": suggested}
