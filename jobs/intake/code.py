"""Turn the upload in the script's field, and the files beside it, into what a job runs."""

import contextlib
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from django.conf import settings
from django.core.exceptions import ValidationError

from jobs.intake import archives, entries, notebooks, receiving, scripts
from jobs.intake.entries import Entry
from jobs.intake.uploads import TOO_LARGE, Upload

FROM_NOTEBOOK = ".ipynb.py"  # ends the name of the script that is made from a project's notebook


@dataclass(frozen=True)
class Code:
    """`files` begins with the script, if the entry is one. `unpacked` names those that came out of `project`."""

    files: list[Upload]
    entry: Entry
    project: Upload | None = None
    unpacked: frozenset[str] = frozenset()
    warnings: list[str] = field(default_factory=list)

    @property
    def is_shell(self) -> bool:
        """A command is followed as a shell script is."""
        return bool(self.entry.command) or scripts.is_shell(self.files[0].name, self.files[0].read())

    def as_scripts(self) -> list[Upload]:
        """The files, beginning with a script that does what the entry does."""
        if not self.entry.command:
            return self.files
        return [Upload.of("the entry point.sh", shlex.join(self.entry.command).encode()), *self.files]


def assemble(script: Upload, more: list[Upload], entry: str) -> Code:
    """Raises a ValidationError that names its field."""
    with _faults_of("script"):
        if archives.is_archive(script):
            return _of_project(script, more, entry)
        converted, warnings = _runnable(script, f"{PurePosixPath(script.name).stem}.py")
    if converted.name != script.name and any(file.name == converted.name for file in more):
        raise ValidationError({"files": f"“{converted.name}” is made from the notebook. Rename or remove yours."})
    files = [converted, *(_tidied(file, warnings) for file in more)]
    names = [file.name for file in files]
    with _faults_of("entry"):
        chosen = Entry(converted.name) if entry.strip() in ("", script.name) else entries.choose(entry, names)
        if not chosen.command and chosen.text != converted.name:
            raise ValidationError(f"To run “{chosen.text}”, choose it as the script, or clear the entry point.")
    return Code(files, chosen, warnings=warnings + entries.missing(chosen, names))


def _of_project(project: Upload, more: list[Upload], entry: str) -> Code:
    unpacked = archives.unpack(project, settings.MAX_UPLOAD_BYTES, settings.MAX_PROJECT_FILES)
    warnings = list(unpacked.notes)
    # A project may have thousands of modules, and old ones that it never imports, so their syntax is not checked.
    files = {file.name: _tidied(file, None) for file in unpacked.files}
    for file in more:
        if any(name.startswith(f"{file.name}/") for name in files):
            raise ValidationError({"files": f"The project has a folder named “{file.name}”. Rename that file."})
        if file.name in files:
            warnings.append(f"“{file.name}” replaces the project's file of that name.")
        files[file.name] = _tidied(file, warnings)
    with _faults_of("entry"):
        chosen = entries.choose(entry, files, unpacked.top)
        if not chosen.command:
            script, about_it = _runnable(files[chosen.text], chosen.text.removesuffix(".ipynb") + FROM_NOTEBOOK)
            if script.name != chosen.text and "/" in script.name:
                about_it.append("The notebook runs in the project's top folder, and not in its own.")
            files, chosen = {script.name: script} | files | {script.name: script}, Entry(script.name)
            warnings += about_it
    own = frozenset(files) - {file.name for file in more}
    return Code(list(files.values()), chosen, project, own, warnings + entries.missing(chosen, files))


def _runnable(script: Upload, name_if_notebook: str) -> tuple[Upload, list[str]]:
    if script.size > receiving.most_bytes(script.name):
        raise ValidationError(receiving.script_too_large(script.name), TOO_LARGE)
    data = script.read()
    if notebooks.is_notebook(script.name, data):
        converted = notebooks.to_script(script.name, data)
        return Upload.of(name_if_notebook, converted.source), list(converted.warnings)
    data = scripts.tidy(script.name, data)
    warning = scripts.syntax_warning(script.name, data)
    return Upload.of(script.name, data), [warning] if warning else []


def _tidied(file: Upload, warnings: list[str] | None) -> Upload:
    if file.name.endswith((".py", ".sh")) and file.size <= settings.MAX_SCRIPT_BYTES:
        with contextlib.suppress(ValidationError):  # an empty __init__.py, say
            data = scripts.tidy(file.name, before := file.read())
            if warnings is not None and (warning := scripts.syntax_warning(file.name, data)):
                warnings.append(warning)
            return file if data == before else Upload.of(file.name, data)
    return file


@contextlib.contextmanager
def _faults_of(name: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise (error if hasattr(error, "error_dict") else ValidationError({name: error})) from None
