"""Keep torch.compile from tracing the hook, whose wrappers a compiled function may call."""

from __future__ import annotations

import sys

RULES = ("torch._dynamo.trace_rules", "torch._dynamo.skipfiles")  # the second before PyTorch 2.3


def skip_hook() -> None:
    """By the file name in the code, which is not the module's own if the bundle's bytecode is used."""
    folder = skip_hook.__code__.co_filename.rpartition("/hook/")[0]
    for rules in map(sys.modules.get, RULES):
        if rules and hasattr(rules, "SKIP_DIRS") and hasattr(rules, "_recompile_re"):
            rules.SKIP_DIRS.append(f"{folder}/")
            rules._recompile_re()
