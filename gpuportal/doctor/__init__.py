"""Reads what jobs print. Does no I/O."""
