"""Reading users' own submit files, apart from any cluster."""

import shlex
from pathlib import Path

import pytest

from gpuportal.schedulers import importing
from tests.schedulers import spellings
from tests.schedulers.spellings import batch_script, submit_file


def read(text, name="job"):
    """The fields, and the lines that they leave unused."""
    reading = importing.read(name, text)
    fields = {name: found.value for name, found in reading.fields.items()}
    if "arguments" in fields:
        fields["arguments"] = shlex.split(fields["arguments"])
    unused = reading.unused({part for found in reading.fields.values() for part in found.parts})
    return fields, [line for line in unused if line not in ("executable = /bin/true", "true")]


@pytest.mark.parametrize(("lines", "fields"), spellings.HTCONDOR)
def test_htcondor_spellings(lines, fields):
    assert read(submit_file(lines))[0] == fields


@pytest.mark.parametrize(("options", "fields"), spellings.SLURM)
def test_slurm_spellings(options, fields):
    assert read(batch_script(options))[0] == fields


@pytest.mark.parametrize(
    "lines",
    [
        "request_memory = 4 * 1024",
        "request_memory = ifThenElse(MemoryUsage =!= undefined, MemoryUsage, 2048)",
        "request_memory = 4GiB",
        "request_memory = $ENV(MEMORY)",
        "request_memory = $(from_the_command_line)",
        "request_memory = $(Process:2)G",
        "request_gpus = true",
        "request_gpu = 1",
        "request_cpus = " + "9" * 5000,
        "arguments = --seed $(Process)",
        "arguments = --on $$(Name)",
        'arguments = --name "a b"',
        'arguments = "it\'s"',
        "a = $(b)\nb = $(a)\nrequest_cpus = $(a)",
        "if version >= 9.0\nrequest_cpus = 2\nelse\nrequest_cpus = 3\nendif",
        "require_gpus = Capability >= 8.0 && GlobalMemoryMb > 1 || DriverVersion > 12",
        "require_gpus = Capability <= 8.0\ngpus_minimum_capability = 7.0",
        "\n".join(["m0 = x", *(f"m{n + 1} = $(m{n})$(m{n})" for n in range(14)), "arguments = $(m14)$(m14)"]),
        "\n".join(["arguments = x", *["arguments = $(arguments)$(arguments)"] * 60]),
    ],
    ids=lambda lines: lines[:50],
)
def test_htcondor_values_are_not_guessed(lines):
    assert read(submit_file(lines)) == ({}, lines.split("\n"))


def test_macros_count_as_used_with_the_line_that_uses_them():
    text = "size = 2\nother = 3\nrequest_cpus = 1\nrequest_cpus = $(size)\n  log = a\\\n b \n\n# note\nqueue 1"
    assert read(text) == ({"cpus": 2}, ["other = 3", "request_cpus = 1", "  log = a\\", " b "])


def test_comments_that_htcondor_stumbles_over():
    lines = "arguments = --a 1 \\\n# --b 2\nrequest_cpus = 3 # or 4"
    assert read(submit_file(lines)) == ({"arguments": ["--a", "1"], "cpus": 3}, [])


def test_only_the_first_job_is_read():
    after = ["queue lr, n from (", "0.1, 2", ")", "request_gpus = 4", "queue"]
    before = ["n = 1", "request_cpus = $(n)", "arguments = $(lr:0.5)"]
    assert read("\n".join([*before, "request_gpus = 1", *after])) == ({"gpus": 1}, [*before, *after])


@pytest.mark.parametrize(
    ("expression", "fields", "is_used"),
    [
        ("(Capability >= 8.0) && (GlobalMemoryMb >= 40000)", {"gpu_capability": "8.0", "gpu_memory_mb": 40000}, True),
        ('(7.5 < capability && devicename =?= "A (&&) B")', {"gpu_capability": "7.6", "gpu_model": "A (&&) B"}, True),
        ("Capability >= 10 && Capability >= 9", {"gpu_capability": "10.0"}, True),
        ("GlobalMemoryMb > 100 && (Capability == 8 || Capability == 9)", {"gpu_memory_mb": 101}, False),
    ],
)
def test_require_gpus(expression, fields, is_used):
    line = f"require_gpus = {expression}"
    assert read(submit_file(line)) == (fields, [] if is_used else [line])


