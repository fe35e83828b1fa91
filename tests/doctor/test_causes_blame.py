"""Which of the things that a log says is to blame. The logs are model-written."""

# ruff: noqa: E501

import json
import subprocess
import sys
from pathlib import Path

import pytest

from gpuportal.doctor.causes import CauseReader

SAMPLES = [
    path for kind in ("fail", "slow", "healthy") for path in sorted(Path(__file__).parent.glob(f"logs/{kind}-*"))
]
FROM_NUMBERS = ("fail-nan-loss-keeps-running", "slow-became-slower", "slow-data-loading")


def raised(message, source="main()"):
    return f'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    {source}\n{message}'


def event(number, text, *lines):
    return "\n\t".join([f"{number:03} (7.000.000) 2025-04-09 11:47:30 {text}", *lines]) + "\n..."


TRAINING = "\n".join(f"step {step}: loss 0.{step}1" for step in range(1, 5))
KERAS = "Epoch 1/2\n9/9 - 21s - 140ms/step - loss: 1.2210"
BAR = "\r 40%|####      | 4/10 [00:04<00:06,  1.00it/s]"
OOM = raised("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.38 GiB.")
BUG = raised("ValueError: shapes (3,) and (4,) not aligned")
MODULE = raised("ModuleNotFoundError: No module named 'cv2'")
NO_FILE = raised("FileNotFoundError: [Errno 2] No such file or directory: 'a.npy'")
NO_NETWORK = raised("urllib.error.URLError: <urlopen error [Errno 101] Network is unreachable>")
HANDLING = "\nDuring handling of the above exception, another exception occurred:\n"
WATCHDOG = "[rank1]:[E409 ProcessGroupNCCL.cpp:607] [Rank 1] Watchdog caught collective operation timeout: WorkNCCL()"
TORCHRUN = raised("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ")
CONDA = "CondaError: Run 'conda init' before 'conda activate'"
STOPPED = "slurmstepd: error: *** JOB 81 ON n1 CANCELLED AT 2025-01-02T03:04:05{} ***"
PREEMPTED, TIME, CANCELLED = (STOPPED.format(why) for why in (" DUE TO PREEMPTION", " DUE TO TIME LIMIT", ""))
OOM_KILL = "slurmstepd: error: Detected 1 oom_kill event in StepId=81.batch."
TF = "2025-04-09 11:02:04.415581: {} tensorflow/core/a.cc:746] {}".format
ALLOCATOR = TF("W", "Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.1GiB with freed_by_count=0.")
START_OOM = TF(
    "E", "failed to allocate 13.45G (14444134400 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory"
)
NO_DRIVERS = TF("I", "Could not find cuda drivers on your machine, GPU will not be used.")
DLOPEN = TF("W", "Cannot dlopen some GPU libraries.") + "\nSkipping registering GPU devices..."
CREATED = TF("I", "Created device /job:localhost/replica:0/task:0/device:GPU:0 with 43598 MB memory")
CONVOLUTION = raised("UnknownError: Failed to get convolution algorithm. This is probably because cuDNN failed")
GRAPH = raised("tensorflow.python.framework.errors_impl.ResourceExhaustedError: Graph execution error:")
EXECUTING, EVICTED = event(1, "Job executing on host: <192.0.2.57:9618>"), event(4, "Job was evicted.", "(0) CPU times")
MEMORY_HOLD = event(12, "Job was held.", "Job has gone over memory limit of 2048 megabytes.", "Code 34 Subcode 0")
OUTPUT_HOLD = event(
    12, "Job was held.", "Transfer output files failure: reading from file m.h5: (errno 2) No such file"
)
RETRY = "WARNING: Retrying (Retry(total=4)) after connection broken: [Errno 101] Network is unreachable"

TIMED_OUT = "WARNING: Retrying after connection broken by 'ConnectTimeoutError(<HTTPSConnection object at 0x7f>)'"

