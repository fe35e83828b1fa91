"""What users give for an environment, read without a cluster."""

import pytest
import yaml

from gpuportal.schedulers import places
from gpuportal.schedulers.environments import description, preparation, recipes
from gpuportal.schedulers.environments.description import Description, Kind
from gpuportal.schedulers.local import LocalTransport


def packages(text, python=""):
    recipe = recipes.read(text, python)
    return yaml.safe_load(recipe.conda)["dependencies"], recipe.pip.splitlines()


@pytest.mark.parametrize(
    ("text", "conda", "pip"),
    [
        ("torch==2.4.1  # pinned\r\n\r\nnumpy>=1,<2", ["python=3.11", "pip"], ["torch==2.4.1", "numpy>=1,<2"]),
        ("```yaml\ndependencies: [python=3.9]\n```", ["python=3.9"], []),
        ("python==3.9\njax[cuda12]", ["python=3.9", "pip"], ["jax[cuda12]"]),
        ("-i https://x.test\na \\\n --hash=sha256:00", None, ["-i https://x.test", "a   --hash=sha256:00"]),
        ("-e .\n-e git+https://x.test/a@1#egg=a\nb @ file:///tmp/b", None, ["git+https://x.test/a@1#egg=a", "b"]),
        ('pywin32==306\nwinpty; os_name == "nt"\na', None, ['winpty; os_name == "nt"', "a"]),
        ("appnope==0.1\ntensorflow-macos==2.15", None, ["tensorflow==2.15"]),
        ("# conda create\npython=3.9.1=h1_0\ntqdm=4.1=pypi_0", ["python=3.9.1=h1_0", "pip"], ["tqdm==4.1"]),
        ("dependencies:\n\t- python=3.10\n\t- pip:\n\t\t- a", ["python=3.10", "pip"], ["a"]),
        ("name: x\ndependencies:\n- conda-forge::python 3.10\n- pip:\nprefix: /x", ["conda-forge::python 3.10"], []),
        ("dependencies:\n- python=3.9.1=h1_0\n- libcxx=14=h2_0", ["python=3.9.1"], []),
        (
            "dependencies: [ld_impl_linux-64=2=h1, libcxx=14=h2]",
            ["ld_impl_linux-64=2=h1", "libcxx=14=h2", "python=3.11"],
            [],
        ),
    ],
)
def test_files_as_people_save_them_are_read(text, conda, pip):
    assert packages(text) == (conda or ["python=3.11", "pip"], pip)


def test_an_export_with_nothing_of_linux_loses_its_build_strings():
    names = ["bzip2", "libffi", "ncurses", "openssl", "python", "libgfortran"]
    text = "dependencies:\n" + "".join(f"- {name}=3.9=h1_0\n" for name in names)
    assert packages(text)[0] == [f"{name}=3.9" for name in names[:-1]]


def test_a_python_is_added_only_where_the_file_names_none():
    assert packages("dependencies: [numpy]", "3.8")[0] == ["numpy", "python=3.8"]
    assert "3.8 was not used" in recipes.read("dependencies: [python=3.9]", "3.8").notes[0]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("# nothing\n", "type the packages"),
        ("-r base.txt", "“-r base.txt” names a file"),
        ("torch==2.4.1 --index-url https://x.test/cu118", "on a line of its own"),
        ("./wheels/a.whl", "names a file"),
        ("import torch", "“import torch” is not a requirement"),
        ("numpy=1.26", "“numpy=1.26” is not a requirement"),
        ("name: x\ndependencies:\n  - a\n - b", "Line 4 is not valid YAML"),
        ("name: x\nchannels: [a]", "under “dependencies:”"),
        ("dependencies:\n- a: b", "one line of text"),
        ("[project]\nname = 'x'", "TOML"),
        ("@EXPLICIT\nhttps://x.test/a.conda", "--from-history"),
    ],
)
def test_other_files_are_refused_with_the_cause(text, said):
    with pytest.raises(ValueError, match=said):
        recipes.read(text)


@pytest.mark.parametrize(
    ("kind", "text", "source"),
    [
        ("conda", "conda activate tf-2.6", "tf-2.6"),
        ("conda", "$HOME/miniconda3/envs/tf/bin/python3.9", "~/miniconda3/envs/tf"),
        ("venv", ". venv/bin/activate", "~/venv"),
        ("packed", ' "OSDF:///chtc/staging/u/env.tar.gz" ', "osdf:///chtc/staging/u/env.tar.gz"),
        ("container", "pytorch/pytorch:2.4.1-cuda12.4", "docker://pytorch/pytorch:2.4.1-cuda12.4"),
        ("container", "images/tf.sif", "~/images/tf.sif"),
    ],
)
def test_what_people_paste_is_understood(kind, text, source):
    assert description.tidy_source(Kind(kind), text, shares_files=False) == source


@pytest.mark.parametrize("kind", ["conda", "venv", "packed", "container"])
@pytest.mark.parametrize(
    "text", ["/a\nqueue 9.tar", "/a,b.tar", "/$(x).tar", "/a b.tar", "/a.tar\\", "docker://a`b`", ""]
)
def test_nothing_that_a_submit_file_would_interpret_passes(kind, text):
    with pytest.raises(ValueError, match=r"cannot take|must be a folder|must begin|Write the image|Give the"):
        description.tidy_source(Kind(kind), text, shares_files=False)


def test_an_address_holds_no_password():
    with pytest.raises(ValueError, match="Leave the user name and password out") as refusal:
        places.tidy("https://me:hunter2@x.test/env.tar")
    assert "hunter2" not in str(refusal.value)


def test_modules_are_read_from_a_job_scripts_lines():
    lines = "module purge\r\nmodule load gcc/12 cuda/12.4 # GPU\nml Python/3.11.3-GCCcore-12.3.0, mlflow"
    assert description.tidy_modules(lines) == ("gcc/12", "cuda/12.4", "Python/3.11.3-GCCcore-12.3.0", "mlflow")
    with pytest.raises(ValueError, match="not “module use /x”"):
        description.tidy_modules("module use /x")
    with pytest.raises(ValueError, match="not a module's name"):
        description.tidy_modules("a $(b)")


def test_a_preparation_that_was_killed_is_known_by_its_silence(tmp_path):
    task, transport = preparation.Task(str(tmp_path), Description(Kind.BUILD), True), LocalTransport()
    assert preparation.look(transport, task) is None
    transport.run(f"cd {tmp_path} && printf '1%%\\r\\033[1m50%%\\033[0m\\n' > log && touch alive")
    assert preparation.look(transport, task) == preparation.Progress("50%\n")
    transport.run(f"touch -d '10 minutes ago' {tmp_path}/alive")
    assert "killed on the login node" in preparation.look(transport, task).problem
