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
    path("accounts/email/", login_required(signup.EmailView.as_view())),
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
    path("api/", TemplateView.as_view(template_name="api/viewer.html")),
    path("invitations/<str:token>/", invitations.accept),
    path("organizations/new/", organizations.create),
    path("settings/", members.index),
    path("settings/members/<int:pk>/", members.detail),
    path("settings/members/<int:pk>/remove/", members.remove),
    path("settings/invitations/new/", invitations.invite),
    path("settings/invitations/<int:pk>/withdraw/", invitations.withdraw),
    path("settings/invitations/<int:pk>/resend/", invitations.resend),
    path("settings/keys/", keys.index),
    path("settings/keys/new/", keys.create),
    path("settings/keys/<slug:prefix>/revoke/", keys.revoke),
    path("settings/webhook/", webhook.edit),
    path("settings/webhook/remove/", webhook.remove),
    path("settings/audit/", audit.index),
    path("settings/audit.csv", audit.export),
    path("settings/approvals/", approvals.index),
    path("settings/approvals.csv", approvals.export),
    path("settings/customers/", customer_data.index),
    path("settings/customers/<slug:customer>/export/", customer_data.export),
    path("settings/customers/<slug:customer>/erase/", customer_data.erase),
    path("settings/domain/", domain.index),
    path("settings/domain/check/", domain.check),
    path("settings/domain/remove/", domain.remove),
    path("settings/manifest/", manifest.edit),
    path("settings/manifest.yaml", manifest.download),
    path("settings/organization/", organizations.general),
    path("settings/organization/delete/", organizations.delete),
]
