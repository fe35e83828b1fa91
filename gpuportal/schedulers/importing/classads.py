"""The values in an HTCondor submit file: literals, sizes, arguments and simple conditions. None: it is not one."""

import re
from decimal import Decimal

from gpuportal.schedulers.importing.reading import Value, rounded_up

KB, MB = 1 << 10, 1 << 20

_STRING = r'"(?:[^"\\]|\\.)*"'
_SIZE = re.compile(r"\+?(?=\.?[0-9])([0-9]{0,15})(?:\.([0-9]*))?\s*(?:([kmgt])b?)?", re.IGNORECASE)
_WORD = re.compile(r"(?:'(?:[^']|'')*+'|[^\s'])++")
_SIDE = rf"({_STRING}|[\w.]+)"
_COMPARISON = re.compile(rf"{_SIDE}\s*(>=|<=|=\?=|==|>|<|\bis\b)\s*{_SIDE}", re.IGNORECASE)


def literal(text: str) -> Value | None:
    text = _unwrapped(text)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if whole := re.fullmatch(r"\+?([0-9]{1,15})(?:\.0*)?", text):
        return int(whole[1])
    return re.sub(r'\\(["\\])', r"\1", text[1:-1]) if re.fullmatch(_STRING, text) else None


def count(text: str) -> int | None:
    value = literal(text)
    return value if type(value) is int else None


def megabytes(text: str, default_unit: int) -> int | None:
    """HTCondor reads three decimals, and rounds up."""
    if not (size := _SIZE.fullmatch(text)):
        return None if (number := count(text)) is None else rounded_up(number * default_unit, MB)
    thousandths = int((size[1] or "0") + (size[2] or "").ljust(3, "0")[:3])
    unit = 1024 ** ("kmgt".index(size[3].lower()) + 1) if size[3] else default_unit
    return rounded_up(thousandths * unit // 1000, MB)


def capability(text: str, exclusive: bool = False) -> str | None:
    """Capabilities go by tenths, so the least one above 7.5 is 7.6."""
    if not re.fullmatch(r"[0-9]{1,2}(?:\.[0-9]0{0,5})?", text := _unwrapped(text)):
        return None
    return f"{Decimal(text) + Decimal('0.1') * exclusive:.1f}"


def arguments(text: str) -> list[str] | None:
    """In double quotes is the new syntax, where single quotes group and a quotation mark is doubled to be kept."""
    if not text.startswith('"'):
        return None if re.search(r'(?<!\\)"', text) else text.replace('\\"', '"').split()
    if not re.fullmatch(r'"(?:[^"]|"")*+"', text):
        return None
    inside = text[1:-1].replace('""', '"')
    if inside.count("'") % 2:
        return None
    return [
        re.sub(r"'((?:[^']|'')*+)'", lambda quoted: quoted[1].replace("''", "'"), word)
        for word in _WORD.findall(inside)
    ]


def gpu_demands(expression: str) -> tuple[dict[str, Value], bool]:
    """The fields that the clauses of require_gpus fill, and whether they say all that it says."""
    fields: dict[str, Value] = {}
    whole = True
    for clause in clauses(expression):
        demand = _demand(clause)
        if demand and demand[0] not in fields:
            fields[demand[0]] = demand[1]
        elif demand and demand[0] != "gpu_model":
            fields[demand[0]] = max(fields[demand[0]], demand[1], key=float)
        else:
            whole = False
    return fields, whole


def _demand(clause: str) -> tuple[str, Value] | None:
    if not (comparison := _COMPARISON.fullmatch(clause)):
        return None
    name, operator, value = comparison.groups()
    if not name[0].isalpha():
        name, operator, value = value, operator.translate(str.maketrans("<>", "><")), name
    name = re.sub(r"^(?:my|target)\.", "", name.lower())
    if name == "devicename" and operator[0] not in "<>" and isinstance(model := literal(value), str):
        return "gpu_model", model
    if name == "capability" and operator[0] == ">" and (least := capability(value, operator == ">")):
        return "gpu_capability", least
    if name == "globalmemorymb" and operator[0] == ">" and (memory := count(value)) is not None:
        return "gpu_memory_mb", memory + (operator == ">")
    return None


def clauses(expression: str, nesting: int = 0) -> list[str]:
    """What && joins, unless an operator that binds less tightly makes the clauses optional."""
    expression = _unwrapped(expression)
    parts, depth, start = [], 0, 0
    for token in re.finditer(rf"{_STRING}?|=\?=|&&|\|\||[?()]", expression):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if not depth and token[0] in ("||", "?"):
            return [expression]
        if not depth and token[0] == "&&":
            parts.append(expression[start : token.start()])
            start = token.end()
    if not parts or nesting > 8:
        return [expression]
    return [inner for clause in [*parts, expression[start:]] for inner in clauses(clause, nesting + 1)]


def _unwrapped(text: str) -> str:
    """Without the brackets that enclose all of it."""
    text = text.strip()
    for _ in range(8):
        depth = 0
        for token in re.finditer(rf"{_STRING}?|[()]", text) if text.startswith("(") else ():
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            if not depth:
                text = text[1:-1].strip() if token.end() == len(text) else text
                break
    return text
