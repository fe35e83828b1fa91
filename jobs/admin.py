import jobs.groups.admin
import jobs.notifications.admin  # noqa: F401
