"""What `gpuportal start` and `gpuportal web` do."""
