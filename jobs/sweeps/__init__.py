"""Many jobs that differ only in their arguments, made and managed as one."""
