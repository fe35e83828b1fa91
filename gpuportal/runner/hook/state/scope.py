"""The state of one loop, from its entry on."""

from __future__ import annotations

import contextlib
import gc
import sys
from pathlib import Path
from typing import Any, Callable, Collection, Iterator

from . import randomness, snapshot, summary
from .capture import Capture, names_in_functions, names_used_from, within_reach
from .correction import CorrectedPlan
from .doubts import Doubts
from .errors import Mismatch, Unrestorable
from .kinds.base import KINDS, names_in
from .kinds.code import Variables
from .kinds.roots import GivenObjects, Roots
from .nodes import ROOT, Graph, Ref
from .place import Move, Place
from .plan import Plan
from .rebuild import Rebuild
from .snapshot import Snapshot
from .verify import Verification
from .walk import Reader, Walk
from .workers import Workers

MOST_OBSTACLES = 5
MOST_NAMES = 12


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """A walk makes many small objects, each batch of which would have the collector scan the script's whole heap."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Scope:
    def __init__(self, roots: Roots, reader: Reader, frame: Any, named: dict[str, Any] | None = None) -> None:
        self._roots, self._reader, self._named = roots, reader, named
        self._used = names_used_from(frame) if named is None else set(named)
        self._switches = randomness.read_switches()
        self._unchanged: dict[int, bytes] = {}
        self._refusals: list[str] = []
        with _without_collections():
            self._entry = Walk(roots, reader)
        self._mentioned = {*names_in(frame.f_code), *names_in_functions(self._entry, reader), *self._library_names()}
        self._doubts = Doubts(self._entry, reader)
        self._workers = Workers(self._entry, reader.place)
        self.strayed: list[str] = []  # why the restore has left the path of an uninterrupted run
        reader.forget()

    @classmethod
    def of_frame(cls, frame: Any, working_folder: Path, ignore: Collection[str] = ()) -> Scope:
        """Everything that the user's code can reach. `ignore` names variables of the frame that are dead."""
        reader = Reader(Place(working_folder))
        reader.place.adopt(frame.f_code.co_filename)
        reader.place.adopt(frame.f_globals.get("__file__"))
        is_top_level = frame.f_locals is frame.f_globals
        reader.frames = [Variables(frame.f_globals if is_top_level else frame, frozenset(ignore))]
        caller = frame.f_back
        while caller is not None:
            if reader.place.holds_code(caller.f_code.co_filename) and caller.f_locals is not caller.f_globals:
                reader.frames.append(Variables(caller))
            caller = caller.f_back
        spaces: dict[str, Any] = {f"<frame {depth}>": each for depth, each in enumerate(reader.frames)}
        if is_top_level and reader.place.owns_module(frame.f_globals.get("__name__")):
            module = sys.modules[frame.f_globals["__name__"]]
            spaces["<frame 0>"] = module if vars(module) is frame.f_globals else reader.frames[0]
        elif vars(sys.modules.get(frame.f_globals.get("__name__"), sys)) is not frame.f_globals and not is_top_level:
            spaces["<globals>"] = Variables(frame.f_globals)  # run by `exec` or `runpy`, so no module has them
        return cls(Roots(spaces, reader.place), reader, frame)

    @classmethod
    def of_names(cls, names: dict[str, object], frame: Any, working_folder: Path) -> Scope:
        """Only these objects. One that is also the frame's variable of that name is followed when it is rebound."""
        reader = Reader(Place(working_folder))
        visible = Variables(frame, only=names).read()
        followed = [name for name in names if name in visible and visible[name] is names[name]]
        given = {name: value for name, value in names.items() if name not in followed}
        spaces = {"<frame 0>": Variables(frame, only=followed), "<given>": GivenObjects(given)}
        scope = cls(Roots(spaces, None), reader, frame, names)
        scope._refusals = [
            f"`{name}` is a plain value, which can be restored only if the keyword is the name of its variable"
            for name, value in given.items()
            if reader.is_atom(value) and value is not None
        ]
        return scope

    def capture(self) -> Snapshot:
        """Call it between two iterations. Raises Unrestorable."""
        with self._walking() as walk:
            capture = Capture(self._entry, walk, self._reader, self._unchanged)
            obstacles = self._relevant(capture.obstacles, walk)
            if obstacles and self._ask_for_state_dicts(obstacles, walk):
                return self.capture()
            if obstacles or self._refusals:
                phrases = dict.fromkeys(f"`{walk.path(number)}` {why}" for number, why in obstacles.items())
                raise Unrestorable([*self._refusals, *phrases][:MOST_OBSTACLES], self._suggest(walk))
            switches = randomness.read_switches()
            workers, doubts = self._workers.read(walk)
            facts = {
                "workers": workers,
                "random": randomness.read(),
                "switches": {name: value for name, value in switches.items() if self._switches.get(name) != value},
                "place": self._reader.place.record(self._mentioned),
                "python": sys.version_info[:2],
                "inexact": [*doubts, *self._doubts.find(walk, workers)],
            }
            graph = Graph()
            graph.nodes, graph.parents = walk.nodes, walk.parents
            return Snapshot(self._entry, graph, capture.data, facts, summary.holds(self._entry, walk))

    def restore(self, folder: Path, corrected: bool) -> list[str]:
        """Call it at the loop's entry. Returns notes for the user, and raises Mismatch."""
        try:
            with _without_collections():
                return self._restore(folder, corrected)
        except Mismatch:
            raise
        except Exception as error:
            raise Mismatch(f"the variables could not be restored ({type(error).__name__}: {error})") from error
        finally:
            self._reader.forget()

    def suggested_names(self) -> list[str]:
        """The variables of the loop's frame that are worth naming in `gpuportal.epochs`."""
        with self._walking() as walk:
            return self._suggest(walk)

    def objects_at_entry(self, is_wanted: Callable[[Any], bool]) -> dict[str, Any]:
        """By path."""
        return {self._entry.path(number): each for number, each in self._entry.objects.items() if is_wanted(each)}

    def models(self) -> dict[str, Any]:
        with self._walking() as walk:
            return summary.models(walk)

    @contextlib.contextmanager
    def _walking(self) -> Iterator[Walk]:
        try:
            with _without_collections():
                yield Walk(self._roots, self._reader, self._entry)
        finally:
            self._reader.forget()

    def _restore(self, folder: Path, corrected: bool) -> list[str]:
        first, saved, facts = snapshot.load(folder)
        if facts["python"] != sys.version_info[:2] and any(
            n.kind == "Function" and n.recipe for n in saved.nodes.values()
        ):
            raise Mismatch("the checkpoint holds functions of another version of Python")
        place = self._reader.place
        plan = (CorrectedPlan if corrected else Plan)(first, saved, self._entry, Move(facts["place"], place))
        plan.work_out()
        # Workers that start now must not repeat the draws of the first epoch. TensorFlow's seeds wait until the end:
        # a layer that is built with one would advance the cached kernel that training is about to use.
        randomness.write({name: state for name, state in facts["random"].items() if name == "torch"})
        rebuild = Rebuild(plan, self._reader)
        rebuild.run()
        Verification(rebuild).run(self._roots)
        doubts = self._workers.write(facts.get("workers", {}), rebuild)
        self.strayed = [] if corrected else [*facts["inexact"], *doubts]
        randomness.write_switches(facts["switches"])
        wanted, present = randomness.write(facts["random"]), randomness.read()
        for name in wanted:
            if wanted[name] != present.get(name):
                raise Mismatch(f"the state of `{name}` differs from the checkpoint after the restore")
        place.began -= facts["place"]["elapsed"]
        if wanted.keys() != facts["random"].keys():
            plan.notes.append("This node has other GPUs than the last, so random draws on them will differ.")
        return list(dict.fromkeys(plan.notes))

    def _library_names(self) -> list[str]:
        """The original names of the library functions that the script has imported, under whatever name."""
        return [node.meta for node in self._entry.nodes.values() if node.kind == "Named"]

    def _relevant(self, obstacles: dict[int, str], walk: Walk) -> dict[int, str]:
        """An unreadable object from before the loop is as it was if the loop cannot get at it."""
        if not obstacles:
            return {}
        reach = within_reach(walk, self._used | names_in_functions(walk, self._reader))
        unreadable = self._entry.failures
        return {number: why for number, why in obstacles.items() if number in reach or number not in unreadable}

    def _ask_for_state_dicts(self, obstacles: dict[int, str], walk: Walk) -> bool:
        if self._named is None:
            return False
        blocked, overrides = walk.leading_to(set(obstacles)), self._reader.overrides
        named = [value for _, _, _, value in summary.variables(walk) if type(value) is Ref]
        named = [number for number in named if number in blocked and number in self._entry.nodes]
        able = [n for n in named if summary.has_state_dict(walk.objects[n]) and id(walk.objects[n]) not in overrides]
        # An optimizer is walked if it can be, also when its scheduler or its model cannot.
        inner = [n for n in able if not any(other != n and other in walk.reach([n]) for other in able)] or able
        overrides.update({id(walk.objects[number]): KINDS["StateDict"] for number in inner})
        return bool(inner)

    def _suggest(self, walk: Walk) -> list[str]:
        spaces = [walk.nodes[ROOT].attrs.get(label) for label in ("<frame 0>", "<given>", "<main>")]
        visible = {name: value for _, space, name, value in summary.variables(walk) if space in spaces}
        objects = {name: walk.objects.get(value) for name, value in visible.items() if type(value) is Ref}
        names = [name for name, value in objects.items() if not isinstance(value, type) and summary.is_trained(value)]
        for name, value, existed in summary.changed_variables(self._entry, walk):
            if existed and name in visible and not hasattr(type(value), "__next__"):
                names.append(name)
        return list(dict.fromkeys(names))[:MOST_NAMES]