def test_requirements_are_kept_as_text():
    lines = 'os = "LINUX"\nRequirements = (OpSys == $(os)) && \\\n   HasX\nrequirements = $(requirements) && Y'
    assert read(submit_file(lines)) == ({"requirements": '(OpSys == "LINUX") && HasX && Y'}, [])


@pytest.mark.parametrize(
    "lines",
    [
        "executable = /usr/bin/python3\narguments = -u train.py --lr 1",
        "executable = train.py\narguments = --lr 1",
        "universe = vanilla\nshell = python train.py --lr '1'",
    ],
)
def test_the_script_is_not_among_its_arguments(lines):
    assert (importing.read("job", lines).script, read(lines)[0]) == ("train.py", {"arguments": ["--lr", "1"]})


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        ("--gres=gpu:a100:2", {"gpus": 2, "gpu_model": "a100"}),
        ("--gres=gpu:1g.10gb", {"gpus": 1, "gpu_model": "1g.10gb"}),
        ("--gpus=2080ti:3", {"gpus": 3, "gpu_model": "2080ti"}),
        ("--gpus-per-node v100:1 --gpus=1", {"gpus": 1, "gpu_model": "v100"}),
        ("--gres=none", {"gpus": 0}),
        ("--sockets-per-node=2 --gpus-per-socket=2", {"gpus": 4}),
        ("--tres-per-task=cpu=4,gres/gpu:h100=2", {"gpus": 2, "gpu_model": "h100", "cpus": 4}),
        ("--gpus=2 --ntasks-per-gpu=2 -c 3", {"gpus": 2, "cpus": 12}),
        ("--nodes=1 --ntasks=1 --ntasks-per-node=1 --mincpus=6 --tmp=1T", {"cpus": 6, "disk_mb": 1 << 20}),
        ("-q high -C 'a100|h100' --res=class", {"qos": "high", "constraint": "a100|h100", "reservation": "class"}),
        ("--exclusive --exclude=n[1-3],m", {"exclusive": True, "exclude": "n[1-3],m"}),
    ],
)
def test_slurm_lines_that_are_used_whole(options, fields):
    assert read(batch_script(options)) == (fields, [])


@pytest.mark.parametrize(
    "options",
    [
        *("--mem=1.5G", "--mem=4 G", "--mem = 4G", "--mem=0", "--MEM=4G", "--me=4G", "--mem=1G\n--mem-per-cpu=1G"),
        *("--time=0", "--time=UNLIMITED", "--time=2h", "--time=1:2:3:4", "-t=10", "--time", "-c $CPUS", "-c 0"),
        *("--exclusive=user", "-J 'open", "--account=<yours>", "--gres=gpu:1\n--gpus-per-node=2", "--gres=shard:1"),
        *("--mem-per-gpu=4G", "--comment --mem=4G"),
    ],
)
def test_slurm_values_are_not_guessed(options):
    assert read(batch_script(options)) == ({}, [f"#SBATCH {line}" for line in options.split("\n")])


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        ("-c 2 --mail-type=END", {"cpus": 2}),
        ("--site-plugin on -c 2", {"cpus": 2}),
        ("--gres=lscratch:10,gpu:2", {"gpus": 2}),
        ("--gres=gpu:a100:1,gpu:v100:1", {"gpus": 2}),
        ("-N 2 --gpus=5", {"nodes": 2}),
    ],
)
def test_a_line_that_is_used_in_part_is_listed(options, fields):
    assert read(batch_script(options)) == (fields, [f"#SBATCH {options}"])


def test_directives_that_sbatch_does_not_read():
    unread = [" #SBATCH -c 3", "#sbatch -c 4", "module load cuda", "#SBATCH -c 5"]
    text = "\n".join(["#!/bin/sh", "", "# about", "##SBATCH -c 1", "#SBATCH -c 2", *unread])
    assert read(text) == ({"cpus": 2}, unread)
    assert read(batch_script("-c 2\nhetjob\n-c 3")) == ({"cpus": 2}, ["#SBATCH hetjob", "#SBATCH -c 3"])


