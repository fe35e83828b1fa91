"""The GPUs of clusters and pools: how they are used now, and how they were."""
