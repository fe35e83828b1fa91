"""Whatever a user uploads or types is read or refused in words, and what is read can be stored."""

import ast
import contextlib
import csv
import io
import json
import shlex
import tarfile
import zipfile
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519
from django.core.exceptions import ValidationError
from hypothesis import example, given
from hypothesis import strategies as st

from gpuportal.runner import survey
from gpuportal.runner.patterns import Patterns
from gpuportal.schedulers import hostkeys, importing, keys, places, repositories
from gpuportal.schedulers.archive import is_confined
from gpuportal.schedulers.environments import description, recipes
from jobs.comparing import arguments as compared
from jobs.intake import archives, budgets, entries, notebooks, patterns, scripts
from jobs.intake.uploads import Upload
from jobs.sweeps import grids, lists, plans
from tests.properties.inputs import check_storable, joined, mutated, mutated_bytes, texts
from tests.schedulers import spellings

TESTS = Path(__file__).parents[1]
SCRIPTS = [path.read_text() for path in sorted(TESTS.glob("matrix/scripts/*.py")) if path.stat().st_size < 1500]
BODY = (
    "source ~/env/bin/activate\nN=3\nif true; then cat <<E\n$N\nE\nfi\nsrun python -u train.py --n \"$N\" 'a b' > log"
)
SUBMIT_FILES = [
    *(spellings.submit_file(lines) for lines, _ in spellings.HTCONDOR),
    *(spellings.batch_script(options, BODY) for options, _ in spellings.SLURM),
    spellings.submit_file('require_gpus = (Capability > 7.5) && DeviceName == "A" && 8 <= GlobalMemoryMb\n+A = b'),
    spellings.submit_file("shell = torchrun --nnodes 2 a.py -x\ntransfer_input_files = a, b"),
    spellings.batch_script("-N 2 -n 4 --ntasks-per-node=2 -c 3\n--gpus-per-task=a:1 --mem-per-cpu=2G -t 1-2:3", BODY),
    spellings.batch_script("--gres=gpu:2 --ntasks-per-gpu=2 --cpus-per-gpu=3 --mem-per-gpu=1T --sockets-per-node=2"),
]
SUBMIT_WORDS = [
    "$(",
    ")",
    "$(n)",
    "if ",
    "endif\n",
    "queue ",
    " += ",
    "\n#SBATCH ",
    "-m ",
    "python ",
    "<<",
    "for ",
    "0",
]
CELLS = [
    "!pip install torch && ls {a}\n%cd ..\nx = !ls\n%time y = f(1,\n 2)\nf?\nprint('''\n!a\n''')",
    "%%bash --out o\napt-get install -y x; echo $A\n",
    "%%writefile -a b.py\nx = 1\n",
    "%%capture c\n%%timeit -n 3 x = 1\nfor a in b:\n    !echo $a \\\n b\n",
    "get_ipython().run_cell_magic('time', '', 'x = 1')\nget_ipython().system('ls')\nget_ipython().magic('env A=1')",
    "from __future__ import annotations\nimport os, IPython.display as d\nfrom tqdm.notebook import tqdm\nglobal x",
]
RECIPES = [
    'name: "a"\nchannels: [conda-forge]\ndependencies:\n  - python=3.10\n  - &a vc=1=b\n  - pip:\n    - torch==2.4\n'
    'variables:\n  "A": "1"\n',
    "numpy>=1 ; python_version<'4'\n-e .\n--index-url https://index.example/a\nb[c] @ file:///d\ne \\\n --hash=f # g\n",
    "python=3.11=h1\nb=2=pypi_0\n",
]
GRIDS = ["--lr 0.1 0.01\n--n 1..3 [--fast]\nb=[1,2],'c d' # e", '{"lr": [1e-4, null], "b=": [[1, 2], true]}']
LISTS = [
    "--a 1 'b c' # d\n--a 2 \\\n -e\n",
    '[{"a": 1}, "--a 2", ["b"]]',
    '{"a": 1}\n{"a": [2]}',
    "sep=;\nTitle\nlr;size\n0,1;\"3\"\n1.000;'4'\nTotal;7",
    "lr\n1\n2\n",
]


