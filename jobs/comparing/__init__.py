"""Any jobs side by side: the arguments that differ, each metric's best value, and overlaid charts."""
