from django.contrib import admin
from django.core.exceptions import ValidationError
from django.forms import BaseInlineFormSet, ModelForm
from django.http import HttpRequest

from clusters.models import Account, Cluster, Environment, JobLength, Pool


class AccountForm(ModelForm[Account]):
    def has_changed(self) -> bool:
        """A new account is saved even with every field at its default, as a local one's are."""
        return self.instance.pk is None or super().has_changed()


class AccountFormSet(BaseInlineFormSet[Account, Cluster, ModelForm[Account]]):
    def clean(self) -> None:
        super().clean()
        # Even one that is marked for deletion counts, since it may be deleted after the other is saved.
        if sum(form.instance.owner_id is None for form in self.forms) > 1:
            raise ValidationError("A cluster can have one shared account. Give the others an owner.")


class AccountInline(admin.StackedInline[Account, Cluster]):
    model = Account
    form = AccountForm
    formset = AccountFormSet
    extra = 0
    min_num = 1
    readonly_fields = ["problem", "last_contact"]


class EnvironmentInline(admin.StackedInline[Environment, Cluster]):
    model = Environment
    extra = 0
    min_num = 1


class PoolInline(admin.TabularInline[Pool, Cluster]):
    """Links only: a pool has job lengths, and inlines do not nest."""

    model = Pool
    fields = readonly_fields = ("title", "reaches", "enabled")
    show_change_link = True
    can_delete = False

    def has_add_permission(self, request: HttpRequest, obj: Cluster | None = None) -> bool:
        return False


@admin.register(Cluster)
class ClusterAdmin(admin.ModelAdmin[Cluster]):
    list_display = ["name", "scheduler", "host", "enabled", "staff_only", "status"]
    inlines = [AccountInline, EnvironmentInline, PoolInline]

    def get_readonly_fields(self, request: HttpRequest, obj: Cluster | None = None) -> list[str]:
        if obj is None:
            return []
        # Jobs under way belong to their scheduler, and each start of the portal sets a practice cluster's address.
        return ["scheduler", *(["name", "transport", "host", "port", "host_key"] if obj.practice else [])]

    def status(self, cluster: Cluster) -> str:
        problems = [cluster.unavailable, *cluster.accounts.values_list("problem", flat=True)]
        if not cluster.pools.filter(enabled=True).exists():
            problems.append("Takes no jobs until it has a pool.")
        return " ".join(filter(None, problems)) or "No known problem"


class JobLengthInline(admin.TabularInline[JobLength, Pool]):
    model = JobLength
    extra = 0


@admin.register(Pool)
class PoolAdmin(admin.ModelAdmin[Pool]):
    list_display = ["name", "cluster", "title", "max_gpus", "enabled"]
    list_filter = ["cluster"]
    ordering = ["cluster", "position"]
    inlines = [JobLengthInline]
