"""What `gpuportal start` does."""
