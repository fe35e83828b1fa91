from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.forms import BaseInlineFormSet, ModelForm
from django.http import HttpRequest

from clusters import actions, audit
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
        owners = [form.instance.owner_id for form in self.forms]
        own = Account.objects.filter(cluster=self.instance.pk, owner__in=owners).exclude(method=Account.Method.FILE)
        if taken := own.first():
            raise ValidationError(f"{taken.owner} has connected an account of their own here, and can have only one.")


class AccountInline(admin.StackedInline[Account, Cluster]):
    """Only those that staff set up. A user's own login is theirs to change."""

    model = Account
    form = AccountForm
    formset = AccountFormSet
    extra = 0
    readonly_fields = ["state", "problem", "last_contact"]
    view_on_site = False

    def get_queryset(self, request: HttpRequest) -> QuerySet[Account]:
        return super().get_queryset(request).filter(method=Account.Method.FILE)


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
        address = ["name", "transport", "host", "port", "host_key", "jump_host", "jump_port", "jump_host_key"]
        return ["scheduler", *(address if obj.practice else [])]

    def status(self, cluster: Cluster) -> str:
        if cluster.is_barred:
            return Cluster.BARRED
        # A user's own troubles are not the cluster's, unless they are with a key that staff pinned.
        accounts = [
            account
            for account in cluster.accounts.all()
            if account.method == Account.Method.FILE or (account.shown_key and account.shown_key.replaces_staffs)
        ]
        problems = [cluster.unavailable, *dict.fromkeys(account.problem for account in accounts)]
        if not cluster.pools.filter(enabled=True).exists():
            problems.append("Takes no jobs until it has a pool.")
        return " ".join(filter(None, problems)) or "No known problem"


@admin.register(Account)
class AccountAdmin(admin.ModelAdmin[Account]):
    """Staff see who is connected, and can end it, as when someone has left. They cannot change a user's login."""

    list_display = ["__str__", "owner", "method", "state", "problem"]
    list_filter = ["cluster", "state"]
    fields = readonly_fields = ("cluster", "owner", "username", "method", "state", "problem", "last_contact")
    actions = ["remove"]
    view_on_site = False

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    @admin.action(description="Disconnect users' own accounts and erase their keys")
    def remove(self, request: HttpRequest, accounts: QuerySet[Account]) -> None:
        own = list(accounts.exclude(method=Account.Method.FILE))
        for account in own:
            with transaction.atomic():
                audit.record_account(request.user, "remove-account", account)
                actions.remove(account)
        self.message_user(request, f"Removed {len(own)}. Their jobs stay.")


class JobLengthInline(admin.TabularInline[JobLength, Pool]):
    model = JobLength
    extra = 0


@admin.register(Pool)
class PoolAdmin(admin.ModelAdmin[Pool]):
    list_display = ["name", "cluster", "title", "max_gpus", "enabled"]
    list_filter = ["cluster"]
    ordering = ["cluster", "position"]
    inlines = [JobLengthInline]
