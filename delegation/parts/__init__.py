"""The parts of an agent and of an organization, one to a module. `accounts.parts.base` says what each must state."""

from typing import Any

from accounts.models import Agent, Organization
from accounts.parts.base import Part
from delegation.models import SCHEDULE, TRIGGER
from delegation.parts.agent_profile import AgentProfile
from delegation.parts.approval_tiers import ApprovalTiers
from delegation.parts.automations import Automations, Hooks
from delegation.parts.bindings import Bindings
from delegation.parts.budgets import Budgets
from delegation.parts.callers import Callers
from delegation.parts.capabilities import Capabilities
from delegation.parts.connections import Connections
from delegation.parts.customers import Customers
from delegation.parts.experiment import ExperimentPart
from delegation.parts.hosted_setup import Playbook, Skills, Subagents
from delegation.parts.knowledge import Knowledge
from delegation.parts.listing import ListingPart
from delegation.parts.members import Members
from delegation.parts.organization_profile import OrganizationProfile
from delegation.parts.preferences import Preferences
from delegation.parts.sandbox import Sandbox
from delegation.parts.standing_rules import StandingAnswers, StandingApprovals
from delegation.parts.suppliers import Suppliers
from delegation.parts.upstreams import Upstreams
from delegation.parts.webhooks import WebhookPart

PARTS: tuple[Part[Any], ...] = (
    OrganizationProfile(),
    Members(),
    WebhookPart(Organization),
    AgentProfile(),
    Upstreams(),
    Playbook(),
    Skills(),
    Knowledge(),
    Capabilities(),
    ListingPart(),
    Customers(),
    Sandbox(),
    Suppliers(),
    Connections(),
    Bindings(),
    Subagents(),
    StandingAnswers(),
    StandingApprovals(),
    Automations(SCHEDULE),
    Automations(TRIGGER),
    Hooks(),
    ExperimentPart(),
    WebhookPart(Agent),
    Preferences(),
    Callers(),
    Budgets(),
    ApprovalTiers(),
)
"""Each is saved for every owner in a manifest before the next one is, so it may name whatever stands above it."""
