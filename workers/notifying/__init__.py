"""Empty the outbox that `jobs.notifications` fills."""
