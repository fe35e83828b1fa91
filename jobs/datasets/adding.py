"""The form for a new dataset, which the page and the API share."""

import re
from typing import Any
from urllib.parse import unquote, urlsplit

from django import forms
from django.conf import settings
from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import ValidationError
from django.http import QueryDict

from clusters import access
from gpuportal.schedulers import places
from jobs import units
from jobs.api.refusal import Refusal
from jobs.datasets import naming, receiving
from jobs.models.datasets import Dataset
from jobs.quotas import gate, refusing

_SOURCES = {"filename": Dataset.Kind.UPLOAD, "path": Dataset.Kind.PATH, "address": Dataset.Kind.ADDRESS}
_ONLY_WITH = {"size": "filename", "sha256": "filename", "unpack": "filename", "cluster": "path", "on_nodes": "path"}
_SWITCH = {"": None, "true": True, "1": True, "on": True, "false": False, "0": False}


def _text(longest: int = 1000) -> forms.CharField:
    return forms.CharField(required=False, max_length=longest)


class DatasetForm(forms.Form):
    name, place = _text(), _text()
    filename, sha256, unpack = _text(255), _text(), _text()
    size = forms.IntegerField(required=False, error_messages={"invalid": "Give the file's size in bytes."})
    path, cluster, on_nodes = _text(), _text(), _text()
    address = _text()

    def clean_place(self) -> str:
        return self.cleaned_data["place"] and naming.place(self.cleaned_data["place"])

    def clean_sha256(self) -> str:
        text: str = self.cleaned_data["sha256"].lower()
        if text and not re.fullmatch("[0-9a-f]{64}", text):
            raise ValidationError("Give the 64 digits that sha256sum prints.")
        return text

    def clean_unpack(self) -> bool | None:
        return self._switch("unpack")

    def clean_on_nodes(self) -> bool | None:
        return self._switch("on_nodes")

    def clean_path(self) -> str:
        path = self._tidied("path")
        if places.scheme_of(path):
            raise ValidationError("This is an address. Add it as one.")
        return path

    def clean_address(self) -> str:
        if (text := naming.normal(self.cleaned_data["address"])) and not places.scheme_of(text.strip("\"'")):
            raise ValidationError("An address begins with a scheme, such as https:// or osdf://.")
        address = self._tidied("address")
        if address.startswith("http") and not urlsplit(address).netloc:
            raise ValidationError("This address names no host.")
        if address.endswith("/"):
            raise ValidationError("Give the address of one file, not of a folder.")
        return address

    def _switch(self, name: str) -> bool | None:
        if (text := self.cleaned_data[name].lower()) not in _SWITCH:
            raise ValidationError("Send true or false.")
        return _SWITCH[text]

    def _tidied(self, name: str) -> str:
        try:
            return self.cleaned_data[name] and places.tidy(naming.normal(self.cleaned_data[name]))
        except ValueError as error:
            raise ValidationError(str(error)) from None


def add(user: AbstractBaseUser, data: QueryDict) -> tuple[Dataset, bool]:
    """Also returns whether it is new: asking again for an unfinished upload gives that one. Raises a Refusal."""
    form = DatasetForm(data)
    if not form.is_valid():
        raise Refusal.of_form(form)
    given = form.cleaned_data
    fields = _describe(user, given)
    try:
        name = naming.name(given["name"] or _default_name(fields))
        place = given["place"] or naming.place(name)
    except ValidationError as error:
        raise Refusal.of_fields({"name": error.messages}) from None
    if fields["kind"] == Dataset.Kind.UPLOAD and not Dataset.objects.filter(owner=user.pk, name=name).exists():
        receiving.check_room(fields["upload_size"] * (3 if fields["unpack"] else 1))
    with gate.held():
        namesakes = Dataset.objects.filter(owner=user.pk, name=name)
        namesakes.filter(state=Dataset.State.REFUSED).delete()
        if fields["kind"] == Dataset.Kind.UPLOAD and not namesakes.exists():
            refusing.check_storage(user.pk, fields["upload_size"], "This upload needs")
        dataset, is_new = namesakes.get_or_create(owner_id=user.pk, name=name, defaults={**fields, "place": place})
    if not is_new:
        _check_same_upload(dataset, fields)
        dataset.place = given["place"] or dataset.place
        Dataset.objects.filter(pk=dataset.pk).update(place=dataset.place)
    return dataset, is_new


