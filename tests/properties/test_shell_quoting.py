"""Text that enters a shell line comes out of a real shell as it went in, or is refused."""

import contextlib
import dataclasses
import os
import shlex
import subprocess

import pytest
from django.core.exceptions import ValidationError
from hypothesis import example, given
from hypothesis import strategies as st

from gpuportal.runner.spec import Spec
from gpuportal.schedulers import flags, framing, launcher, paths, places
from gpuportal.schedulers.environments import activation, preparation
from gpuportal.schedulers.environments.description import Description, Kind
from gpuportal.schedulers.errors import Refused
from gpuportal.schedulers.htcondor import counting, slots
from gpuportal.schedulers.importing import shell as importer
from gpuportal.schedulers.values import PoolQuery, Request
from jobs.intake import arguments, variables
from tests.properties.inputs import any_texts, fewer, joined, mutated, texts
from workers import spec

batches = st.lists(texts, min_size=5, max_size=20)
SHOW = """show() { printf '%s\\0' "$@"; }\n"""


@pytest.fixture
def shell(tmp_path):
    """What a script shows. It runs in an empty folder and finds no program, so a fault in quoting does no harm."""

    def run(script, program="/bin/sh"):
        environment = {"PATH": str(tmp_path), "HOME": "/home/a b", "LC_ALL": "C"}
        done = subprocess.run(
            [program], input=(SHOW + script).encode(), capture_output=True, cwd=tmp_path, env=environment
        )
        assert (done.returncode, done.stderr) == (0, b""), script
        return done.stdout.decode().split("\0")[:-1]

    return run


def accepted(check, candidates, refusal=ValueError):
    for candidate in candidates:
        with contextlib.suppress(refusal):
            yield candidate, check(candidate)


@given(st.lists(any_texts, min_size=5, max_size=20))
def test_a_path_in_a_job_folder_is_one_word_that_stays_inside(shell, names):
    kept = dict(accepted(paths.quoted, ["a b", *names], Refused))

    assert shell(f"show {' '.join(kept.values())}") == [f"./{name}" for name in kept]
    assert all(os.path.normpath(name) == name and not name.startswith(("/", "../")) for name in kept)


@given(st.lists(mutated(["jobs/7-ab", "/scratch/a.b@c+d/e"], most=2), min_size=5, max_size=20))
def test_a_folder_that_passes_its_check_needs_no_quotes(shell, folders):
    kept = [folder for folder, _ in accepted(flags.check_folder, ["jobs", *folders])]

    assert shell(f"show {' '.join(kept)}") == kept


@given(st.lists(mutated(["~/data/a.tar", "/a/b", "https://host.example/a?b=c&d", "$HOME/x"], most=2), max_size=20))
def test_a_place_reaches_the_shell_with_only_its_home_expanded(shell, given_places):
    kept = [place for _, place in accepted(places.tidy, ["~/a&b", *given_places])]

    shown = shell(f"show {' '.join(map(places.for_shell, kept))}")

    assert shown == [f"/home/a b{place[1:]}" if place.startswith("~/") else place for place in kept]


@given(texts, texts, st.lists(texts, min_size=1, max_size=5))
def test_an_environments_settings_and_modules_reach_bash_whole(shell, source, destination, modules):
    task = preparation.Task("envs/1", Description(Kind.CONDA, source, tuple(modules), True, destination), True)
    script = preparation._settings(task, "") + 'show "$source" "$destination" "${modules[@]}"\n'
    script += f'module() {{ show "$2"; }}\n{activation.module_lines(modules)}'

    assert shell(script, "/bin/bash") == [source, destination, *modules, *modules]


@given(texts.filter(lambda text: text and not text.startswith("~/")), texts)
def test_the_launcher_runs_the_python_and_the_image_that_were_named(shell, python, image):
    request = Request(
        "ab", "jobs/1", 0, 1, 1, 0, None, python=python, setup='exec() { show "$@"; }; apptainer() { :; }'
    )
    script = launcher.script(dataclasses.replace(request, container=image), "shared")

    expected = [*filter(None, [image]), python, "gpuportal-runner.pyz", "spec.json"]
    assert shell(script, "/bin/bash")[-len(expected) :] == expected


@given(batches)
def test_a_pools_constraint_is_one_argument_of_condor_status(shell, constraints):
    pools = [PoolQuery("pool", constraint) for constraint in constraints]
    columns = [f"({' '.join(constraint.split()) or 'true'}) =?= true" for constraint in constraints]

    for command in (slots.command(pools), counting.slots_command(pools)):
        assert shell(f'condor_status() {{ show "$@"; }}\n{command}')[-len(pools) :] == columns


@fewer(2)
@given(st.binary(max_size=40), st.integers(0, 255), st.data())
def test_a_framed_script_and_its_input_arrive_whole(tmp_path, data, code, draws):
    words, marker = draws.draw(batches), framing.new_marker()
    sent = framing.wrap(f"{SHOW}show {shlex.join(words)}; cat; exit {code}", marker, 60) + data
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    unwrapper = framing.Unwrapper(marker)

    output = subprocess.run(["/bin/sh", "-c", framing.BOOTSTRAP], input=sent, capture_output=True, env=environment)

    assert unwrapper.feed(output.stdout) == "".join(f"{word}\0" for word in words).encode() + data
    assert unwrapper.code == code


_inert = joined([*"ab0 \t#*~;é", "\\\\", '\\"', "\\$", "\\`", "\\a", "\\\n", "\n", "\r"], 4)
_word = st.lists(
    st.one_of(
        st.sampled_from([*"ab0-=/é", "\xa0", "a#", "\\ ", "\\'", '\\"', "\\\\", "\\$", "\\a", "\\\n"]),
        _inert.map("'{}'".format),
        _inert.map('"{}"'.format),
        st.sampled_from(['"\'"', "'\"'", "'\\'", "'$a'"]),
    ),
    min_size=1,
    max_size=4,
).map("".join)


@given(st.lists(_word, max_size=8).map(" ".join))
def test_arguments_are_split_as_a_shell_splits_them(shell, line):
    assert ["first", *arguments.split(line)] == shell(f"show first {line}")


@given(st.lists(_word.filter(lambda word: "\xa0" not in word), max_size=8).map(" ".join))
def test_an_imported_command_has_the_words_that_a_shell_finds(shell, line):
    (command,) = importer.split(f"show first {line}".split("\n"))

    assert [word.text for word in command.words[1:]] == shell(f"show first {line}")


@given(batches)
def test_arguments_survive_being_shown_in_the_form_again(words):
    assert arguments.split(shlex.join(words)) == words


@given(
    mutated(["A=1\nexport B='x y' # z\n", 'C="it\'s"\nD=a\'b"c #d\n', "E = '\"a' \"\r\nF=\xa0'a'"], ["'", '"', " #"])
)
def test_variables_survive_being_shown_in_the_form_again(text):
    with contextlib.suppress(ValidationError):
        found = variables.read([text])
        assert variables.read([variables.write(found)]) == found


@fewer(5)
@given(batches)
@example(["", " ", "a\r\nb", "\xa0", "$(x)"])
def test_arguments_reach_the_runner_as_they_were_sent(alice, tmp_path, words):
    job = alice.submit(arguments=shlex.join(words))

    (tmp_path / "spec.json").write_bytes(spec.render(job.submissions.get(), "shared"))

    assert Spec.read(tmp_path / "spec.json").arguments == tuple(words)
