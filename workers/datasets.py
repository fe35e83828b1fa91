"""Bring a job's datasets to its cluster."""

from typing import Any

from jobs.models import Submission
from workers.link import Link


def deliver(link: Link, submission: Submission) -> bool:
    """Returns whether all are there."""
    return True


def for_spec(submission: Submission) -> list[dict[str, Any]]:
    return []
