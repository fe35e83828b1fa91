"""`gpuportal backup` and `gpuportal restore`. docs/backup.md has the format."""
