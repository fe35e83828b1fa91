"""A notebook's script does what the notebook did, with no IPython."""

import ast
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from django.core.exceptions import ValidationError

from gpuportal.runner import survey
from jobs.intake import notebooks
from tests.runner.harness import Job


def notebook(*cells, **metadata):
    listed = [
        {"cell_type": "code", "source": cell.splitlines(True)} if isinstance(cell, str) else cell for cell in cells
    ]
    return json.dumps({"cells": listed, "metadata": metadata, "nbformat": 4}, indent=1, ensure_ascii=False)


def convert(*cells):
    return notebooks.to_script("n.ipynb", notebook(*cells).encode())


@pytest.fixture
def run(tmp_path):
    def printed(converted, status=0):
        ast.parse(converted.source, feature_version=(3, 7))
        (tmp_path / "n.py").write_bytes(converted.source)
        ran = subprocess.run([sys.executable, "-S", "n.py"], cwd=tmp_path, capture_output=True, text=True, check=False)
        assert ran.returncode == status, ran.stderr
        return ran.stdout.splitlines()

    return printed


CASES = {
    "shell": (["print(1)\n!echo 2\n!exit 3\nprint(4)"], ["1", "2", "4"]),
    "indented": (["for i in range(2):\n\t!echo {i + 1} $i\nelse:\n\t%matplotlib inline"], ["1 0", "2 1"]),
    "local": (["def f(x):\n    !echo {x:.1f} \\\n      it\\'s\nf(2)\nf(3)"], ["2.0 it's", "3.0 it's"]),
    "the shell's own": (
        ["x = 1\n%env A=b c\n!echo $x $A '$x' $$A {{x}}\n!echo a b | awk '{print $2}'\n!echo ${A}"],
        ["1 b c $x b c {x}", "b", "b c"],
    ),
    "captured": (["a = !echo 1; echo 2\nd = {}\nd['k'], = !echo 3\nprint(a, a.s, d)"], ["['1', '2'] 1 2 {'k': '3'}"]),
    "not magics": (
        [
            's = """\n!a\n%b\nc?\n"""  # it\'s (\nn = (7\n% 4\n!= 3)\n'
            'm = 7 \\\n%4\nprint("x = %s" % n, m, s.split()) # so?'
        ],
        ["x = False 3 ['!a', '%b', 'c?']"],
    ),
    "cd": (
        [
            "!mkdir 'a b'; echo 'v = 5' > 'a b/m.py'",
            "%cd -q 'a b'\nimport m\nhere = %pwd\n%cd nowhere\n%cd -",
            "ls -d a*",
            "print(m.v, here[-3:])",
        ],
        ["a b", "5 a b"],
    ),
    "env": (["n = 2\n%env A {n}\n%set_env B = $n\nb = %env B\nimport os\nprint(os.environ['A'], b)"], ["2 2"]),
    "time": (["%time a = 1\nb = %time a + 1\n%time !echo $b", "#@title T\n%%time\n%%capture\nprint(b)"], ["2", "2"]),
    "bash": (["x = 'arg'", "%%bash -s $x\nx=own # it's\necho $1 $x", "%%script false\nprint(1)"], ["arg own"]),
    "writefile": (
        [
            "%%writefile m.py\nimport sys\nv = '''é\n!{x}'''",
            "%%writefile -a m.py\nprint(sys.argv[1])",
            "%run m.py a",
            "print(ascii(v))",
        ],
        ["a", "'\\xe9\\n!{x}'"],
    ),
    "needless": (
        [
            "%load_ext tensorboard\n%tensorboard --logdir x\nlen?\n??len\n%time?",
            "%%html\n<b>",
            "  print(1)\n  print(2)",
        ],
        ["1", "2"],
    ),
    "display": (["display(1, 'a')"], ["1", "a"]),
    "IPython": (
        [
            "import sys, IPython.display as ipd\nfrom IPython.display import (HTML,\n  clear_output, display as show)",
            "from IPython import display\nclear_output(wait=True); show(HTML(), 1); display.display(2); ipd.Audio()",
            "print('IPython' in sys.modules)",
        ],
        ["1", "2", "False"],
    ),
    "get_ipython": (
        [
            "print('google.colab' in str(get_ipython()), bool(get_ipython()), 'IPKernelApp' in get_ipython().config)",
            "get_ipython().run_line_magic('env', 'A=1')\nget_ipython().system('echo $A')\nc = 'echo 2'",
            "get_ipython().system(c)\nif c:\n  get_ipython().run_cell_magic('time', '', 'a = 3\\nprint(a)')",
        ],
        ["False False False", "1", "2", "3"],
    ),
    "future and global": (
        ["a = 'é'", "b = 'é'; from __future__ import annotations\nglobal a\ndef f(x: Unknown): pass\nprint(a == b)"],
        ["True"],
    ),
    "rebound names": (
        ["os = sys = eval = type = format = str = ls = 1", "ls", "!echo {os} $ls\ndisplay(2)"],
        ["1 1", "2"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_it_runs_with_no_warning(run, case):
    cells, expected = CASES[case]
    converted = convert(*cells)
    assert (run(converted), converted.warnings) == (expected, [])


def test_a_failing_bash_cell_stops_the_script(run):
    assert run(convert("%%bash\necho 1\nexit 3", "print(2)"), status=1) == ["1"]


@pytest.mark.parametrize(
    "cell",
    [
        "!pip install -q torch>=2 \\\n  timm 2>&1",
        "%pip install torch",
        "pip install torch",
        "import sys\n!{sys.executable} -m pip -q install torch",
        "if True:\n    !sudo apt-get -y install ffmpeg",
        "!DEBIAN_FRONTEND=noninteractive apt update && apt install x",
        "%conda env update -f e.yml",
        "%%capture\n!uv pip install x",
        "%%bash\n# don't\n/opt/bin/pip3 uninstall x\n",
        "get_ipython().system('pip install x')",
        "get_ipython().system(f'pip install {x}')",
    ],
)
def test_installs_are_left_out(cell):
    converted = convert("x = 1", cell)
    assert b"_nb_" not in converted.source
    assert converted.warnings
    assert all("cell 2: " in warning and "change your environment" in warning for warning in converted.warnings)


def test_the_commands_around_an_install_still_run(run):
    converted = convert(
        "!echo 1 && pip install --no-index 'a;b' && echo '2; pip install b'", "%%sh\nif conda create; then echo 3; fi"
    )
    assert run(converted) == ["1", "2; pip install b", "3"]
    assert len(converted.warnings) == 2


@pytest.mark.parametrize(
    ("cell", "warning", "printed"),
    [
        ("if 1:\n  %store x\n  a = %sql select 1", "“%store” is left out", []),
        ("%%sql\nselect 1", "“%%sql” is left out, and the whole cell", []),
        ("%timeit -n 3 -r2 print(1)", "runs once", ["1"]),
        ("%%timeit -n 3 a = 1\nprint(a)", "runs once", ["1"]),
        ("%%capture out\nprint(1)", "“out” holds none", ["1"]),
        ("try:\n  from google.colab import drive\nexcept ImportError:\n  print(1)", "“google.colab”", ["1"]),
        ("data = '/content/drive/x'", "“/content” is a folder on Colab", []),
    ],
)
def test_a_warning_names_the_cell(run, cell, warning, printed):
    converted = convert({"cell_type": "markdown", "source": "# Title"}, cell, "print('end')")
    assert run(converted) == [*printed, "end"]
    assert converted.warnings[0].startswith("“n.ipynb”, cell 2: ")
    assert warning in converted.warnings[0]


def test_what_keeps_the_script_from_starting_is_warned_of():
    first, second = convert("async def f():\n  await g()", "await f()", "print('a", "x = [await f()]").warnings
    assert "cells 2, 4: “await” outside a function" in first
    assert "cell 3: the portal's Python cannot parse" in second


def test_plain_cells_stay_as_they_are():
    source = convert("a = 1\n", {"cell_type": "raw", "source": "x"}, "", "# b\nb = 2").source.decode()
    assert source.partition("\n")[2] == "\n# In cell 1\na = 1\n\n# In cell 4\n# b\nb = 2\n"


def test_progress_bars_need_no_widgets():
    source = convert("from tqdm.notebook import tqdm\nfrom tqdm import trange, tqdm_notebook").source.decode()
    assert "from tqdm.auto import tqdm\nfrom tqdm import trange; from tqdm.auto import tqdm as tqdm_notebook" in source


def test_the_runner_finds_the_epoch_loop():
    loop = "%%time\nfor epoch in range(3):\n  model(x).backward()\n  optimizer.step()\n  !echo $epoch\n  display(epoch)"
    source = convert("!pip install torch\nimport torch", loop).source
    found = survey.forecast("n.py", {"n.py": source})
    line = source.splitlines().index(b"for epoch in range(3):") + 1
    assert (found.method, found.place) == ("loop", f"n.py:{line}")


@pytest.mark.full
def test_the_runner_resumes_it(tmp_path):
    setup = "import random, toy\nfrom IPython.display import clear_output\nrandom.seed(1)\nmodel = toy.Model()"
    loop = """%%time
for epoch in range(4):
    clear_output(wait=True)
    print("epoch", epoch)
    model.backward()
    said = !echo {model.weight}
    display(said.s)
    %cd .
"""
    files = {"toy.py": Path(__file__).parents[1] / "runner/loops/toy.py"}
    job = Job(tmp_path, convert(setup, loop).source.decode(), files=files)
    try:
        plain = job.run_plainly()[1]
        first = job.evict("epoch", times=3, checkpoint=2, number=signal.SIGKILL)
        second = job.run()
    finally:
        job.close()
    assert second.log.splitlines() == plain.splitlines()[4:] != [], second.story
    assert first.events("protection")[-1]["level"] == "exact"


CODE = "x = 'é'\n!echo \\\n1\nprint(ascii(x))"
SAVED = {
    **{encoding: notebook(CODE).encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be")},
    "crlf": notebook(CODE.replace("\n", "\r\n")).replace("\n", "\r\n").encode(),
    "one string": notebook({"cell_type": "code", "source": CODE}, kernelspec={"name": "my-env"}).encode(),
    "version 3": json.dumps(
        {"nbformat": 3, "worksheets": [{"cells": [{"cell_type": "code", "input": [CODE]}]}]}
    ).encode(),
}


@pytest.mark.parametrize("saved", SAVED)
def test_however_it_was_saved(run, saved):
    assert notebooks.is_notebook("download.txt", SAVED[saved])
    assert run(notebooks.to_script("download.txt", SAVED[saved])) == ["1", "'\\xe9'"]


def test_a_script_is_no_notebook():
    assert not notebooks.is_notebook("a.py", b'x = {"nbformat": 4, "cells": []}')
    assert not notebooks.is_notebook("a.json", b'{"cells": []}')
    assert not notebooks.is_notebook("a", b"\xff\xfe\xff")


REFUSED = {
    "the kernel “R”": notebook("x <- 1", kernelspec={"language": "R", "name": "ir"}),
    "the kernel “ir”": notebook("x <- 1", kernelspec={"name": "ir"}),
    "the kernel “julia”": notebook("x = 1", language_info={"name": "julia"}),
    "has no code": notebook({"cell_type": "markdown", "source": "a"}, "# later", "%matplotlib inline"),
    "JSON is broken at line 4": notebook("x = 1")[:30],
    "JSON is broken.": "[" * 100_000,
    "missing or damaged": notebook({"cell_type": "code", "source": [1]}),
    "its cells are missing": notebook("x = 1", {"cell_type": "Code", "source": "y = 2"}),
    "is JSON, but": "[]",
    "a web page": "\n<!DOCTYPE html>",
    "is empty": "",
    "nested too deeply": notebook("%time " * 2000 + "x"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    assert notebooks.is_notebook("N.IPYNB", REFUSED[message].encode())
    with pytest.raises(ValidationError) as caught:
        notebooks.to_script("n.ipynb", REFUSED[message].encode())
    assert message in caught.value.message