@contextlib.contextmanager
def refused_in_words(kind):
    """Python's own ValueErrors, such as those of int() and of codecs, are not sentences."""
    try:
        yield
    except kind as error:
        for message in error.messages if kind is ValidationError else [str(error)]:
            assert message.endswith((".", "?")) and not message[0].islower(), message
            message.encode()


@given(mutated(SUBMIT_FILES, SUBMIT_WORDS), st.sampled_from(["a.sub", "a.sbatch"]))
def test_any_submit_file_is_read_or_left(text, name):
    text = text.replace("\0", "")  # the form refuses such a file as binary

    if reading := importing.read(name, text):
        fields = {field: found.value for field, found in reading.fields.items()}
        check_storable([[value for value in fields.values() if isinstance(value, str)], reading.notes, reading.script])
        assert all(value >= 0 for value in fields.values() if isinstance(value, int))
        assert set(reading.unused(())) <= set(reading.lines)
        shlex.split(fields.get("arguments", ""))


@given(st.lists(joined([*"ab '\"\\#=é\t", "''"], 5), min_size=1, max_size=5))
def test_htcondors_quoted_arguments_are_imported_as_they_were_meant(words):
    line = " ".join("'" + word.replace("'", "''").replace('"', '""') + "'" for word in words)

    reading = importing.read("a.sub", spellings.submit_file(f'arguments = "{line}"'))

    assert shlex.split(reading.fields["arguments"].value) == words


@given(mutated_bytes([b"# coding: latin-1\nprint('\xe9')\n", "print(1)\r\n".encode("utf-16"), b"#!/bin/sh\r\nls\x1a"]))
@example(b"# coding: hex\n")
@example(b"# coding: idna\nxn--")
def test_a_script_in_any_encoding_is_tidied_once_and_for_all(data):
    with refused_in_words(ValidationError):
        tidied = scripts.tidy("train", data)
        assert scripts.as_text(scripts.tidy("train", tidied)).strip() == scripts.as_text(tidied).strip()
        check_storable(scripts.syntax_warning("train", tidied))


def notebook(*cells):
    return json.dumps({"nbformat": 4, "cells": [{"cell_type": "code", "source": cell} for cell in cells]})


@given(st.lists(mutated(CELLS, ["%%", "%time ", "!", " = ", "\\ud800", "\\0", "\\r", "\f", "\ud800"]), max_size=2))
@example(["get_ipython().run_cell_magic('time', '', '\\ud800')"])
@example(["get_ipython().run_cell_magic('time', '', 'a\\rb\\rimport IPython')"])
@example(["%%x\0", "%%\0"])
def test_a_notebook_becomes_python_or_says_which_cell_does_not(cells):
    with refused_in_words(ValidationError):
        converted = notebooks.to_script("a.ipynb", notebook(*cells).encode())
        check_storable(converted.warnings)
        if not any("cannot parse" in warning for warning in converted.warnings):
            ast.parse(converted.source)


@given(
    mutated([notebook("x = 1")[:-1] + ', "metadata": {"kernelspec": {"language": "R"}}}'], ["null", "\\ud800", "[]"])
)
@example('{"metadata": {"language": "\\ud800"}}')
def test_a_damaged_notebook_is_refused_in_words(text):
    with refused_in_words(ValidationError):
        check_storable(notebooks.to_script("a.ipynb", text.encode()).warnings)


@given(mutated(SCRIPTS, ["\n", "range", "epoch", "lambda: ", "yield ", "del ", "*", "self", "None", "()"], most=2))
def test_any_script_gets_a_forecast(source):
    check_storable(survey.forecast("train.py", {"train.py": source.encode()}).event_fields())


