"""Compile a module so that its epoch loops call the hook. Every line keeps its number.

with hook("enter", site):
    for epoch in hook("items", range(n)):        # or: while hook("again") and test or hook("ended")
        ...
            hook("return", 1); return best
    else:
        if hook("else"): ...
    if hook("returned") == 1: return best        # how a loop that an earlier start finished is left

A `return` inside a `with` or before a `finally` leaves more to be done, so the state is saved only after that. A later
start works out the value again, which is right only if that has no effects. If it may have, the loop does not count as
finished, and a later start runs it again from the last checkpoint that it has.
"""

from __future__ import annotations

import _ast

from .passages import ATTRIBUTE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

# It adds no name to the module, and does nothing in a process without the hook, to which a function may be sent.
_HOOK = f"__import__('sys').__dict__.get('{ATTRIBUTE}', lambda verb, site, value: value)"
_SCOPES = (_ast.FunctionDef, _ast.AsyncFunctionDef, _ast.ClassDef, _ast.Lambda)
_WITHOUT_EFFECTS = {"item", "float", "int", "len", "min", "max", "sum", "mean", "round", "cpu", "numpy", "detach"}
_WITHOUT_EFFECTS |= {"tolist", "array", "dict", "state_dict", "deepcopy"}


def compile_with_hooks(source: bytes, filename: str, sites: dict[int, dict[str, Any]]) -> CodeType:
    tree: Any = compile(source, filename, "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)
    places = {(site["line"], site["column"]): number for number, site in sites.items()}
    for block in _blocks(tree, ()):
        for index, node in enumerate(block):
            number = (
                places.pop((node.lineno, node.col_offset), None) if isinstance(node, (_ast.For, _ast.While)) else None
            )
            if number is not None:
                block[index] = _followed(node, number, sites[number]["is_named"])
    code: CodeType = compile(tree, filename, "exec", dont_inherit=True)
    return code


def _followed(loop: Any, site: int, is_named: bool) -> Any:
    def parse(template: str, place: Any) -> Any:
        tree: Any = compile(template.format(hook=_HOOK, site=site), "<hook>", "exec", _ast.PyCF_ONLY_AST)
        _locate(tree, place)
        return tree.body[0]

    head = loop.iter if isinstance(loop, _ast.For) else loop.test
    wrapper = parse("with {hook}('enter', {site}, __import__('io').BytesIO()): pass", head)
    wrapper.body = [loop]
    guards = [each for each in _nodes(loop) if isinstance(each, _ast.With) or getattr(each, "finalbody", None)]
    guarded = {node for guard in guards for node in _nodes(guard)}
    for block in _blocks(loop, _SCOPES, only="body"):
        for node in [each for each in block if isinstance(each, _ast.Return)]:
            number = len(wrapper.body)
            verb = "return" if node not in guarded else "abandon" if _may_have_effects(node) else "returning"
            block.insert(block.index(node), parse(f"{{hook}}('{verb}', {{site}}, {number})", node))
            wrapper.body.append(parse(f"if {{hook}}('returned', {{site}}, 0) == {number}: pass", node))
            wrapper.body[-1].body = [node]
    if isinstance(loop, _ast.While):
        loop.test = parse("{hook}('again', {site}, True) and 0 or {hook}('ended', {site}, False)", head).value
        loop.test.values[0].values[1] = head
    elif not is_named:
        loop.iter = parse("{hook}('items', {site}, 0)", head).value
        loop.iter.args[2] = head
    if loop.orelse:
        guard = parse("if {hook}('else', {site}, True): pass", head)
        guard.body, loop.orelse = loop.orelse, [guard]
    return wrapper


def _blocks(node: Any, but: tuple[type, ...], only: str = "") -> list[list[Any]]:
    """Every list of statements below a node."""
    found = []
    for field in [only] if only else node._fields:
        value = getattr(node, field, None)
        if isinstance(value, list) and value and isinstance(value[0], _ast.AST) and not isinstance(value[0], _ast.expr):
            found += [value] if isinstance(value[0], _ast.stmt) else []
            found += [block for child in value if not isinstance(child, but) for block in _blocks(child, but)]
    return found


def _nodes(node: Any) -> list[Any]:
    found = [node]
    for each in found:
        for field in each._fields:
            value = getattr(each, field, None)
            found += [child for child in (value if isinstance(value, list) else [value]) if isinstance(child, _ast.AST)]
    return found


def _may_have_effects(node: Any) -> bool:
    called = [each.func for each in _nodes(node) if isinstance(each, _ast.Call)]
    return any(getattr(each, "attr", getattr(each, "id", "")) not in _WITHOUT_EFFECTS for each in called)


def _locate(tree: Any, place: Any) -> None:
    for node in _nodes(tree):
        for name in node._attributes:
            setattr(node, name, getattr(place, name))
