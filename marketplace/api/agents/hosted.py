"""A hosted agent's revisions, and removing its documents, skills and subagents. PATCH on the agent adds them."""

from rest_framework.request import Request
from typing_extensions import TypedDict

from delegation import models
from delegation.hosted import knowledge, revisions, setup
from delegation.runner import syncs
from delegation.serializers.questions import moment
from marketplace.api.base import documented
from marketplace.api.view import COUNTING, AgentView
from marketplace.lib.errors import one


class RevisionJSON(TypedDict):
    number: int
    at: str
    by: str
    changed: list[str]
    restored_from: int | None


def revision_json(row: models.Revision) -> RevisionJSON:
    return {
        "number": row.number,
        "at": moment(row.at),
        "by": row.by,
        "changed": row.changed,
        "restored_from": row.restored_from,
    }


class Revisions(AgentView):
    members_may = ("GET",)

    @documented("list_revisions", list[RevisionJSON], query=COUNTING)
    def get(self, request: Request, **path: str) -> object:
        """Newest first."""
        return self.page(revisions.of(self.agent).defer(*revisions.PARTS), lambda rows: list(map(revision_json, rows)))


class Restore(AgentView):
    @documented("restore_revision", RevisionJSON, status=(201,))
    def post(self, request: Request, number: int, **path: str) -> object:
        """Makes a new revision from an old one."""
        return revision_json(revisions.restore(self.actor, revisions.numbered(self.agent, number), syncs.inspect_as))


class Document(AgentView):
    @documented("remove_document")
    def delete(self, request: Request, name: str, **path: str) -> None:
        knowledge.remove(self.actor, one(knowledge.of(self.agent).filter(name=name), "document"))


class Skill(AgentView):
    @documented("remove_skill")
    def delete(self, request: Request, name: str, **path: str) -> None:
        setup.remove(self.actor, self.agent, "skills", name.lower())


class Subagent(AgentView):
    @documented("remove_subagent")
    def delete(self, request: Request, name: str, **path: str) -> None:
        setup.remove(self.actor, self.agent, "subagents", name.lower())
