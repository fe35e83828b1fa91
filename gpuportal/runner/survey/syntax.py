"""Small questions about syntax trees, answered alike from Python 3.7 on."""

from __future__ import annotations

import ast
from typing import Iterable, Iterator

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
SCOPES = (*FUNCTIONS, ast.Lambda, ast.ClassDef)


def within(nodes: Iterable[ast.AST], but: tuple[type, ...] = SCOPES) -> Iterator[ast.AST]:
    """The nodes and all below them, in the source's order. Those of the kinds in `but` are not entered."""
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, but):
            pending += list(ast.iter_child_nodes(node))[::-1]


def dotted(node: ast.AST) -> str:
    """`a.b.c` for such an expression. Calls and subscripts along the way are passed over."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    if isinstance(node, (ast.Call, ast.Subscript)):
        return dotted(node.func if isinstance(node, ast.Call) else node.value)
    return ""


def last_name(node: ast.AST) -> str:
    return dotted(node).rpartition(".")[2]


def calls(nodes: Iterable[ast.AST], but: tuple[type, ...] = SCOPES) -> Iterator[ast.Call]:
    return (node for node in within(nodes, but) if isinstance(node, ast.Call))


def stored(nodes: Iterable[ast.AST]) -> list[str]:
    found = (node.id for node in within(nodes) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    return list(dict.fromkeys(found))


def local_names(function: ast.AST) -> set[str]:
    if not isinstance(function, (*FUNCTIONS, ast.Lambda)):
        return set()
    parameters = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    body = function.body if isinstance(function.body, list) else [function.body]
    declared = {name for node in within(body) if isinstance(node, (ast.Global, ast.Nonlocal)) for name in node.names}
    comprehended = {name for node in within(body) if isinstance(node, ast.comprehension) for name in stored([node])}
    return parameters | (set(stored(body)) - declared - comprehended)


def literal(node: ast.AST) -> object:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return None


def text(node: ast.AST, otherwise: str) -> str:
    """The source of a short expression."""
    if hasattr(ast, "unparse"):
        found = ast.unparse(node)
    elif isinstance(node, (ast.Name, ast.Attribute)):
        found = dotted(node)
    else:
        found = "" if literal(node) is None else repr(literal(node))
    return found if 0 < len(found) <= 80 else otherwise
