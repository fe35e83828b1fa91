"""Applies `gpuportal.doctor` to a job: keeps its notes, stores what it finds, and offers the remedies."""
