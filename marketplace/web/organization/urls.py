from django.contrib.auth.decorators import login_required
from django.urls import include, path
from django.views.generic import TemplateView

from marketplace.web.organization import (
    approvals,
    audit,
    customer_data,
    domain,
    invitations,
    keys,
    manifest,
    members,
    organizations,
    webhook,
)
from marketplace.web.signin import signup, sso
from marketplace.web.staff import admin

urlpatterns = [
    path("accounts/email/", login_required(signup.EmailView.as_view()), name="account_email"),
    path("accounts/oidc/<slug:provider_id>/login/", sso.step, {"name": "login"}, name="openid_connect_login"),
    path(
        "accounts/oidc/<slug:provider_id>/login/callback/",
        sso.step,
        {"name": "callback"},
        name="openid_connect_callback",
    ),
    path("accounts/", include("allauth.account.urls")),
    path("accounts/2fa/", include("allauth.mfa.urls")),
    path("admin/", admin.site.urls),
    path("api/", TemplateView.as_view(template_name="api/viewer.html"), name="api-viewer"),
    path("invitations/<str:token>/", invitations.accept, name="invitation"),
    path("organizations/new/", organizations.create, name="organizations-new"),
    path("settings/", members.index, name="settings"),
    path("settings/members/<int:pk>/", members.detail, name="settings-member"),
    path("settings/members/<int:pk>/remove/", members.remove, name="settings-member-remove"),
    path("settings/invitations/new/", invitations.invite, name="settings-invitations-new"),
    path("settings/invitations/<int:pk>/withdraw/", invitations.withdraw, name="settings-invitation-withdraw"),
    path("settings/invitations/<int:pk>/resend/", invitations.resend, name="settings-invitation-resend"),
    path("settings/keys/", keys.index, name="settings-keys"),
    path("settings/keys/new/", keys.create, name="settings-keys-new"),
    path("settings/keys/<slug:prefix>/revoke/", keys.revoke, name="settings-key-revoke"),
    path("settings/webhook/", webhook.edit, name="settings-webhook"),
    path("settings/webhook/remove/", webhook.remove, name="settings-webhook-remove"),
    path("settings/audit/", audit.index, name="settings-audit"),
    path("settings/audit.csv", audit.export, name="settings-audit-csv"),
    path("settings/approvals/", approvals.index, name="settings-approvals"),
    path("settings/approvals.csv", approvals.export, name="settings-approvals-csv"),
    path("settings/customers/", customer_data.index, name="settings-customers"),
    path("settings/customers/<slug:customer>/export/", customer_data.export, name="settings-customer-export"),
    path("settings/customers/<slug:customer>/erase/", customer_data.erase, name="settings-customer-erase"),
    path("settings/domain/", domain.index, name="settings-domain"),
    path("settings/domain/check/", domain.check, name="settings-domain-check"),
    path("settings/domain/remove/", domain.remove, name="settings-domain-remove"),
    path("settings/manifest/", manifest.edit, name="settings-manifest"),
    path("settings/manifest.yaml", manifest.download, name="settings-manifest-yaml"),
    path("settings/organization/", organizations.general, name="settings-organization"),
    path("settings/organization/delete/", organizations.delete, name="settings-organization-delete"),
]
