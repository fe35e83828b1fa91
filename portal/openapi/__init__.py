"""The API's OpenAPI document.

django-ninja knows the routes and their parameters. It does not know their bodies, which Django's forms read, nor their
answers. The TOML files here describe those, in the notation of `notation.py`, and tests hold them to the real thing.
"""

import functools
import json
import operator
import re
import tomllib
from http import HTTPStatus
from pathlib import Path

from django import forms

from gpuportal.cli import job_fields
from jobs.api import idempotency, paging
from jobs.intake.form import JobForm
from portal.api import api
from portal.openapi import notation
from portal.openapi.notation import Json

_REFUSALS = {
    401: "No valid token.",
    403: "Not yours to do.",
    404: "There is no such thing, or it is not yours to see.",
    409: "Its state does not allow this.",
    413: "An upload is past a limit.",
    416: "The range begins past the end.",
    422: "A field or parameter is wrong.",
    429: "Too many requests, or too many wrong tokens. Nothing was done.",
    507: "The portal's disk is full. Try again later.",
}
_RANGE_HEADERS = {
    "Range": "One range of bytes, such as `bytes=1000-`, to go on with a download.",
    "If-Range": "The `ETag` of the earlier answer. If it no longer holds, the whole is sent.",
}


@functools.cache
def descriptions() -> Json:
    """`routes` are by method and path. Each has as its `tag` the `title` of its file.

    A shape has the fields of those that it `includes`, which must come before it. Routes that take the same body
    name it in `fields_of`.
    """
    found: Json = {"routes": {}, "shapes": {}, "parameters": {}, "fields": {}, "tags": []}
    files = [tomllib.loads(path.read_text("utf-8")) for path in Path(__file__).parent.glob("*.toml")]
    for file in sorted(files, key=lambda file: (file["position"], file["title"])):
        found["tags"].append({"name": file["title"], "description": file["about"]})
        found["routes"] |= {name: {"tag": file["title"], **route} for name, route in file["routes"].items()}
        for part in ("shapes", "parameters", "fields"):
            found[part] |= file.get(part, {})
    for name, fields in found["shapes"].items():
        included = (found["shapes"][other] for other in fields.pop("includes", ()))
        found["shapes"][name] = functools.reduce(operator.or_, [*included, fields])
    return found


@functools.cache
def document() -> Json:
    generated, described = api.get_openapi_schema(path_prefix=""), descriptions()
    paths = {
        path: {method: _operation(method, path, operation) for method, operation in operations.items()}
        for path, operations in generated["paths"].items()
    }
    used = {operation["tags"][0] for operations in paths.values() for operation in operations.values()}
    schemas = {name: notation.shape(fields) for name, fields in sorted(described["shapes"].items())}
    referred_to = set(re.findall(r"#/components/schemas/(\w+)", json.dumps([paths, schemas])))  # not merely included
    about = (
        "Send `Authorization: Bearer TOKEN`, with a token from the [Tokens page](/tokens). "
        "Answers may gain fields in later releases. What is tried here is really done."
    )
    return {
        "openapi": generated["openapi"],
        "info": {"title": "gpuportal API", "version": api.version, "description": about},
        "servers": [{"url": "/"}],
        "tags": [tag for tag in described["tags"] if tag["name"] in used],
        "paths": {f"/api/v1{path}": operations for path, operations in paths.items()},
        "components": {
            "securitySchemes": generated["components"]["securitySchemes"],
            "schemas": {name: schema for name, schema in schemas.items() if name in referred_to},
        },
    }


