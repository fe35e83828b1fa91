from django.contrib import admin

from jobs.models.notifications import AllowedHost


@admin.register(AllowedHost)
class AllowedHostAdmin(admin.ModelAdmin[AllowedHost]):
    list_display = ["host", "port", "scheme", "is_internal"]
