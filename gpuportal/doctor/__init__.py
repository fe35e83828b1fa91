"""Turns what jobs print, and what is measured of them, into progress and findings. Does no I/O."""
