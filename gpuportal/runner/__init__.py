"""Runs a user's script on the GPU node. Python 3.7+, the standard library and a bundled htchirp only.

`bundle` packs this package into a zipapp under another name, so every import inside it is relative. `supervisor` is
the process that the scheduler starts; `hook` runs inside the script's process; `exchange` is what they share.
"""
