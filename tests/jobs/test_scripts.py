"""A script as people really save it runs like a clean one."""

import codecs
import subprocess
import sys

import pytest

from tests.people import upload

SOURCE = "text = '''café\n€'''\nprint(ascii(text))\n"
CODED = "#!/usr/bin/env python\n# -*- coding: {} -*-\n" + SOURCE
SAVED = {
    "crlf": SOURCE.replace("\n", "\r\n").encode(),
    "cr": SOURCE.replace("\n", "\r").encode(),
    "bom": SOURCE.encode("utf-8-sig"),
    "two boms": codecs.BOM_UTF8 + SOURCE.encode("utf-8-sig"),
    "coding line": CODED.format("cp1252").encode("cp1252"),
    "bom against its coding line": CODED.format("latin-1").encode("utf-8-sig"),
    "false coding line": CODED.format("utf-8").encode("cp1252"),
    "ascii coding line": CODED.format("ascii").encode(),
    "unknown coding line": CODED.format("ansi-x").encode(),
    "windows with no coding line": SOURCE.encode("cp1252"),
    "utf-16": SOURCE.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with a coding line": CODED.format("utf-16").encode("utf-16"),
    "utf-16 with no bom": SOURCE.encode("utf-16-be"),
    "utf-32": SOURCE.encode("utf-32"),
    "ctrl-z": SOURCE.encode() + b"\x1a",
}


@pytest.mark.parametrize("saved", SAVED)
def test_it_prints_what_a_clean_script_does(alice, saved):
    job = alice.submit(script=upload(content=SAVED[saved]))
    assert job.warnings == []
    ran = subprocess.run([sys.executable, job.inputs.get().blob.path], capture_output=True, text=True, check=False)
    assert (ran.stdout, ran.stderr) == ("'caf\\xe9\\n\\u20ac'\n", "")


@pytest.mark.parametrize("saved", ["crlf", "bom", "coding line"])
def test_what_python_can_read_is_stored_unchanged(alice, saved):
    assert alice.submit(script=upload(content=SAVED[saved])).inputs.get().blob.path.read_bytes() == SAVED[saved]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.py", b"", "is empty"),
        ("a.py", b" \r\n\t\n", "is empty"),
        ("a.py", codecs.BOM_UTF8, "is empty"),
        ("a.py", codecs.BOM_UTF16_LE, "is empty"),
        ("a.py", b"\x7fELF\x02\x01\x01\0\0\0", "binary"),
        ("a.py", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary"),
        ("a.py", bytes(range(1, 256)) * 4, "binary"),
        ("a.py", b"\xff\xfe" + bytes(range(256)) * 8, "binary"),
        ("a.zip", b"PK\x03\x04\0\0", "truncated"),
        ("a.py", b'{"cells": [], "nbformat": 4}', "notebook"),
        ("a.sub", b"queue\n", "submit file"),
        ("a.py", b"\n<!DOCTYPE html>\n<html>", "web page"),
        ("a.py", b"{\\rtf1\\ansi print(1)}", "rich text"),
    ],
)
def test_what_is_no_script_is_refused_with_its_cause(alice, name, content, cause):
    message = alice.refusal(script=upload(name, content))
    assert cause in message
    assert name in message


@pytest.mark.parametrize("saved", ["crlf", "cr", "bom", "utf-16", "windows", "blank first line"])
@pytest.mark.parametrize("name", ["run", "run.SH"])
def test_a_shell_script_prints_what_a_clean_one_does(alice, name, saved):
    text = "#!/bin/bash\nif true; then\n  echo café\nfi\n"
    content = {
        "crlf": text.replace("\n", "\r\n"),
        "cr": text.replace("\n", "\r"),
        "bom": text.encode("utf-8-sig"),
        "utf-16": text.encode("utf-16"),
        "windows": text.encode("cp1252"),
        "blank first line": "\n" + text,
    }[saved]
    job = alice.submit(script=upload(name, content))
    assert (job.interpreter, job.warnings, job.inputs.get().blob.path.read_text()) == ("shell", [], text)


@pytest.mark.parametrize(("name", "line"), [("a.py", "#!/bin/sh"), ("a.sh", "#!/usr/bin/env python3"), ("a", "")])
def test_python_is_not_taken_for_shell(alice, name, line):
    assert alice.submit(script=upload(name, f"{line}\nprint(1)\n")).interpreter == "python"


def test_a_pasted_space_in_a_shell_script_is_a_warning_with_its_line(alice):
    (warning,) = alice.submit(script=upload("a.sh", "# a\u00a0comment\nif [\u00a0-e x ]; then :; fi\n")).warnings
    assert "line 2" in warning


def test_bad_syntax_is_a_warning_with_its_line(alice):
    job = alice.submit(script=upload(content="x = 1\r\n\r\nprint 'old'\r\n"), files=[upload("lib.py", "\ndef f(:\n")])
    assert [warning.partition(":")[0] for warning in job.warnings] == ["“train.py”, line 3", "“lib.py”, line 2"]
    assert "line 3" in alice.page(job.get_absolute_url())


def test_a_script_too_deep_to_parse_is_accepted(alice):
    assert alice.submit(script=upload(content="x = " + "-" * 100_000 + "1\n")).state == "submitting"


def test_data_files_are_never_changed_and_may_be_empty(alice):
    sent = {"data.csv": "é".encode("utf-16"), "__init__.py": b"", "weights.bin": bytes(range(256))}
    job = alice.submit(files=[upload(*file) for file in sent.items()])
    assert {file.name: file.blob.path.read_bytes() for file in job.inputs.exclude(name="train.py")} == sent
