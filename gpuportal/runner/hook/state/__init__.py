"""Save, restore and verify the Python state that a training loop depends on.

A resumed script runs again up to its loop, so most objects already exist there. Three graphs of objects meet:

- the first process's, at the loop's entry (`walk`);
- the same process's between two iterations, where objects known from the entry keep their numbers (`snapshot`);
- the new process's, at the loop's entry.

`plan` pairs the two entries by path and decides what each object must hold. `rebuild` fills the paired objects in
place and makes the others. `verify` then reads everything again, starting from the variables. What each type of
object holds, and how it is made, is in `kinds`.
"""

from .errors import Mismatch, Unrestorable
from .scope import Scope
from .snapshot import Snapshot

__all__ = ["Mismatch", "Scope", "Snapshot", "Unrestorable"]
