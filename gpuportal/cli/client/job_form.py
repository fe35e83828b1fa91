"""Turn the options of `submit` and `resume` into the fields of a job."""

import argparse
import contextlib
import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpuportal.cli import job_fields
from gpuportal.cli.client import screen
from gpuportal.cli.client.exits import Exit, Failure
from gpuportal.cli.client.multipart import File, Form
from gpuportal.cli.client.options import Parser
from gpuportal.cli.client.portal import Portal

_SECTIONS = {
    "what runs": job_fields.CODE,
    "where": job_fields.RESOURCES,
    "site options": job_fields.SITE_OPTIONS,
    "checkpoints and outputs": job_fields.SAVING,
}
_METAVARS = {"string": "TEXT", "integer": "N", "number": "N", "file": "PATH"}


def add_options(parser: Parser, without: Sequence[str]) -> None:
    parser.add_argument(
        "--leave-out", action="append", default=[], metavar="PATTERN", help="names or paths in a folder not to send"
    )
    for title, fields in _SECTIONS.items():
        group = parser.add_argument_group(title)
        for field in (field for field in fields if field.name not in without):
            flags = [f"--{name.replace('_', '-')}" for name in (field.one, field.name) if name]
            if field.kind == "boolean":
                group.add_argument(*flags, action=argparse.BooleanOptionalAction, help=field.meaning)
            else:
                group.add_argument(
                    *flags,
                    dest=field.name,
                    action="append" if field.one else "store",
                    metavar=_METAVARS[field.kind],
                    help=field.meaning + " May repeat." * bool(field.one),
                )


def read_options(parser: Parser, words: Sequence[str]) -> argparse.Namespace:
    """What follows the first `--` is the script's."""
    split = words.index("--") if "--" in words else len(words)
    if "--" in words:
        # As one word, which nothing in it can be mistaken for an option of this command.
        words = [*words[:split], f"--arguments={shlex.join(words[split + 1 :])}"]
        if any(word.partition("=")[0] == "--arguments" for word in words[:split]):
            parser.error("give the script's arguments after -- or with --arguments, not both")
    return parser.read(words, "The script's own arguments go after --")


def texts(options: argparse.Namespace) -> list[tuple[str, str]]:
    found = []
    for field in job_fields.ALL:
        if field.kind != "file" and (given := getattr(options, field.name, None)) is not None:
            for value in given if field.one else [given]:
                text = str(value).lower() if field.kind == "boolean" else value
                found.append((field.name, _variable(text) if field.name == "variables" else text))
    return found


@contextlib.contextmanager
def opened(portal: Portal, options: argparse.Namespace, more: Sequence[tuple[str, str]] = ()) -> Iterator[Form]:
    """`more`: other texts. The token and the sizes are checked first: a refusal in mid-upload looks like an outage."""
    fields = [*texts(options), *more]
    limits = portal.get("me")["limits"]
    paths = [("script", options.script), *(("files", name) for name in options.files or ())]
    with contextlib.ExitStack() as stack:
        files = []
        for field, name in [*paths, ("list_file", getattr(options, "list_file", None))]:
            if name is None:
                continue
            try:
                files.append(_open(field, name, stack, options.leave_out, limits))
            except OSError as error:
                why = error.strerror or "it changed while it was being packed"
                raise Failure(Exit.LOCAL, f"{error.filename or name} cannot be read: {why}.") from None
        if (total := sum(file.size for file in files)) > limits["upload_bytes"]:
            raise Failure(
                Exit.REFUSED,
                f"The files have {screen.size(total)}, and a job's may have {screen.size(limits['upload_bytes'])}. "
                "Add large data under Datasets.",
            )
        yield Form(fields, files)


def _open(field: str, name: str, stack: contextlib.ExitStack, leave_out: list[str], limits: dict[str, int]) -> File:
    if not name:  # such as an unset variable, which Path takes for the working folder
        raise Failure(Exit.USAGE, "A file's name is empty.")
    path = Path(name)
    if field == "script" and path.is_dir():
        from gpuportal.cli.client import packing

        archive = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        packing.pack(path, archive, leave_out, limits)
        return File(field, f"{path.resolve().name}.tar.gz", archive, archive.tell())
    if path.exists() and not path.is_file():
        raise Failure(Exit.LOCAL, f"{path} is not a file. Only the script may be a folder, and nothing may be a pipe.")
    content = stack.enter_context(path.open("rb"))
    return File(field, path.name, content, os.fstat(content.fileno()).st_size)


def _variable(text: str) -> str:
    """The portal reads it as a line of a .env file, and the shell has already taken off the user's quotes."""
    name, _, value = text.partition("=")
    if not re.search(r"""^[\s"']|\s$|\s#|[\r\n]""", value):
        return text
    quote = "'" if '"' in value else '"'
    if quote in value or re.search("[\r\n]", value):
        raise Failure(Exit.USAGE, f"The variable {name} cannot have a line break, or both kinds of quotation mark.")
    return f"{name}={quote}{value}{quote}"
