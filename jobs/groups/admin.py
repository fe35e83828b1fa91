from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from jobs.groups import sharing
from jobs.models import Group, Membership, Quota

_LIMITS = ("gpus", "gpu_hours", "period", "storage_gb", "ignores_default")
_EMPTY = "An empty limit is the site default's, and no limit if that is empty too."


class MembershipInline(admin.TabularInline[Membership, Group]):
    model = Membership
    autocomplete_fields = ["user"]
    extra = 3
    verbose_name = "member"


class QuotaInline(admin.StackedInline[Quota, Group]):
    model = Quota
    fieldsets = [(None, {"fields": _LIMITS, "description": f"They count all that the members use. {_EMPTY}"})]


@admin.register(Group)
class GroupAdmin(admin.ModelAdmin[Group]):
    inlines = [MembershipInline, QuotaInline]
    list_display = ["name", "leads", "size"]
    search_fields = ["name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Group]:
        return super().get_queryset(request).prefetch_related("memberships__user")

    def leads(self, group: Group) -> str:
        return ", ".join(str(each.user) for each in group.memberships.all() if each.is_lead)

    @admin.display(description="members")
    def size(self, group: Group) -> int:
        return len(group.memberships.all())

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        sharing.drop_leavers(form.instance)


@admin.register(Quota)
class QuotaAdmin(admin.ModelAdmin[Quota]):
    fieldsets = [
        ("Whose", {"fields": ["user", "group", "default_for"], "description": "Choose one of the three."}),
        ("Limits", {"fields": _LIMITS, "description": _EMPTY}),
    ]
    autocomplete_fields = ["user", "group"]
    list_display = ["__str__", *_LIMITS]
    list_select_related = ["user", "group"]
    search_fields = ["user__username", "group__name"]
