from delegation.models.calls import OPEN, Call, Conversation, Phase, Status
from delegation.models.deliveries import Delivery, PushConfig
from delegation.models.hosted import Entry, Memory, ToolUse, Usage
from delegation.models.questions import Hop, Question
from delegation.models.wiring import Connection, StandingAnswer, StandingApproval

__all__ = [
    "OPEN",
    "Call",
    "Connection",
    "Conversation",
    "Delivery",
    "Entry",
    "Hop",
    "Memory",
    "Phase",
    "PushConfig",
    "Question",
    "StandingAnswer",
    "StandingApproval",
    "Status",
    "ToolUse",
    "Usage",
]
