"""A trial run: two ordinary starts of the runner, one after the other, inside a single start of a short job.

This side only measures, and writes what it has seen to the journal. The portal judges.
"""