@pytest.mark.parametrize(
    ("body", "arguments", "unused"),
    [
        ("srun python -u train.py --a 'b  c' \\\n  --d=\"e\\\"\" '' # f", ["--a", "b  c", '--d=e"', ""], []),
        ('N=5\nO="--n $N"\nU=1\n~/bin/python3.9 $HOME/train.py $O "${O}" \'$N\'', ["--n", "5", "--n 5", "$N"], [2]),
        ("export N=5\npython train.py $N", ["5"], [0]),
        ("python -V\npython -c 'import a'\npython -m pip install b\n./train.py 1", ["1"], [0, 1, 2]),
        ("cat <<EOF\npython other.py 1\nEOF\necho python x.py $(date; id)\npython train.py 2", ["2"], [0, 1, 2, 3]),
        ("cd here && python train.py 1", ["1"], [0]),
        ("python train.py 1 > log 2>&1", ["1"], [0]),
        ("A=1 srun -n 1 python train.py 1 | tee log", ["1"], [0]),
        ("torchrun --nproc_per_node 2 train.py 1", ["1"], [0]),
        ("$PYTHON train.py 1", ["1"], [0]),
        ("uv python install 3.12\nuv run python train.py 1", ["1"], [0, 1]),
        ("python train.py 1\necho a\\", ["1"], [1]),
        ("N=ab\n" + "N=$N$N\n" * 60 + "python train.py $N", None, range(62)),
        ("python train.py", None, []),
        ("python train.py $SLURM_ARRAY_TASK_ID", None, [0]),
        ("python train.py ~/data", None, [0]),
        ("python train.py *.csv", None, [0]),
        ('python train.py "$(date "+%F")"', None, [0]),
        ("python train.py 'open\nls", None, [0, 1]),
        ("python -m package.train 1", ["1"], []),
        ("python -m $MODULE 1", None, [0]),
        ("python prepare.py 1\npython train.py 2", None, [0, 1]),
        ("N=1\nif test -e a; then N=2; fi\npython train.py $N", None, [0, 1, 2]),
        ("N=1\nfor N in 2 3; do\npython train.py $N\ndone", None, [0, 1, 2, 3]),
        ("N=(1 2)\npython train.py $N", None, [0, 1]),
    ],
)
def test_the_python_command(body, arguments, unused):
    fields, listed = read(batch_script("--requeue", body))
    assert (fields.get("arguments"), listed) == (arguments, [body.split("\n")[number] for number in unused])


@pytest.mark.parametrize(
    ("body", "entry"),
    [
        ("python train.py 1", None),
        ("srun python3 -um pkg.train 1", "python -m pkg.train"),
        ("~/env/bin/accelerate launch --num_processes 2 a.py 1", "accelerate launch --num_processes 2 a.py"),
        ("srun torchrun --nnodes $N --rdzv-id=$ID --nproc_per_node=4 a.py 1", "torchrun --nproc_per_node=4 a.py"),
        ("python -m torch.distributed.run --standalone a.py 1", "python -m torch.distributed.run --standalone a.py"),
        ("torchrun --nproc_per_node=$GPUS a.py 1", None),
    ],
)
def test_a_launcher_or_a_module_is_the_entry_point(body, entry):
    fields, _ = read(batch_script("--requeue", body))
    assert (fields.get("entry"), fields["arguments"]) == (entry, ["1"])


@pytest.mark.parametrize(
    "body",
    [
        "source activate tf",
        "conda activate base\nconda activate ~/envs/tf/\npython a.py\nconda activate other",
        "source ~/miniconda3/bin/activate tf",
        '. "$HOME/tf/bin/activate"',
        "NAME=tf\nconda run -n $NAME python a.py",
    ],
)
def test_the_activated_environment(body):
    assert importing.read("job", batch_script("-c 1", body)).environment.value == "tf"


def test_a_python_script_may_carry_its_own_directives():
    text = "#!/usr/bin/env python\n#SBATCH -c 2\nprint('a')\n"
    assert (importing.read("a.py", text).script, read(text)) == ("a.py", ({"cpus": 2}, []))


@pytest.mark.parametrize("name", ["full-job.sub", "full-job.sbatch"])
def test_the_portals_own_files_are_read(name):
    fields, _ = read((Path(__file__).parent / "golden" / name).read_text())
    assert fields.keys() >= {"gpus", "cpus", "memory_mb", "minutes"}


@pytest.mark.parametrize("text", ["queue = Queue()\narguments = parse()\n", "#!/bin/sh\nexecutable=a\n", "a,b\n1,2"])
def test_other_text_is_no_submit_file(text):
    assert importing.read("file", text) is None