def _operation(method: str, path: str, generated: Json) -> Json:
    route = descriptions()["routes"].get(f"{method.upper()} {path}", {})
    meanings = descriptions()["parameters"] | route.get("parameters", {})
    parameters = [
        {**each, "description": meanings.get(each["name"]) or each.get("description", "")}
        for each in generated["parameters"]
    ]
    for place in ("query", "header"):
        for name, text in route.get(place, {}).items():
            schema = notation.field(text)
            parameters.append({"in": place, "name": name, "description": schema.pop("description"), "schema": schema})
    headers = {}
    if route.get("idempotent"):
        about = "With the same key, the same request makes nothing more, and another is refused. A UUID will do."
        schema = {"type": "string", "maxLength": 255}
        parameters.append({"in": "header", "name": idempotency.HEADER, "description": about, "schema": schema})
        headers[idempotency.REPLAYED] = "string: `true` if an earlier request with this key made it."
    if any(each["name"] == "limit" for each in parameters):
        headers[paging.TOTAL] = "integer: How many there are on all pages."
        headers["Link"] = 'string: The next page, as `<ADDRESS>; rel="next"`, unless this is the last.'
    answers = {str(status): _answer(status, route, headers) for status in generated["responses"]}
    if route.get("ranges"):
        for name, about in _RANGE_HEADERS.items():
            parameters.append({"in": "header", "name": name, "description": about, "schema": {"type": "string"}})
        answers["206"] = _answer(206, route, {"Content-Range": "string: `bytes FIRST-LAST/SIZE`."})
    body = _body(route)
    refusals = {401, 429, *route.get("refusals", ())}
    refusals |= {404} if "{" in path else set()
    is_checked = any(each["in"] != "path" and each["name"] not in _RANGE_HEADERS for each in parameters)
    refusals |= {422} if body or is_checked else set()
    refusals |= {403} if method != "get" and "{job_id}" in path else set()  # it may be only shared with the user
    refusals |= {507} if method != "get" else set()
    refusals |= {416} if route.get("ranges") else set()
    return {
        **generated,
        **{name: route[name] for name in ("summary", "description") if name in route},
        **({"requestBody": body} if body else {}),
        "tags": [route.get("tag", "Other")],
        "parameters": parameters,
        "responses": answers | {str(status): _refusal(status) for status in sorted(refusals)},
    }


def _refusal(status: int) -> Json:
    refusal = {
        "description": _REFUSALS[status],
        "content": {"application/json": {"schema": notation.schema("Refusal")}},
    }
    wait = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}
    return {**refusal, "headers": wait} if status == 429 else refusal


def _answer(status: int, route: Json, headers: dict[str, str]) -> Json:
    answer: Json = {"description": HTTPStatus(status).phrase}
    if "answer" in route:
        answer["content"] = {route.get("media", "application/json"): {"schema": notation.schema(route["answer"])}}
    for name, text in headers.items():
        schema = notation.field(text)
        answer.setdefault("headers", {})[name] = {"description": schema.pop("description"), "schema": schema}
    return answer


def _body(route: Json) -> Json | None:
    if "bytes" in route:
        content = {"application/octet-stream": {"schema": notation.schema("file")}}
        return {"required": True, "description": route["bytes"], "content": content}
    described = descriptions()["fields"][route["fields_of"]] if "fields_of" in route else route.get("fields", {})
    fields = {name: notation.field(text) for name, text in described.items()}
    if route.get("job_fields"):
        fields = {name: field for name, field in _job_fields().items() if name not in route.get("without", ())} | fields
    if not fields:
        return None
    required = route.get("required", [])
    texts = {name: field for name, field in fields.items() if field.get("items", field).get("format") != "binary"}
    # An empty example keeps Swagger UI from filling every field of its form with "string".
    blank = {name: {**field, "examples": [[] if "items" in field else ""]} for name, field in fields.items()}
    kinds = {"multipart/form-data": blank, **({"application/json": texts} if {*required} <= texts.keys() else {})}
    rules = {"type": "object", "additionalProperties": False, **({"required": required} if required else {})}
    return {
        "required": bool(required),
        "content": {kind: {"schema": {**rules, "properties": each}} for kind, each in kinds.items()},
    }


def _job_fields() -> dict[str, Json]:
    """With the form's own limits."""
    found = {}
    for field in sorted(job_fields.ALL, key=lambda field: field.name not in ("script", "cluster")):
        if (in_form := JobForm.base_fields.get(field.name)) is None:
            continue
        schema = notation.field(f"{field.kind}{'[]' * bool(field.one)}: {field.meaning}")
        if isinstance(in_form, forms.IntegerField) and in_form.max_value:
            schema |= {"minimum": in_form.min_value, "maximum": in_form.max_value}
        elif isinstance(in_form, forms.CharField) and schema["type"] == "string" and in_form.max_length:
            schema["maxLength"] = in_form.max_length
        found[field.name] = schema
    return found
