from typing import Any, cast

from django.contrib.auth.base_user import AbstractBaseUser
from django.http import HttpRequest
from ninja import Router, Status

from jobs.api import fields, paging
from jobs.datasets import adding, keeping, receiving
from jobs.models.datasets import Dataset

Json = dict[str, Any]
router = Router()

_AS_THEY_ARE = ("name", "kind", "source", "place", "state", "notes", "created", "on_nodes", "unpack", "size", "files")


def shape(dataset: Dataset) -> Json:
    is_upload = dataset.kind == Dataset.Kind.UPLOAD
    return {
        **{name: getattr(dataset, name) for name in _AS_THEY_ARE},
        **{name: getattr(dataset, name) if is_upload else None for name in ("upload_size", "received")},
        "problem": dataset.problem or None,
        "cluster": dataset.cluster and dataset.cluster.name,
        "copies": sorted({copy.account.cluster.name for copy in dataset.copies.all() if copy.whole}),
    }


def _user(request: HttpRequest) -> AbstractBaseUser:
    return cast(AbstractBaseUser, request.user)


@router.get("/datasets")
@paging.paged
def list_datasets(request: HttpRequest) -> Json:
    items = [shape(dataset) for dataset in keeping.of(_user(request))]
    return {"items": items, "count": len(items)}


@router.post("/datasets", response={200: dict, 201: dict})
def add_dataset(request: HttpRequest) -> Status[Json]:
    dataset, is_new = adding.add(_user(request), fields.read(request, adding.DatasetForm.base_fields))
    return Status(201 if is_new else 200, shape(dataset))


@router.get("/datasets/{name}")
def show_dataset(request: HttpRequest, name: str) -> Json:
    return shape(keeping.get(_user(request), name))


@router.delete("/datasets/{name}", response={204: None})
def delete_dataset(request: HttpRequest, name: str) -> Status[None]:
    keeping.delete(keeping.get(_user(request), name))
    return Status(204, None)


@router.put("/datasets/{name}/content")
def upload_dataset(request: HttpRequest, name: str) -> Json:
    dataset = keeping.get(_user(request), name)
    receiving.receive(dataset, request)
    return shape(dataset)
