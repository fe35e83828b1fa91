from __future__ import annotations


class Unrestorable(Exception):
    """Some of the state could not be brought back in another process."""

    def __init__(self, obstacles: list[str], names: list[str]) -> None:
        super().__init__("; ".join(obstacles))
        self.obstacles = obstacles
        self.names = names  # the variables worth naming in `gpuportal.epochs`


class Mismatch(Exception):
    """The restored state is not the saved one. Training must not go on from it."""


class Obstacle(Exception):
    """Why one object cannot be restored, worded to follow its path: "is a generator that ..."."""
