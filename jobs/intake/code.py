"""Turn the upload in the script's field, and the files beside it, into what a job runs."""

import contextlib
import hashlib
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from django.conf import settings
from django.core.exceptions import ValidationError

from gpuportal.runner.protection import Protection
from jobs.intake import archives, entries, forecasting, notebooks, receiving, scripts
from jobs.intake.entries import Entry
from jobs.intake.git import Repository
from jobs.intake.uploads import TOO_LARGE, Upload, faults_of

FROM_NOTEBOOK = ".ipynb.py"  # ends the name of the script that is made from a project's notebook


@dataclass(frozen=True)
class Code:
    """`files` begins with the script, if the entry is one. `unpacked` names those that came out of `project`.

    With a `repository`, they are only those that go on top of its commit, and the entry has not been checked.
    """

    files: list[Upload]
    entry: Entry
    project: Upload | None = None
    unpacked: frozenset[str] = frozenset()
    warnings: list[str] = field(default_factory=list)
    repository: Repository | None = None
    script_name: str = ""  # of the file that came from the script's field, unless that is a project

    @property
    def is_shell(self) -> bool:
        """Whether the entry is a shell script."""
        if self.entry.command or self.repository:
            return not self.entry.command and scripts.is_shell(self.entry.text, b"")
        return scripts.is_shell(self.files[0].name, self.files[0].read())

    def forecast(self) -> Protection:
        return forecasting.UNFETCHED if self.repository else forecasting.forecast(self.as_scripts())

    def as_scripts(self) -> list[Upload]:
        """The files, beginning with a script that does what the entry does."""
        if not self.entry.command:
            return self.files
        return [Upload.of("the entry point.sh", shlex.join(self.entry.command).encode()), *self.files]


def assemble(script: Upload, more: list[Upload], entry: str) -> Code:
    """Raises a ValidationError that names its field."""
    with faults_of("script"):
        if archives.is_archive(script):
            return _of_project(script, more, entry)
        converted, warnings = _runnable(script, f"{PurePosixPath(script.name).stem}.py")
    if converted.name != script.name and any(file.name == converted.name for file in more):
        raise ValidationError({"files": f"“{converted.name}” is made from the notebook. Rename or remove yours."})
    files = [converted, *(_tidied(file, warnings) for file in more)]
    names = [file.name for file in files]
    with faults_of("entry"):
        chosen = Entry(converted.name) if entry.strip() in ("", script.name) else entries.choose(entry, names)
        if not chosen.command and chosen.text != converted.name:
            raise ValidationError(f"To run “{chosen.text}”, choose it as the script, or clear the entry point.")
    return Code(files, chosen, warnings=warnings + entries.missing(chosen, names), script_name=converted.name)


def of_repository(repository: Repository, more: list[Upload]) -> Code:
    warnings: list[str] = []
    files = [_tidied(file, warnings) for file in more]
    with faults_of("entry"):
        return Code(files, entries.unchecked(repository.entry), warnings=warnings, repository=repository)


def of_entry(file: Upload) -> tuple[Upload, list[str]]:
    """The script to run for one of a project's files, and warnings about it."""
    script, warnings = _runnable(file, file.name.removesuffix(".ipynb") + FROM_NOTEBOOK)
    if script.name != file.name and "/" in script.name:
        warnings.append("The notebook runs in the project's top folder, and not in its own.")
    return script, warnings


def replacements(names: Collection[str], more: list[Upload]) -> list[str]:
    """Warnings for the uploads that take the place of a project's files."""
    for file in more:
        if any(name.startswith(f"{file.name}/") for name in names):
            raise ValidationError({"files": f"The project has a folder named “{file.name}”. Rename that file."})
    return [f"“{file.name}” replaces the project's file of that name." for file in more if file.name in names]


def digest(checksums: Mapping[str, str], commit: str = "") -> str:
    """A lone script's SHA-256. Otherwise that of what `sha256sum` prints for the files by name, after the commit."""
    if len(checksums) == 1 and not commit:
        return next(iter(checksums.values()))
    lines = [f"{commit}\n" if commit else "", *(f"{checksums[name]}  {name}\n" for name in sorted(checksums))]
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def _of_project(project: Upload, more: list[Upload], entry: str) -> Code:
    unpacked = archives.unpack(project, settings.MAX_UPLOAD_BYTES, settings.MAX_PROJECT_FILES)
    # A project may have thousands of modules, and old ones that it never imports, so their syntax is not checked.
    files = {file.name: _tidied(file, None) for file in unpacked.files}
    warnings = [*unpacked.notes, *replacements(files, more)]
    files |= {file.name: _tidied(file, warnings) for file in more}
    with faults_of("entry"):
        chosen = entries.choose(entry, files, unpacked.top)
        if not chosen.command:
            script, about_it = of_entry(files[chosen.text])
            files, chosen = {script.name: script} | files | {script.name: script}, Entry(script.name)
            warnings += about_it
    own = frozenset(files) - {file.name for file in more}
    return Code(list(files.values()), chosen, project, own, warnings + entries.missing(chosen, files))


def _runnable(script: Upload, name_if_notebook: str) -> tuple[Upload, list[str]]:
    if script.size > receiving.most_bytes(script.name):
        raise ValidationError(receiving.script_too_large(script.name), TOO_LARGE)
    if notebooks.is_notebook(script.name, data := script.read()):
        converted = notebooks.to_script(script.name, data)
        return Upload.of(name_if_notebook, converted.source), list(converted.warnings)
    warnings: list[str] = []
    return _as_script(script, warnings), warnings


def _tidied(file: Upload, warnings: list[str] | None) -> Upload:
    """For a file that need not be a script."""
    if file.name.endswith((".py", ".sh")) and file.size <= settings.MAX_SCRIPT_BYTES:
        with contextlib.suppress(ValidationError):  # an empty __init__.py, say
            return _as_script(file, warnings)
    return file


def _as_script(file: Upload, warnings: list[str] | None) -> Upload:
    data = scripts.tidy(file.name, before := file.read())
    if warnings is not None and (warning := scripts.syntax_warning(file.name, data)):
        warnings.append(warning)
    return file if data == before else Upload.of(file.name, data)
