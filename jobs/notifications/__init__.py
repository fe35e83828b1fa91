"""Tell users what happens to their jobs. This package fills the outbox, and `workers.notifying` empties it."""

from jobs.notifications.news import tell_owner

__all__ = ["tell_owner"]