_paths = joined(["a", "b", "a/", "b/", "../", "./", "/", "\\", "C:", "é", "e\u0301", "\n", ".git/", "__init__.py"], 4)
_kinds = st.sampled_from([tarfile.REGTYPE] * 3 + [tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
_tame = st.sampled_from(["a", "b", "c/a", "c/b", "c", "d/e/a", "d", "..", "../a", "."])


def tar(members, mode="w"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size = kind, target, 4 * (kind == tarfile.REGTYPE)
            archive.addfile(member, io.BytesIO(b"data"))
    return packed.getvalue()


def zipped(*names):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name in names:
            archive.writestr(zipfile.ZipInfo(name), b"data", zipfile.ZIP_DEFLATED)
    return packed.getvalue()


_TWO = [("a/é", tarfile.REGTYPE, ""), ("a/b", tarfile.SYMTYPE, "é")]


@given(
    st.lists(st.tuples(_tame | _paths, _kinds, _tame | _paths), max_size=5).map(tar)
    | st.lists(_paths.filter(bool), max_size=3, unique=True).map(lambda names: zipped(*names))
    | mutated_bytes([zipped("a/é", "a/b"), tar(_TWO)[:3584], tar(_TWO, "w:xz"), tar(_TWO, "w:bz2")])
)
def test_an_archive_gives_whole_files_inside_one_folder_or_is_refused(home, data):
    with refused_in_words(ValidationError):
        unpacked = archives.unpack(Upload.of("a.zip", data), most_bytes=1000, most_files=20)
        names = [file.name for file in unpacked.files]
        check_storable([names, unpacked.top, unpacked.notes])
        assert all(map(is_confined, names)) and len(set(names)) == len(names)
        assert not any(other.startswith(f"{name}/") for name in names for other in names)
        assert {file.read() for file in unpacked.files} == {b"data"}


@given(
    mutated(RECIPES, ["*a", "&a ", "- ", ": ", "\n  ", "!!x ", "? ", "\\0", "\\ud800", "\\UFFFFFFFF", "\\U00110000"])
)
@example('name: "\\UFFFFFFFF"')
@example('name: "\\U00110000"')
@example('name: "\\0"\ndependencies: [a]')
@example("a==1\0")
def test_an_environment_file_is_read_or_refused(text):
    with refused_in_words(ValueError):
        check_storable(recipes.read(text))


@given(mutated(GRIDS, ["..", "\\ud800", "\\u0000", "--a ", "=", "[", "]"]))
def test_a_grid_makes_as_many_jobs_as_it_counted(text):
    with refused_in_words(ValidationError):
        axes = grids.read(text)
        check_storable(plans.make([], lists.Listed(), axes, 1))
        assert all(axis.size == len(list(axis.choices())) for axis in axes)


@given(mutated(LISTS, ["sep=", "\\ud800", "\\u0000", ";", "\t", "#N/A"]), st.booleans())
def test_a_list_is_read_or_refused(text, is_table):
    with refused_in_words(ValidationError):
        check_storable(plans.make([], lists.read(text, is_table), [], 1).variations)


# What editors and chats add is taken out first, and a line is a job.
_values = st.lists(joined([*"ab1 '\"\\$#,;=[]()-.é*", "..", "--"], 5), min_size=1, max_size=4)


@given(_values)
def test_a_sweeps_values_reach_its_jobs_in_every_spelling(values):
    expected = [("--a", value) for value in values]
    quoted = ["'" + value.replace("'", "'\\''") + "'" for value in values]
    table = io.StringIO()
    csv.writer(table).writerows([["a", "b"], *([f"'{value}'", ""] for value in values)])

    assert [*grids.read(f"--a {' '.join(quoted)}")[0].choices()] == expected
    assert [*grids.read(json.dumps({"a": values}))[0].choices()] == expected
    assert lists.read("\n".join(f"--a {value}" for value in quoted)).rows == expected
    assert lists.read(json.dumps([{"a": value} for value in values])).rows == expected
    assert lists.read(table.getvalue(), is_table=True).rows == expected


@given(st.lists(texts | mutated(["--lr", "a=1.5", "-1e3"]), max_size=8))
def test_any_arguments_can_be_compared_and_sorted(words):
    named = compared.named(words)

    assert sorted(sorted(named.values(), key=compared.order)) == sorted(named.values())
    check_storable([compared.number(value) for value in named.values()])


@given(mutated(["train.py --a 'b'", "python -m pkg.main", "./top/run.sh", "pkg.main"]).filter(lambda t: "\0" not in t))
def test_an_entry_point_is_a_file_or_a_command(text):
    names = ["train.py", "run.sh", "pkg/main.py", "pkg/__init__.py"]

    with refused_in_words(ValidationError):
        entry = entries.choose(text, names, "top")
        assert entry.text in names or entry.command[0]
        check_storable(entries.missing(entry, names))


@given(mutated(["*.keras, !logs/**\n./a/[^b-d]?", "12.5 GB"], ["[", "]", "[z-a]", "**", "--"]), texts)
def test_output_patterns_and_budgets_are_read_or_refused(text, name):
    with refused_in_words(ValidationError):
        rules = Patterns(patterns.split([text]))
        assert not (rules.takes(name) and rules.refuses(name))
    with refused_in_words(ValidationError):
        assert (budget := budgets.read(text)) in ("", "auto") or 1 <= int(budget) <= 10**7


@given(
    mutated(["'$HOME/a/b.tar.gz'", "HTTPS://host.example/a.sif", "source a/bin/activate", "ml load a/1, b", "a/b:1"])
)
@example("https://[a/b")
def test_a_place_or_a_source_is_tidied_to_what_passes_its_check(text):
    with refused_in_words(ValueError):
        places.check(place := places.tidy(text))
        assert places.tidy(place) == place
    for kind in description.Kind:
        with refused_in_words(ValueError):
            check_storable(description.tidy_source(kind, text, shares_files=True))
    with refused_in_words(ValueError):
        check_storable([description.tidy_modules(text), description.tidy_destination(text)])


_ADDRESSES = ["https://host.example:8/a/b.git", "git clone git@host.example:a/b", "'ssh://a@[::1]/b'", "file:///a/b"]


@given(mutated(_ADDRESSES, ["@", "git+", "git clone ", "'", "-o", "ext::"], most=3), mutated(["v1.0", "a/b"], most=2))
@example("'/a/b' '", "main")
def test_a_repository_that_passes_the_form_is_one_that_the_worker_takes(text, ref):
    try:
        url, ref = repositories.tidy_url(text), repositories.tidy_ref(ref)
    except ValueError:
        return

    check_storable(repositories.Source(url, ref).name)
    assert not url.startswith("-") and not ref.startswith("-")


@given(st.sampled_from(["https://", "ssh://", "git+https://"]), joined([*"a1/:@#?%. '"], 5))
def test_a_password_in_an_address_is_refused_and_not_shown(scheme, around):
    text = f"{scheme}alice:x{around}hunter2{around}@host.example/a.git"

    assert "hunter2" not in repositories.without_credentials(text)
    with pytest.raises(ValueError, match="no user name, password or token"):
        repositories.tidy_url(text)


_KEY = ed25519.Ed25519PrivateKey.from_private_bytes(bytes(32))
_PUBLIC = _KEY.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()
_PRIVATE = _KEY.private_bytes(
    serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
)


def certificate(valid_before):
    builder = serialization.SSHCertificateBuilder().public_key(_KEY.public_key()).valid_for_all_principals()
    builder = builder.type(serialization.SSHCertificateType.USER).valid_after(0).valid_before(valid_before)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("os.urandom", bytes)  # its nonce
        return builder.sign(_KEY).public_bytes().decode()


@given(mutated([f"host.example {_PUBLIC} note", _PRIVATE.decode(), certificate(1), certificate(2**64 - 1)], most=2))
@example(f"# ssh-ed25519 key\n{_PUBLIC}")
def test_a_key_or_a_certificate_is_read_or_refused(text):
    with refused_in_words(ValueError):
        key = hostkeys.parse_host_key(text)
        assert hostkeys.fingerprint(text) == key.fingerprint
    with refused_in_words(ValueError):
        assert keys.public_half(keys.adopt(text)).startswith("ssh-ed25519 ")
    with refused_in_words(ValueError):
        check_storable(keys.expiry(keys.read_certificate(text, _PUBLIC)))
