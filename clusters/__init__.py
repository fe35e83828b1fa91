"""Clusters, their pools, accounts and environments."""
