"""The Python client: call any A2A agent, or publish one. It imports nothing of Django.

What this package exports is public. Its modules' other names are not.
"""

from drivethru.protocol.cards import Card, Skill
from drivethru.protocol.errors import (
    BadReply,
    CallFailed,
    CardError,
    ConnectionLost,
    Declined,
    DriveThruError,
    Refused,
    Unauthenticated,
    Unreachable,
)
from drivethru.protocol.money import Price
from drivethru.protocol.questions import Answer, Answers, Item, Option, Question, QuestionSpec
from drivethru.sdk.agent import Agent
from drivethru.sdk.context import CallContext, Task
from drivethru.sdk.discovery import Discovery
from drivethru.sdk.orders import Orders
from drivethru.sdk.remote import RemoteAgent
from drivethru.sdk.replies import File, Reply, StreamEvent

__all__ = [
    "Agent",
    "Answer",
    "Answers",
    "BadReply",
    "CallContext",
    "CallFailed",
    "Card",
    "CardError",
    "ConnectionLost",
    "Declined",
    "Discovery",
    "DriveThruError",
    "File",
    "Item",
    "Option",
    "Orders",
    "Price",
    "Question",
    "QuestionSpec",
    "Refused",
    "RemoteAgent",
    "Reply",
    "Skill",
    "StreamEvent",
    "Task",
    "Unauthenticated",
    "Unreachable",
]
