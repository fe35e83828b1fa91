"""The fields that make a job form a sweep's, which the page and the API share."""

from collections.abc import Sequence
from typing import Any, cast

from django import forms
from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import ValidationError
from django.utils.datastructures import MultiValueDict

from jobs.intake import arguments, uploads
from jobs.intake.form import JobForm, _count, _text
from jobs.intake.uploads import TOO_LARGE, Upload
from jobs.sweeps import grids, lists, plans
from jobs.sweeps.spelling import MOST_JOBS

AT_ONCE = 10
NOTHING_TO_VARY = "A sweep needs a grid, such as --lr 0.1 0.01, or a list with a line of arguments for each job."
# Each job has a row for each of its files, and all are written in one transaction.
MOST_INPUT_ROWS = 200_000


def _lines(example: str) -> forms.Textarea:
    return forms.Textarea({"rows": 3, "spellcheck": "false", "wrap": "off", "placeholder": example})


class CapForm(forms.Form):
    at_once = _count("Jobs at once", 1, MOST_JOBS)


class _PlanFields(CapForm):
    """After cleaning, `plan` is None if there is neither a grid nor a list."""

    grid = _text("Grid", arguments.LONGEST, widget=_lines("--lr 0.1 0.01 0.001\n--batch-size 32 64"))
    list = _text("List", lists.LARGEST_FILE, strip=False, widget=_lines("--model small\n--model large --lr 0.01"))
    list_file = forms.Field(required=False)  # only carries the errors

    user: AbstractBaseUser
    sent: MultiValueDict[str, Any]
    plan: plans.Plan | None = None
    list_upload: Upload | None = None

    def _all_of(self, name: str) -> str:
        """The API's field may repeat, with a line each time."""
        text = "\n".join(cast(MultiValueDict[str, str], self.data).getlist(name))
        self.fields[name].run_validators(text)
        return text

    def clean_grid(self) -> Sequence[grids.Axis]:
        return grids.read(self._all_of("grid"))

    def clean_list(self) -> lists.Listed:
        return lists.read(self._all_of("list"))

    def clean_list_file(self) -> lists.Listed | None:
        if len(self.sent.getlist("list_file")) > 1:
            raise ValidationError("A sweep has one list. Join the files.")
        if file := self.sent.get("list_file"):
            self.list_upload = Upload.received(file)
        elif ticket := self.data.get("kept_list_file"):
            self.list_upload = uploads.redeem(ticket, self.user.pk)
        return lists.read_file(self.list_upload) if self.list_upload else None

    def _make_plan(self) -> None:
        given = self.cleaned_data
        if self.errors.keys() & {*_PlanFields.base_fields, "arguments"}:
            return
        listed = given["list_file"] or given["list"]
        if given["list_file"] and given["list"].rows:
            self.add_error("list", "There is both a list and a list's file. Keep one.")
        elif listed.rows or given["grid"]:
            try:
                self.plan = plans.make(given["arguments"], listed, given["grid"], given["at_once"] or AT_ONCE)
            except ValidationError as error:
                self.add_error("grid" if given["grid"] else "list", error)
        elif (self._all_of("grid") + self._all_of("list")).strip():
            self.add_error("grid", NOTHING_TO_VARY)


class PlanForm(_PlanFields):
    """For a preview, which needs no script or cluster."""

    arguments = JobForm.base_fields["arguments"]

    def __init__(self, user: AbstractBaseUser, data: MultiValueDict[str, str], files: MultiValueDict[str, Any]) -> None:
        super().__init__(data)
        self.user, self.sent = user, files

    def clean_arguments(self) -> list[str]:
        return arguments.split(self.cleaned_data["arguments"])

    def clean(self) -> None:
        self._make_plan()


class SweepForm(JobForm, _PlanFields):
    """With neither a grid nor a list, it is the form of one job."""

    def __init__(
        self,
        user: AbstractBaseUser,
        data: MultiValueDict[str, str],
        files: MultiValueDict[str, Any] | None = None,
        **options: bool,
    ) -> None:
        super().__init__(user, data, files, **options)
        self.sent = files or MultiValueDict()

    @property
    def too_large(self) -> bool:
        return super().too_large or self.has_error("list_file", TOO_LARGE)

    @property
    def kept_list(self) -> uploads.Kept | None:
        """Its ticket, so that a refused form need not be given the file again."""
        return (
            uploads.keep(self.list_upload, self.user.pk)
            if self.list_upload and not self.has_error("list_file")
            else None
        )

    def clean(self) -> None:
        self._make_plan()
        super().clean()
        files = len(self.attachments.code.files) if self.attachments.code else 0
        if self.plan and self.plan.count * files > MOST_INPUT_ROWS:
            self.add_error(
                "script",
                f"With {files:,} files, a sweep may have {MOST_INPUT_ROWS // files:,} jobs. "
                "Split the sweep, add the project's data under Datasets, or run it from a git repository.",
            )