STORIES = {
    "an extension cannot be built for the GPU": (["nvcc fatal : Unsupported gpu architecture 'compute_90'", MODULE], 1, "gpu-arch-unsupported"),
    "a CUDA library needs a newer glibc": ([raised("OSError: libc.so.6: version `GLIBC_2.34' not found"), "RuntimeError: CUDA Setup failed despite GPU being available."], 1, "glibc-too-old"),
    "a library prints why and then fails vaguely": (["nvcc fatal : Unsupported gpu architecture 'compute_90'", raised("RuntimeError: Error building extension 'a'")], 1, "gpu-arch-unsupported"),
    "a bug follows what a library printed": (["nvcc fatal : Unsupported gpu architecture 'compute_90'", BUG], 1, ""),
    "the network comes back": (["wandb: Network error resolved after 0:00:11, resuming normal operation.", NO_FILE], 1, "missing-input"),
    "pip times out": ([TIMED_OUT, "ERROR: No matching distribution found for cv2", MODULE], 1, "no-internet"),
    "pip times out once": ([TIMED_OUT, "Successfully installed cv2", TRAINING], 0, ""),
    "a workflow lacks its output": (["  Missing output file(s) `a.pt` expected by process `B`"], 1, "missing-output"),
    "ranks time out after one ran out of memory": ([TRAINING, OOM, "step 5: loss 0.4", WATCHDOG, TORCHRUN], 1, "gpu-oom"),
    "ranks time out after a bug": ([TRAINING, BUG, WATCHDOG, TORCHRUN], 1, ""),
    "a rank is killed": ([TRAINING, WATCHDOG, TORCHRUN, "  exitcode  : -9 (pid: 7)"], 1, "host-oom"),
    "ranks are killed after a bug": ([BUG, "srun: error: n1: task 1: Killed"], 137, ""),
    "ranks are killed after a timeout": ([WATCHDOG, "srun: error: n1: task 1: Killed"], 137, "nccl-timeout"),
    "a crash hangs until the time limit": ([TRAINING, OOM, TIME], 143, "gpu-oom time-limit"),
    "a crash leaves no output": ([OOM, OUTPUT_HOLD], None, "gpu-oom missing-output"),
    "a bug leaves nothing to copy": ([BUG, "cp: cannot stat 'model.pt': No such file or directory"], 1, ""),
    "a bug leaves nothing to pack": ([BUG, "tar: out: Cannot stat: No such file or directory"], 2, ""),
    "a crash leaves no input for the next script": ([OOM, NO_FILE], 1, "gpu-oom"),
    "a bar closes after the crash": ([BAR, OOM, BAR, BAR, "wandb: loss 0.25"], 1, "gpu-oom"),
    "a destructor fails after the crash": ([OOM, "Exception ignored in: <function>", BUG], 1, "gpu-oom"),
    "a destructor fails after a bug": ([BUG, "Exception ignored in: <function>", NO_FILE], 1, ""),
    "an error is passed on": ([NO_NETWORK, HANDLING, raised("RuntimeError: no data")], 1, "no-internet"),
    "no cache, then no network": ([NO_FILE, HANDLING, NO_NETWORK], 1, "no-internet"),
    "no network, then no cache": ([NO_NETWORK, HANDLING, NO_FILE], 1, "no-internet"),
    "a handler has a bug": ([MODULE, HANDLING, raised("NameError: name 'log' is not defined")], 1, ""),
    "an optional import, then a bug": ([MODULE, BUG], 1, ""),
    "an optional import, then no file": ([MODULE, "Falling back to PIL", NO_FILE], 1, "missing-input"),
    "an optional import while starting": ([MODULE, "Continuing without it"], None, ""),
    "an optional import, then the time limit": ([MODULE, TIME], 143, "time-limit"),
    "an optional import, then a kill": ([MODULE, "Loading", "Killed"], 137, "host-oom"),
    "a printed import error": (["No module named 'apex'"], None, ""),
    "a warned import error": (["x.py:3: UserWarning: No module named 'apex'"], 1, ""),
    "a batch size is found": ([OOM, "Batch size 64 failed, trying batch size 32"], None, ""),
    "a batch is skipped": ([TRAINING, "CUDA out of memory, skipping batch"], None, ""),
    "a caught error, then a kill": ([OOM, TRAINING, "run.sh: line 3:  812 Killed    python a.py"], 137, "host-oom"),
    "a caught error, then a signal": ([OOM, TRAINING], 143, ""),
    "a download is retried": ([RETRY], None, ""),
    "a download is retried, then a bug": ([RETRY, BUG], 1, ""),
    "pip has no network": ([RETRY, "ERROR: No matching distribution found for timm", MODULE], 1, "no-internet"),
    "activation fails, and it does not matter": ([CONDA, TRAINING], None, ""),
    "activation fails, then a bug": ([CONDA, BUG], 1, ""),
    "activation fails, then an old Python": ([CONDA, "SyntaxError: invalid syntax"], 1, "env-activation"),
    "activation fails, then the GPU is full": ([CONDA, OOM], 1, "gpu-oom"),
    "line endings break the activation": (["a.sh: line 2: $'\\r': command not found", CONDA, MODULE], 1, "crlf-script"),
    "start-up warnings": ([START_OOM, ALLOCATOR], None, ""),
    "start-up warnings, then a bug": ([START_OOM, ALLOCATOR, BUG], 1, ""),
    "start-up warnings, then a vague error": ([START_OOM, CONVOLUTION], 1, "gpu-oom"),
    "an old cuDNN, then a vague error": ([TF("E", "Loaded runtime CuDNN library: 7.1"), CONVOLUTION], 1, "cuda-mismatch"),
    "a long message": ([GRAPH, *["  File 'a.py'"] * 40, "OOM when allocating tensor", *["a"] * 20], 1, "gpu-oom"),
    "a long message about the disk": ([GRAPH, "ckpt; No space left on device"], 1, "disk-full"),
    "an old driver hides the GPU": (
        ["a.py:1: UserWarning: CUDA initialization: The NVIDIA driver on your system is too old",
         raised("RuntimeError: No CUDA GPUs are available")], 1, "cuda-mismatch"),
    "a truncated checkpoint": ([raised("EOFError: Ran out of input", "torch.load(path)")], 1, "corrupt-checkpoint"),
    "a short archive": (
        [raised("OSError: [Errno 22] Invalid argument", "with _open_zipfile_reader(file):")], 1, "corrupt-checkpoint"),
    "truncated data": ([raised("OSError: Unable to open file (truncated file: eof = 9)", "h5py.File(x)")], 1, ""),
    "no folder to write to": ([raised(NO_FILE.splitlines()[-1], "plt.savefig(path)")], 1, ""),
    "Keras stops at NaN": (["Batch 3: Invalid loss, terminating training", "9/9 - 2s - loss: nan"], 0, "nan-loss"),
    "an overflow is skipped": ([TRAINING, "[INFO] OVERFLOW! Skipping step. Attempted loss scale: 65536"], None, ""),
    "a NaN is skipped": ([TRAINING, "Loss is NaN, skipping this batch"], None, ""),
    "TensorFlow finds its GPU after all": ([NO_DRIVERS, CREATED, KERAS], 0, ""),
    "TensorFlow finds none": ([NO_DRIVERS, KERAS], 0, "cpu-fallback"),
    "TensorBoard in another framework": ([NO_DRIVERS, TRAINING], 0, ""),
    "TensorFlow in a Trainer's job": ([DLOPEN, "{'loss': 0.91, 'epoch': 0.5}"], 0, ""),
    "TensorFlow in a JAX job": (["[cuda(id=0)]", DLOPEN, TRAINING], 0, ""),
    "an import is replaced, then a quiet failure": (["No module named 'apex', using native AMP"], 1, ""),
    "TensorFlow in a PyTorch job": (["device: cuda", DLOPEN, TRAINING], 0, ""),
    "the CPU is too slow for the time limit": ([DLOPEN, KERAS, TIME], 143, "time-limit cpu-fallback"),
    "a later start has no GPU": ([CREATED, KERAS, PREEMPTED, DLOPEN, KERAS], None, "cpu-fallback"),
    "settings": (["{'error': 'CUDA out of memory',", "  device: cpu", "timeout: 1800", "TIMEOUT = 5", TRAINING], 0, ""),
    "preempted, and went on": ([TRAINING, PREEMPTED, TRAINING], None, ""),
    "preempted, and resuming": ([TRAINING, PREEMPTED, "Resuming from last.pt"], None, ""),
    "preempted, went on, and met a bug": ([PREEMPTED, TRAINING, BUG], 1, ""),
    "preempted, went on, and ran out of time": ([PREEMPTED, TRAINING, TIME], 143, "time-limit"),
    "preempted, went on, and was cancelled": ([PREEMPTED, TRAINING, CANCELLED], 143, ""),
    "preempted while saving": ([PREEMPTED, raised("EOFError", "torch.load(path)")], 1, "corrupt-checkpoint"),
    "preempted, and the ranks complain": ([PREEMPTED, BAR, BUG, WATCHDOG, "Killed"], 137, "preempted"),
    "training on until the kill": ([TIME, TRAINING], 137, "time-limit"),
    "cancelled and killed": ([TRAINING, CANCELLED], 137, ""),
    "an older Slurm cancels for memory": (["slurmstepd: Exceeded job memory limit", CANCELLED], 137, "host-oom"),
    "a worker is killed for memory": ([raised("RuntimeError: is killed by signal: Bus error"), OOM_KILL], 1, "host-oom"),
    "only the exit code": ([TRAINING], 137, "host-oom"),
    "a kill in the middle of a bar": ([BAR + "Killed"], 1, "host-oom"),
    "evicted, and restarted": ([EXECUTING, EVICTED, EXECUTING], None, ""),
    "evicted to be held": ([EXECUTING, EVICTED, MEMORY_HOLD], None, "host-oom"),
    "evicted by its owner": ([EVICTED, event(12, "Job was held.", "via condor_hold", "Code 1 Subcode 0")], None, ""),
    "held, and released": ([MEMORY_HOLD, event(13, "Job was released.")], None, ""),
    "held again": ([MEMORY_HOLD, EXECUTING, OUTPUT_HOLD], None, "missing-output"),
    "held with only a code": ([event(12, "Job was held.", "Policy", "Code 21 Subcode 104")], None, "disk-full"),
    "a site fills in the account": (["sbatch: error: No account specified, using the default"], None, ""),
    "a warning, and then the job is taken": (["sbatch: error: QOSMinGRES", "Submitted batch job 7"], 0, ""),
    "a job states its limits": (["Job time limit: 2:00:00", 'periodic_hold_reason = "memory exceeded"'], None, ""),
    "an optional import, then other output": ([MODULE, "Reading", "Found 90 images"], None, ""),
    "activation fails, then other output": ([CONDA, "Reading", "Found 90 images"], None, ""),
    "a caught error, then a table": ([OOM, "0         1.204417    0.731206    0.762500  00:48"], None, ""),
    "a thread fails after the crash": ([OOM, "Exception in thread Thread-2:", BUG], 1, "gpu-oom"),
    "the environment's archive is missing": (
        ["tar: env.tar.gz: Cannot open: No such file or directory", "a.sh: line 4: env/bin/activate: No such file or directory",
         MODULE], 1, "missing-input"),
    "NCCL has no shared memory": (
        ["n1:7:7 [0] NCCL WARN Error: failed to extend /dev/shm/nccl-a to 9637892 bytes",
         raised("RuntimeError: NCCL error in: a.cpp:1, unhandled system error"), TORCHRUN], 1, "shared-memory"),
    "a layer is misspelt": ([raised("AttributeError: module 'keras.layers' has no attribute 'Conv2d'")], 1, ""),
    "a GPU is seen and not used": (["GPU 0: NVIDIA A40", "Using device: cpu", TRAINING], 0, "cpu-fallback"),
    "waiting its turn": (["81  gpu  train  a PD  0:00  1 (QOSMaxJobsPerUserLimit)"], None, ""),
}  # fmt: skip


