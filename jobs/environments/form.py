"""The form for a new environment, which the page and the API share."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from django import forms
from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import UploadedFile
from django.http import QueryDict

from clusters import access
from clusters.models import Account, Cluster, OwnEnvironment
from gpuportal.schedulers import places
from gpuportal.schedulers.environments import description, recipes
from gpuportal.schedulers.environments.description import Kind
from jobs import units
from jobs.environments import choosing
from jobs.intake import scripts
from jobs.intake.receiving import Discarded

LARGEST = 1 << 20
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,49}")
_CODE = {"spellcheck": "false", "autocomplete": "off", "autocapitalize": "none"}


def _text(label: str, longest: int, rows: int = 0) -> forms.CharField:
    widget = forms.Textarea({**_CODE, "rows": rows}) if rows else forms.TextInput(_CODE)
    return forms.CharField(label=label, max_length=longest, required=False, widget=widget, strip=not rows)


def accounts_of(user: AbstractBaseUser) -> dict[str, Account]:
    """A preparation runs the user's code on the login node, which for a local cluster is the portal's own machine."""
    return {
        name: account
        for name, account in access.accounts_of(user).items()
        if account.cluster.transport == Cluster.Transport.SSH or getattr(user, "is_staff", False)
    }


class EnvironmentForm(forms.Form):
    cluster = _text("Cluster", 200)
    kind = _text("Kind", 20)
    source = _text("Where it is", places.LONGEST)
    file = forms.Field(required=False)
    packages = _text("Packages", LARGEST, rows=8)
    python = _text("Python version", 20)
    modules = _text("Modules", 4000)
    pack = _text("Pack", 5)
    destination = _text("Keep the archive in", places.LONGEST)
    name = _text("Name", 200)

    environment: OwnEnvironment

    def __init__(self, user: AbstractBaseUser, data: QueryDict, file: UploadedFile[Any] | None = None) -> None:
        data, self._file_fault = data.copy(), ""
        if file is not None:
            try:
                data["packages"] = _read(file)  # so that a refused form still has it
            except ValueError as error:
                self._file_fault = str(error)
        super().__init__(data, label_suffix="")
        self.user = user
        self.accounts = accounts_of(user)

    def clean_cluster(self) -> Account:
        if account := self.accounts.get(self.cleaned_data["cluster"]):
            return account
        if not self.accounts:
            raise ValidationError("No cluster takes environments of yours. Connect your account under Clusters.")
        raise ValidationError(f"Choose a cluster: {', '.join(self.accounts)}.")

    def clean_kind(self) -> Kind:
        try:
            return Kind(self.cleaned_data["kind"].lower() or Kind.BUILD)
        except ValueError:
            raise ValidationError(f"Choose a kind: {', '.join(Kind)}.") from None

    def clean_pack(self) -> bool | None:
        answers = {"": None, "true": True, "1": True, "false": False, "0": False}
        if self.cleaned_data["pack"].lower() not in answers:
            raise ValidationError("Send true or false, or leave it out.")
        return answers[self.cleaned_data["pack"].lower()]

    def clean(self) -> None:
        if self.errors:
            return
        given = self.cleaned_data
        account, kind = given["cluster"], given["kind"]
        shares_files = account.cluster.shares_files
        made = self.environment = OwnEnvironment(owner_id=self.user.pk, account=account, kind=kind)
        made.pack = kind in (Kind.BUILD, Kind.CONDA) and not shares_files and given["pack"] is not False
        suggestion = ""
        with self._checking("source"):
            made.source = description.tidy_source(kind, given["source"], shares_files)
        with self._checking("modules"):
            made.modules = list(description.tidy_modules(given["modules"]))
            if kind == Kind.MODULES and not made.modules:
                raise ValueError("Name the modules to load, such as python/3.11 cuda/12.4.")
            if kind == Kind.CONTAINER and made.modules and not shares_files:
                raise ValueError("HTCondor starts the container itself, so no module can be loaded first.")
        with self._checking("destination"):
            made.destination = description.tidy_destination(given["destination"]) if made.pack else ""
        if kind == Kind.BUILD:
            suggestion = self._take_packages(made)
        if not self.errors:
            with self._checking("name"):
                made.name = self._name(account, suggestion or made.source or " ".join(made.modules[:1]))

    def _take_packages(self, made: OwnEnvironment) -> str:
        """Returns a name for the environment."""
        made.packages, made.python = self.cleaned_data["packages"], self.cleaned_data["python"]
        if made.python and not re.fullmatch(r"3\.([7-9]|[1-9][0-9])(\.[0-9]{1,2})?", made.python):
            self.add_error("python", "Give a version from 3.7 on, such as 3.11.")
        with self._checking("packages"):
            if self._file_fault:
                raise ValueError(self._file_fault)
            recipe = recipes.read(made.packages, made.python)
            made.notes = list(recipe.notes)
            return recipe.name or "env"
        return ""

    def _name(self, account: Account, suggestion: str) -> str:
        taken = {
            name
            for name, other in choosing.offered(self.user.pk, account).items()
            if getattr(other, "state", "") != OwnEnvironment.State.FAILED
        }
        if name := self.cleaned_data["name"]:
            if not _NAME.fullmatch(name):
                raise ValueError("Use up to 50 letters, digits and . - _ for the name, with no . or - in front.")
            if name in taken:
                raise ValueError(f"{account.cluster} already has an environment “{name}”. Choose another name.")
            return str(name)
        last = suggestion if self.environment.kind == Kind.MODULES else suggestion.rpartition("/")[2]
        stem = re.sub(r"[^\w.]+", "-", re.sub(r"\.(sif|t\w+(\.\w+)?)$", "", last), flags=re.ASCII).strip(".-")[:45]
        names = (f"{stem or 'env'}{f'-{number}' if number > 1 else ''}" for number in range(1, len(taken) + 2))
        return next(name for name in names if name not in taken)

    @contextlib.contextmanager
    def _checking(self, field: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self.add_error(field, str(error))


def _read(file: UploadedFile[Any]) -> str:
    if isinstance(file, Discarded) or (file.size or 0) > LARGEST:
        raise ValueError(f"A list of packages may have {units.size(LARGEST)}, and “{file.name}” is larger.")
    try:
        return scripts.tidy("packages.sh", file.read()).decode()
    except ValidationError:
        raise ValueError(f"“{file.name}” is empty or is not plain text. Choose the list of packages.") from None


def like(environment: OwnEnvironment) -> dict[str, str]:
    """The fields that would make it again."""
    same = {name: getattr(environment, name) for name in ("kind", "source", "packages", "python", "destination")}
    return {
        **same,
        "cluster": environment.account.cluster.name,
        "name": environment.name if environment.state == OwnEnvironment.State.FAILED else "",
        "modules": " ".join(environment.modules),
        "pack": str(environment.pack).lower(),
    }
