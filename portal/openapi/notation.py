"""JSON Schema from a line such as `integer?: The script's exit code.`

| type | means |
| --- | --- |
| `string`, `integer`, `number`, `boolean`, `object`, `any`, `time`, `file` | That |
| `Job` | The shape of that name |
| `every/last` | One of these words |
| `integer|string` | Either type |
| `T[]`, `T{}`, `T?` | A list of T, an object whose values are T, and T or null |
"""

from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]

_BASIC: dict[str, Json] = {
    **{name: {"type": name} for name in ("string", "integer", "number", "boolean", "object")},
    "any": {},
    "time": {"type": "string", "format": "date-time"},
    "file": {"type": "string", "format": "binary"},
}


def shape(fields: Mapping[str, str]) -> Json:
    return {"type": "object", "properties": {name: field(text) for name, text in fields.items()}}


def field(text: str) -> Json:
    kind, meaning = text.split(": ", 1)
    return {**schema(kind), "description": meaning}


def schema(kind: str) -> Json:
    if kind.endswith("?"):
        inner = schema(kind[:-1])
        if "type" in inner and "enum" not in inner:
            return {**inner, "type": [inner["type"], "null"]}
        return {"anyOf": [inner, {"type": "null"}]}
    if kind.endswith("[]"):
        return {"type": "array", "items": schema(kind[:-2])}
    if kind.endswith("{}"):
        return {"type": "object", "additionalProperties": schema(kind[:-2])}
    if "|" in kind:
        return {"anyOf": [schema(each) for each in kind.split("|")]}
    if "/" in kind:
        return {"type": "string", "enum": kind.split("/")}
    return {"$ref": f"#/components/schemas/{kind}"} if kind[0].isupper() else dict(_BASIC[kind])