def findings(log, exit_code):
    reader = CauseReader()
    reader.feed(log if isinstance(log, bytes) else log.encode())
    return reader.findings(exit_code)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_samples(sample):
    expected = json.loads((sample / "expected.json").read_text())
    told = expected["cause"] and sample.name not in FROM_NUMBERS
    log = (sample / "output.log").read_bytes()
    for saved in (log, log.replace(b"\n", b"\r\n"), log.decode().encode("utf-8-sig"), log.decode().encode("utf-16")):
        found = [(finding.cause, finding.fatal) for finding in findings(saved, expected["exit_code"])]
        assert found == ([(expected["cause"], expected["fatal"])] if told else [])


@pytest.mark.parametrize("story", STORIES)
def test_stories(story):
    parts, exit_code, causes = STORIES[story]
    assert [finding.cause for finding in findings("\n".join(parts) + "\n", exit_code)] == causes.split()


@pytest.mark.parametrize(
    ("sample", "specifics"),
    {
        "fail-condor-hold-disk": "12.00 GB",
        "fail-condor-hold-memory": "8192 megabytes",
        "fail-condor-hold-missing-input": "/home/rk204/proj/leaves.tar.gz,",
        "fail-condor-hold-missing-output": "final_model.keras",
        "fail-glibc": "GLIBC_2.27",
        "fail-module-not-found": "albumentations",
        "fail-nccl-timeout": "600 s for each other in ALLREDUCE",
        "fail-no-internet": "storage.googleapis.com",
        "fail-sbatch-invalid-partition": "gpu-long",
        "fail-sbatch-qos-limit": "QOSMaxWallDurationPerJobLimit",
        "fail-torch-no-kernel-image": "NVIDIA H100 PCIe, sm_90",
        "slow-tf-cpu-fallback": "libcudnn.so.8",
    }.items(),
)
def test_a_title_gives_the_specifics(sample, specifics):
    folder = Path(__file__).parent / "logs" / sample
    exit_code = json.loads((folder / "expected.json").read_text())["exit_code"]
    assert specifics in findings((folder / "output.log").read_bytes(), exit_code)[0].title


