"""Protect a script's own epoch loop.

`attaching`, `rewriting` and `passages` load before the script, and import next to nothing.
"""
