"""Everything that talks to a cluster, run by Celery."""
