"""Slurm, through its command line."""
