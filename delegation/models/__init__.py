from delegation.models.calls import (
    ENDED_BADLY,
    OPEN,
    UNKNOWN,
    Call,
    CallWord,
    Conversation,
    OrderUpdate,
    Phase,
    Receipt,
    RefusedCall,
    Status,
    Tally,
)
from delegation.models.deliveries import Delivery, PushConfig
from delegation.models.hosted import Entry, Memory, ToolUse, Usage
from delegation.models.money import Budget, Charge, DayTotal, QuotaUse, Spend
from delegation.models.processes import Process
from delegation.models.questions import Hop, Question
from delegation.models.wiring import Connection, StandingAnswer, StandingApproval
