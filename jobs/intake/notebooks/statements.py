"""Adapt the Python that works in a cell but not in a script, and write what the cells need before them."""

import ast
import functools
import warnings
from dataclasses import dataclass, field
from importlib import resources

# A syntax tree takes about a hundred times its source's size in memory.
_LARGEST_PARSED = 1 << 20
_BUILT_IN = {"display": "_nb_display", "get_ipython": "_nb_get_ipython"}
_SHELL_METHODS = ("system", "system_raw", "getoutput")


@dataclass
class Survey:
    """What the cells so far have."""

    has_code: bool = False
    bound: set[str] = field(default_factory=set)
    futures: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)
    methods: set[str] = field(default_factory=set)


def adapt(code: str, survey: Survey, remarks: list[str]) -> str:
    tree = _parse(code, remarks)
    if tree is None:
        survey.has_code = True
        survey.words.update(name for name in (*_standins(), *_BUILT_IN) if name in code)
        return code
    survey.has_code |= not all(isinstance(node, ast.Pass) for node in tree.body)
    # In one file, Python refuses `global x` at the top level once any code above has used x.
    changes: list[tuple[ast.stmt, str]] = [(node, "pass") for node in tree.body if isinstance(node, ast.Global)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            (survey.words if isinstance(node.ctx, ast.Load) else survey.bound).add(node.id)
        elif isinstance(node, ast.Attribute) and node.attr in _SHELL_METHODS:
            survey.methods.add(node.attr)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            survey.bound.add(node.name)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            survey.bound.update(alias.asname or alias.name for alias in node.names)
            parts = [_imported(node, alias, survey, remarks) for alias in node.names]
            if any(parts):
                kept = [part or _plain(node, alias) for part, alias in zip(parts, node.names, strict=True)]
                changes.append((node, "; ".join(kept)))

    lines = code.encode().split(b"\n")  # the tree counts columns in bytes
    for node, text in sorted(changes, key=lambda change: (change[0].lineno, change[0].col_offset), reverse=True):
        first, last = node.lineno - 1, (node.end_lineno or node.lineno) - 1
        lines[first : last + 1] = [lines[first][: node.col_offset] + text.encode() + lines[last][node.end_col_offset :]]
    return b"\n".join(lines).decode()


def preamble(survey: Survey) -> str:
    """Only the stand-ins in use: one that starts processes would change what the runner expects of the script."""
    aliases = {name: standin for name, standin in _BUILT_IN.items() if name in survey.words}
    needed = {*survey.words, *aliases.values()}
    if survey.methods and needed & {"_nb_get_ipython", "_nb_Inert"}:
        needed.update(("_nb_shell", "_nb_output"))
    sources: list[str] = []
    for name, source in reversed(_standins().items()):
        if name in needed:
            sources.insert(0, f"\n\n{source}\n")
            needed.update(other for other in _standins() if f"{other}(" in source)
    futures = f"from __future__ import {', '.join(sorted(survey.futures))}\n" if survey.futures else ""
    return futures + "".join(sources) + "".join(f"\n{name} = {standin}\n" for name, standin in aliases.items())


@functools.cache
def _standins() -> dict[str, str]:
    text = resources.files(__package__).joinpath("standins.py").read_text(encoding="utf-8")
    found = [node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    return {node.name: ast.get_source_segment(text, node) or "" for node in found}


def _parse(code: str, remarks: list[str]) -> ast.Module | None:
    if len(code) > _LARGEST_PARSED:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
    except (SyntaxError, ValueError, MemoryError, RecursionError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else "too deeply nested, or not text"
        remarks.append(
            f"the portal's Python cannot parse this ({reason}). "
            "Unless the job's Python can, no cell will run: correct or delete it."
        )
        return None
    if _awaits(tree):
        remarks.append(
            "“await” outside a function works only in a notebook, so the script will not start. "
            "Move that code into an “async def”, and call it with “asyncio.run”."
        )
    return tree


def _awaits(tree: ast.Module) -> bool:
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Await | ast.AsyncFor | ast.AsyncWith) or getattr(node, "is_async", False):
            return True
        if not isinstance(node, ast.AsyncFunctionDef | ast.GeneratorExp):
            pending += ast.iter_child_nodes(node)
    return False


def _imported(node: ast.Import | ast.ImportFrom, alias: ast.alias, survey: Survey, remarks: list[str]) -> str | None:
    """What to write instead of this one import, if anything."""
    is_from = isinstance(node, ast.ImportFrom)
    path = f"{'.' * node.level}{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
    package = path.partition(".")[0]
    name = alias.asname or (alias.name if is_from else package)
    if package == "__future__" and is_from:
        survey.futures.add(alias.name)
        return "pass"
    if f"{path}.".startswith(("google.colab.", "kaggle_secrets.", "kaggle_datasets.")):
        remarks.append(
            f"“{'google.colab' if package == 'google' else package}” works only on its own site, so importing it "
            "will fail. Remove that code, and give the job its data as files or by a path on the cluster."
        )
    # A module in IPython's name would make matplotlib, Keras and tqdm believe that they are in a notebook.
    if package == "IPython":
        survey.words.add("_nb_Inert")
        if alias.name == "*":
            survey.words.add("display")
            return "clear_output = HTML = Markdown = Image = Audio = Video = Javascript = FileLink = _nb_Inert()"
        return f"{name} = _nb_Inert(){path.removeprefix(package) if is_from or alias.asname else ''}"
    # The notebook's bars need widgets.
    if is_from and path.startswith(("tqdm.notebook.", "tqdm.tqdm_notebook", "tqdm.tnrange")):
        plain = {"tqdm_notebook": "tqdm", "tnrange": "trange"}.get(alias.name, alias.name)
        return f"from tqdm.auto import {plain}" + (f" as {name}" if name != plain else "")
    if path == "tqdm.notebook" and (is_from or alias.asname):
        return f"import tqdm.auto as {name}"
    return None


def _plain(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
    if isinstance(node, ast.Import):
        return ast.unparse(ast.Import([alias]))
    return ast.unparse(ast.ImportFrom(node.module, [alias], node.level))
