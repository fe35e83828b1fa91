"""Add datasets through the API."""

import hashlib
import io
import zipfile

from jobs.datasets import checking
from jobs.models.datasets import Dataset


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def answer(response, status):
    assert response.status_code == status, response.content
    return response.json() if response.content else None


def add(person, status=201, **fields):
    return answer(person.api.post("/api/v1/datasets", fields), status)


def announce(person, filename, content, status=201, **fields):
    return add(
        person, status, filename=filename, size=len(content), sha256=hashlib.sha256(content).hexdigest(), **fields
    )


def put(person, name, body, first=0, status=200, query=""):
    headers = {"Content-Range": f"bytes {first}-{first + len(body) - 1}/*"}
    return answer(person.api.put(f"/api/v1/datasets/{name}/content{query}", body, headers=headers), status)


def checked(person, name):
    checking.check(Dataset.objects.get(owner=person.user, name=name).pk)
    return person.get(f"datasets/{name}").json()


def uploaded(person, filename, content, **fields):
    name = announce(person, filename, content, **fields)["name"]
    put(person, name, content)
    return checked(person, name)


def delete(person, name, status=204):
    return answer(person.api.delete(f"/api/v1/datasets/{name}"), status)
