from jobs.groups import admin  # noqa: F401
