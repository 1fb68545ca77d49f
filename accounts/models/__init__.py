from accounts.models.agents import Agent, Discovery
from accounts.models.credentials import AccessChange, ApiKey, Canary, ClientGrant, FormReply, LoginLink
from accounts.models.notifications import AuditEntry, Notice, QueuedEmail, RecordedPermission, Webhook
from accounts.models.people import MANAGERS, Domain, Invitation, Membership, Organization, Role, User, UserManager
