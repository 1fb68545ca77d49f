"""The admin, for whoever runs the site. It is a site of its own, so no library's models or secrets appear in it."""

from collections.abc import Callable
from typing import Any

from allauth.account.decorators import secure_admin_login
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html

from accounts.models import Organization
from delegation.actions import moderation
from drivethru.models import Listing, Report


class Site(admin.AdminSite):
    site_header = site_title = "Drive-Thru admin"
    index_title = "Moderation"
    enable_nav_sidebar = False

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        """Through allauth, so that rate limits and the second factor apply."""
        response: HttpResponse = secure_admin_login(lambda request: redirect("admin:index"))(request)
        return response

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return redirect("account_change_password")


site = Site()
site.disable_action("delete_selected")


class Moderated(admin.ModelAdmin):  # type: ignore[type-arg]
    """Rows are only read. Every change goes through an action."""

    def has_view_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return request.user.is_staff

    def has_module_permission(self, request: HttpRequest) -> bool:
        return request.user.is_staff

    def has_add_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission

    def apply(self, request: HttpRequest, rows: QuerySet[Any], action: Callable[..., bool], on: bool) -> None:
        changed = sum(action(request.user, row, on) for row in rows)
        self.message_user(request, f"Changed {changed} of {len(rows)}.")


@admin.register(Organization, site=site)
class Organizations(Moderated):
    list_display = fields = ("slug", "name", "domain", "suspended", "created_at")
    list_filter = ("suspended",)
    search_fields = ("slug", "name", "memberships__user__email")
    actions = ("suspend", "reinstate")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Organization]:
        return Organization.objects.filter(deleted=False, supplies=None).order_by("slug")

    @admin.action(description="Suspend, and cancel their open calls")
    def suspend(self, request: HttpRequest, rows: QuerySet[Organization]) -> None:
        self.apply(request, rows, moderation.set_suspended, True)

    @admin.action(description="Reinstate")
    def reinstate(self, request: HttpRequest, rows: QuerySet[Organization]) -> None:
        self.apply(request, rows, moderation.set_suspended, False)


@admin.register(Listing, site=site)
class Listings(Moderated):
    list_display = ("__str__", "agent__name", "visibility", "state", "taken_down")
    fields = ("agent", "description", "visibility", "state", "taken_down")
    list_filter = ("taken_down", "state", "visibility")
    search_fields = ("agent__address", "agent__name", "agent__description")
    actions = ("take_down", "restore")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Listing]:
        return Listing.objects.select_related("agent__organization").order_by("agent__address")

    def description(self, listing: Listing) -> str:
        return listing.agent.description

    @admin.action(description="Take down")
    def take_down(self, request: HttpRequest, rows: QuerySet[Listing]) -> None:
        self.apply(request, rows, moderation.set_taken_down, True)

    @admin.action(description="Restore")
    def restore(self, request: HttpRequest, rows: QuerySet[Listing]) -> None:
        self.apply(request, rows, moderation.set_taken_down, False)


@admin.register(Report, site=site)
class Reports(Moderated):
    list_display = ("__str__", "reason", "summary", "reporter_email", "at", "status")
    fields = ("listing", "reason", "details", "reporter_email", "at", "status", "closed_by")
    list_filter = ("status", "reason")
    search_fields = ("agent__address", "reporter__email")
    actions = ("take_down", "dismiss")
    change_form_template = "admin/report.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Report]:
        """The open ones come first, and the oldest of those."""
        found = Report.objects.select_related("agent", "reporter").alias(is_open=Q(status=Report.Status.OPEN))
        return found.order_by("-is_open", "id")

    def summary(self, report: Report) -> str:
        return report.details[:120]

    def listing(self, report: Report) -> str:
        return format_html('<a href="/admin/drivethru/listing/{}/">{}</a>', report.agent_id, report.agent)

    @admin.display(description="Reporter")
    def reporter_email(self, report: Report) -> str:
        return report.reporter.email

    @admin.action(description="Take the listing down")
    def take_down(self, request: HttpRequest, rows: QuerySet[Report]) -> None:
        self.apply(request, rows, moderation.close_report, True)

    @admin.action(description="Dismiss")
    def dismiss(self, request: HttpRequest, rows: QuerySet[Report]) -> None:
        self.apply(request, rows, moderation.close_report, False)
