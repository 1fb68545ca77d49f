from delegation.models.automation import HOOK, SCHEDULE, TRIGGER, Automation, Firing
from delegation.models.calls import (
    ENDED_BADLY,
    OPEN,
    SENT,
    SUBAGENTS,
    UNKNOWN,
    Call,
    CallWord,
    Conversation,
    IndexedWords,
    Phase,
    Receipt,
    RefusedCall,
    SendState,
    Status,
    Tally,
    Variant,
    reference_key,
)
from delegation.models.deliveries import Delivery, Device, PushConfig, PushKey
from delegation.models.erasable import ERASED, Erasable, erased_by
from delegation.models.hosted import (
    Audience,
    Document,
    Entry,
    Experiment,
    FolderContents,
    Memory,
    Revision,
    ToolUse,
    Usage,
)
from delegation.models.money import ApprovalTier, Budget, Charge, LimitTotal, PeriodTotal, QuotaUse, Spend
from delegation.models.orders import AmountChange, Basis, ClaimStatus, Order, OrderUpdate, ShownQuote, Side
from delegation.models.processes import BackgroundFailure, Process
from delegation.models.questions import Decision, Hop, Question, QuestionStatus
from delegation.models.records import ListingRecord
from delegation.models.routes import QuoteRequest, Route
from delegation.models.shared_orders import OrderFeed, SharedOrder
from delegation.models.wiring import Connection, DismissedSuggestion, StandingAnswer, StandingApproval