def _describe(user: AbstractBaseUser, given: dict[str, Any]) -> dict[str, Any]:
    sources = [name for name in _SOURCES if given[name]]
    if len(sources) != 1:
        raise Refusal(422, "Give one of these: a file to upload (filename and size), a path, or an address.")
    for name, needs in _ONLY_WITH.items():
        if given[name] and needs not in sources:
            raise Refusal.of_fields({name: [f"This goes only with “{needs}”."]})
    fields = {"kind": _SOURCES[sources[0]], "source": naming.normal(given[sources[0]])}
    return fields | (_of_upload(given) if given["filename"] else _of_path(user, given) if given["path"] else {})


def _of_upload(given: dict[str, Any]) -> dict[str, Any]:
    size, filename, most = (
        given["size"],
        naming.normal(re.split(r"[/\\]", given["filename"])[-1]),
        settings.MAX_DATASET_BYTES,
    )
    if size is None or size < 0:
        raise Refusal.of_fields({"size": ["Give the file's size in bytes."]})
    if size == 0:
        raise Refusal.of_fields({"size": [f"“{filename}” is empty. Choose the file with your data."]})
    if size > most:
        advice = "Copy it to the cluster, and name its path."
        raise Refusal.of_fields(
            {"size": [f"“{filename}” is past the {units.size(most)} that an upload may have. {advice}"]}, 413
        )
    return {
        "source": filename,
        "state": Dataset.State.UPLOADING,
        "upload_size": size,
        "upload_sha256": given["sha256"],
        "unpack": bool(naming.ARCHIVE_SUFFIX.search(filename)) if given["unpack"] is None else given["unpack"],
    }


def _of_path(user: AbstractBaseUser, given: dict[str, Any]) -> dict[str, Any]:
    accounts = access.accounts_of(user)
    if (account := accounts.get(given["cluster"])) is None:
        advice = f"Choose one of {', '.join(accounts)}." if accounts else "Connect your account under Clusters."
        raise Refusal.of_fields({"cluster": [f"A path needs a cluster that is open to you. {advice}"]})
    on_nodes = bool(given["on_nodes"]) and not account.cluster.shares_files
    if on_nodes and given["path"].startswith("~"):
        raise Refusal.of_fields({"path": ["HTCondor's nodes have another home. Give the whole path, from /."]})
    return {"cluster": account.cluster, "on_nodes": on_nodes}


def _default_name(fields: dict[str, Any]) -> str:
    source: str = fields["source"]
    if fields["kind"] == Dataset.Kind.UPLOAD:
        return naming.ARCHIVE_SUFFIX.sub("", source) if fields["unpack"] else source
    return unquote(places.name_of(source)) if fields["kind"] == Dataset.Kind.ADDRESS else places.name_of(source)


def _check_same_upload(dataset: Dataset, fields: dict[str, Any]) -> None:
    """As far as can be told without its bytes. `receiving` and `checking` see to the rest."""
    if dataset.state != Dataset.State.UPLOADING:
        raise Refusal.of_fields({"name": [f"You have a dataset “{dataset}”. Delete it, or give another name."]}, 409)
    sums = {dataset.upload_sha256, fields.get("upload_sha256", "")} - {""}
    if dataset.upload_size != fields.get("upload_size") or len(sums) > 1:
        raise receiving.another_file(dataset)
    dataset.unpack, dataset.upload_sha256 = fields["unpack"], next(iter(sums), "")
    unfinished = Dataset.objects.filter(pk=dataset.pk, state=Dataset.State.UPLOADING)
    unfinished.update(unpack=dataset.unpack, upload_sha256=dataset.upload_sha256)
