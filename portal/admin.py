from typing import Any

from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.contrib.auth.admin import UserAdmin as BaseUserAdmin
from django.contrib.auth.models import Group
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest

from clusters import audit
from portal.models import ApiToken, CampusIdentity, User
from portal.views import signin

admin.site.site_header = admin.site.site_title = "gpuportal admin"
admin.site.unregister(Group)


@admin.register(User)
class UserAdmin(BaseUserAdmin):  # type: ignore[type-arg]
    fieldsets = [
        (None, {"fields": ["username", "password", "first_name", "last_name", "email"]}),
        ("Role", {"fields": ["is_active", "is_staff"]}),
    ]
    list_display = ["username", "email", "is_staff", "is_active", "last_login"]
    list_filter = ["is_staff", "is_active"]
    actions = ["make_links"]

    @admin.action(description="Make one-time sign-in links")
    def make_links(self, request: HttpRequest, users: QuerySet[User]) -> None:
        for user in users.filter(is_active=True):
            _audit(request, "sign-in-link", user)
            self.message_user(request, f"For {user}: {request.build_absolute_uri(signin.new_link(user))}")

    def log_change(self, request: HttpRequest, obj: User, message: Any) -> LogEntry:
        if request.resolver_match and request.resolver_match.url_name == "auth_user_password_change":
            _audit(request, "set-password", obj)
        return super().log_change(request, obj, message)


def _audit(request: HttpRequest, action: str, user: User) -> None:
    """Whoever can sign in as a user can act on their jobs."""
    if user != request.user:
        audit.record(request.user, action, user, f"the sign-in of {user}")


@admin.register(CampusIdentity)
class CampusIdentityAdmin(admin.ModelAdmin[CampusIdentity]):
    """Links are removed here, and made only by their users."""

    list_display = ["user", "name", "issuer", "made_staff", "created"]
    search_fields = ["user__username", "name", "subject"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: CampusIdentity | None = None) -> bool:
        return False

    def delete_model(self, request: HttpRequest, obj: CampusIdentity) -> None:
        self.delete_queryset(request, CampusIdentity.objects.filter(pk=obj.pk))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[CampusIdentity]) -> None:
        """Staff status that came by a link goes with it, since nothing would take it away later."""
        with transaction.atomic():
            for identity in queryset.select_related("user"):
                _audit(request, "unlink-campus", identity.user)
                if identity.made_staff:
                    User.objects.filter(pk=identity.user_id).update(is_staff=False)
                identity.delete()


@admin.register(ApiToken)
class ApiTokenAdmin(admin.ModelAdmin[ApiToken]):
    """Tokens are revoked here, and made by their users or by `gpuportal token`."""

    list_display = ["user", "name", "created", "last_used", "expires"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: ApiToken | None = None) -> bool:
        return False
