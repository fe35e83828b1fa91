from typing import Any

from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.contrib.auth.admin import UserAdmin as BaseUserAdmin
from django.contrib.auth.models import Group
from django.db.models import QuerySet
from django.http import HttpRequest

from clusters import audit
from portal.models import ApiToken, User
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


@admin.register(ApiToken)
class ApiTokenAdmin(admin.ModelAdmin[ApiToken]):
    """Tokens are revoked here, and made by their users or by `gpuportal token`."""

    list_display = ["user", "name", "created", "last_used", "expires"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: ApiToken | None = None) -> bool:
        return False
