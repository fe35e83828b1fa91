"""Limits on GPUs, GPU-hours and storage. `jobs.admission` applies them to jobs."""
