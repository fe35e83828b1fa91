"""Read a job's scripts, without running them, to find how they train."""

from .verdict import forecast

__all__ = ["forecast"]
