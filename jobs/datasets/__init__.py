"""Data that is uploaded or named once, and used by many jobs."""