def test_advice_names_the_package():
    assert "`pip install opencv-python-headless`" in findings(MODULE, 1)[0].advice


def test_a_guess_is_worded_as_one():
    assert "most likely" in findings("", 137)[0].title


def test_evidence_is_the_telling_part_without_colours():
    (finding,) = findings(f"\x1b[1;31mOSError\x1b[0m: {'x' * 5000} No space left on device {'y' * 600}", 1)
    assert "No space left on device" in finding.evidence
    assert len(finding.evidence) <= 402
    assert "\x1b" not in finding.evidence


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo a\r\n\r\nexit 1\r\n", "crlf-script"),
        ("set -e\r\ncd /\r\n", "crlf-script"),
        ("for a in 1; do\r\necho\r\ndone\r\n", "crlf-script"),
        ("$1 -S train.py\r\n", "crlf-script"),
        ("source env/bin/activate\n$1 -S -c 'import numpy'", "env-activation"),
        ("$1 -S -c 'import numpy'", "missing-module"),
        ("$1 -S train.py", "missing-input"),
        ('$1 -S -c \'open("/dev/full", "wb", 0).write(b"a")\'', "disk-full"),
        ("$1 -S -c 'bytes(1 << 60)'", "host-oom"),
        ("$1 -S -c 'import os; os.kill(os.getpid(), 9)'\nexit 1", "host-oom"),
    ],
)
def test_what_bash_and_python_really_print(tmp_path, script, cause):
    (tmp_path / "job.sh").write_bytes(script.encode())
    command = ["bash", "job.sh", sys.executable]
    ran = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    assert [finding.cause for finding in findings(ran.stdout, ran.returncode)] == [cause]
