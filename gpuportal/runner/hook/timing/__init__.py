"""The journal's `pace` events: how long the steps take, and what the training's thread waits for.

All of its state is in these modules, where a loop's snapshot never looks. `targets` loads before the script.
"""
