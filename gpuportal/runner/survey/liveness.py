"""The variables whose values do not outlast a pass of a loop, such as its batch. They need not be saved."""

from __future__ import annotations

import ast
from typing import Iterable

from . import syntax

_INTROSPECTION = {"locals", "globals", "eval", "exec"}


def dead_names(loop: ast.For | ast.While, scope: ast.AST) -> list[str]:
    """In doubt a name is alive: only what every pass assigns before it reads it, and nothing else reads, is dead."""
    if any(
        syntax.dotted(call) in _INTROSPECTION or (syntax.dotted(call) == "vars" and not call.args)
        for call in syntax.calls([scope], but=())
    ):
        return []
    reader = _Reader()
    reader.block([loop], set())
    inside = set(ast.walk(loop))
    alive = reader.early | _read(loop.orelse) | _free(ast.iter_child_nodes(scope), inside)
    for node in inside:
        if isinstance(node, (*syntax.SCOPES, ast.GeneratorExp, ast.Return)):  # it may run in a later pass or start
            alive |= _read([node])
    declared = (node.names for node in ast.walk(scope) if isinstance(node, (ast.Global, ast.Nonlocal)))
    return sorted(set(syntax.stored([loop])) - alive.union(*declared))


class _Reader:
    def __init__(self) -> None:
        self.early: set[str] = set()  # read where they may not have been assigned

    def block(self, statements: Iterable[ast.stmt], assigned: set[str]) -> set[str]:
        """Return the names that are surely assigned after the statements."""
        for statement in statements:
            assigned = self._statement(statement, assigned)
        return assigned

    def _statement(self, node: ast.stmt, assigned: set[str]) -> set[str]:
        if isinstance(node, ast.Assign):
            self.early |= _read([node]) - assigned
            return assigned | set(syntax.stored(node.targets))
        if isinstance(node, (ast.For, ast.While)):
            head = [node.iter, node.target] if isinstance(node, ast.For) else [node.test]
            self.early |= _read(head) - assigned
            self.block(node.body, assigned | set(syntax.stored(head[1:])))
            self.block(node.orelse, assigned)
            return assigned
        if isinstance(node, ast.If):
            self.early |= _read([node.test]) - assigned
            return self.block(node.body, assigned) & self.block(node.orelse, assigned)
        if isinstance(node, ast.With):
            self.early |= _read(node.items) - assigned
            targets = [item.optional_vars for item in node.items if item.optional_vars]
            after = self.block(node.body, assigned | set(syntax.stored(targets)))
            return assigned if any("suppress" in syntax.dotted(item.context_expr) for item in node.items) else after
        if isinstance(node, ast.Try):
            for body in (node.body + node.orelse, *(handler.body for handler in node.handlers), node.finalbody):
                self.block(body, assigned)
            return assigned
        self.early |= _read([node]) - assigned
        return assigned


def _read(nodes: Iterable[ast.AST]) -> set[str]:
    return _free(nodes, set())


def _free(nodes: Iterable[ast.AST], skipped: set[ast.AST]) -> set[str]:
    """The names that the nodes read of their scope."""
    names = set()
    for node in syntax.within(nodes):
        if node in skipped:
            continue
        if isinstance(node, syntax.SCOPES):
            body = node.body if isinstance(node.body, list) else [node.body]
            head = [child for child in ast.iter_child_nodes(node) if child not in body]
            names |= _read(head) | (_read(body) - syntax.local_names(node))
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            names.add(node.target.id)
    return names
