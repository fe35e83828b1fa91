"""The speed targets. Each module has `measure(folder) -> list[Row]`, and `python -m benchmarks` runs them."""
