"""GPU-hours over time: who may see which, how they are summed, and their page and routes."""
