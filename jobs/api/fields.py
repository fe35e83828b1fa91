"""Read a request's fields, sent as a form or as JSON."""

import json
from collections.abc import Collection

from django.http import HttpRequest, QueryDict

from jobs.api.refusal import Refusal

_REPEATING = ("pools", "outputs", "variables", "datasets", "secrets", "events")
_STRUCTURED = ("grid", "list")  # their form reads JSON too


def read(request: HttpRequest, known: Collection[str], files: Collection[str] = ()) -> QueryDict:
    """A name that is not known is refused, since a misspelt option would otherwise be dropped without a word."""
    form_encoded = request.content_type == "application/x-www-form-urlencoded"
    # curl -d labels JSON as a form.
    if request.content_type == "multipart/form-data" or (form_encoded and not request.body.lstrip().startswith(b"{")):
        data = request.POST.copy()
    else:
        data = _from_json(request.body)
    errors = {
        name[:100]: [f"There is no such field. These exist: {', '.join(known)}."]
        for name in [*data, *request.FILES]
        if name not in known
    }
    errors |= {name: ["Send this as text, not as a file."] for name in request.FILES if name in {*known} - {*files}}
    errors |= {name: ["Send this as a file, in a multipart body."] for name in files if any(data.getlist(name))}
    if errors:
        raise Refusal.of_fields(errors)
    return data


def switch(data: QueryDict, name: str) -> bool:
    """Off if it is empty or left out."""
    text = (data.get(name) or "false").lower()
    if text not in ("true", "false", "1", "0"):
        raise Refusal.of_fields({name: ["Send true or false."]})
    return text in ("true", "1")


def _from_json(body: bytes) -> QueryDict:
    data = QueryDict(mutable=True)
    try:
        fields = json.loads(body or b"{}")
        json.dumps(fields, ensure_ascii=False).encode()  # JSON can spell half a character
    except (ValueError, RecursionError) as error:
        raise Refusal(422, f"The body is neither a form nor valid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise Refusal(422, "The body must be a JSON object.")
    for name, value in fields.items():
        if name in _STRUCTURED and isinstance(value, dict | list):
            value = json.dumps(value, ensure_ascii=False)
        if isinstance(value, dict) or (isinstance(value, list) and name not in _REPEATING):
            raise Refusal.of_fields({name[:100]: ["Send one value."]})
        values = value if isinstance(value, list) else ["" if value is None else value]
        data.setlist(name, [item if isinstance(item, str) else json.dumps(item) for item in values])
    return data
