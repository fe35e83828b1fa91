"""One message of each kind, as the tools word it. The lines are model-written."""

# ruff: noqa: E501

import pytest

from gpuportal.doctor.causes import CauseReader

TRAINING = "Epoch [1/9], Loss: 0.91\nEpoch [2/9], Loss: 0.74\n"
TRACEBACK = 'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    main()\n'
HELD = "012 (7.000.000) 2025-04-09 11:47:30 Job was held.\n\t{}\n\tCode 21 Subcode 0\n...\n"

ERRORS = {
    "gpu-oom": r"""
RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 10.76 GiB total capacity; 9.8 GiB already allocated)
[rank3]: torch.cuda.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. See documentation
torch.AcceleratorError: CUDA error: out of memory
mxnet.base.MXNetError: [14:02:11] storage.h:161: cudaMalloc retry failed: out of memory
RuntimeError: cuda runtime error (2) : out of memory at THCStorage.cu:58
RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`
tensorflow.python.framework.errors_impl.ResourceExhaustedError: OOM when allocating tensor with shape[64,512,56,56]
tensorflow.python.framework.errors_impl.ResourceExhaustedError: {{function_node Mul}} failed to allocate memory [Op:Mul]
tensorflow.python.framework.errors_impl.InternalError: Failed copying input tensor: Dst tensor is not initialized.
jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8589934592 bytes.
cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 4,000,000,000 bytes (allocated so far: 12,000 bytes).
RuntimeError: No executable batch size found, reached zero.
MemoryError: std::bad_alloc: out_of_memory: CUDA error at: rmm/cuda_memory_resource.hpp:70: cudaErrorMemoryAllocation
""",
    "host-oom": r"""
MemoryError
numpy.core._exceptions._ArrayMemoryError: Unable to allocate 74.5 GiB for an array with shape (100000, 100000)
RuntimeError: [enforce fail at alloc_cpu.cpp:83] err == 0. DefaultCPUAllocator: can't allocate memory: you tried to
OSError: [Errno 12] Cannot allocate memory
  what():  std::bad_alloc
RuntimeError: DataLoader worker (pid 4242) is killed by signal: Killed.
torch.multiprocessing.spawn.ProcessExitedException: process 1 terminated with signal SIGKILL
ResourceExhaustedError: OOM when allocating tensor on /job:localhost/replica:0/task:0/device:CPU:0 by allocator cpu
""",
    "shared-memory": r"""
ValueError: The configured object store size (42.9 GB) exceeds /dev/shm size (0.067 GB).
RuntimeError: unable to write to file </torch_18_2950317>: No space left on device (28)
RuntimeError: unable to allocate shared memory(shm) for file </torch_71_4_0>: No space left on device (28)
Error while creating shared memory segment /dev/shm/nccl-aB3xYz (size 9637888)
OSError: [Errno 28] No space left on device: '/dev/shm/cache'
""",
    "disk-full": r"""
OSError: [Errno 28] No space left on device
RuntimeError: [enforce fail at inline_container.cc:595] . unexpected pos 704 vs 598
tensorflow.python.framework.errors_impl.ResourceExhaustedError: ckpt/part-0.data; No space left on device [Op:SaveV2]
safetensors_rust.SafetensorError: Error while serializing: IoError(Os { code: 122, message: "Disk quota exceeded" })
OSError: Not enough disk space. Needed: 80.00 GiB
tar: data/0001.jpg: Cannot write: No space left on device
""",
    "missing-input": r"""
AssertionError: The data folder /data/val does not exist
FileNotFoundError: [Errno 2] No such file or directory: 'data/train.csv'
tensorflow.python.framework.errors_impl.NotFoundError: data/train.tfrecord; No such file or directory
python: can't open file '/scratch/train.py': [Errno 2] No such file or directory
tar (child): images.tar.gz: Cannot open: No such file or directory
OSError: No file or directory found at base.h5
""",
    "cuda-mismatch": r"""
RuntimeError: The driver's version is too old for this build
RuntimeError: The NVIDIA driver on your system is too old (found version 11040).
ImportError: libcudart.so.11.0: cannot open shared object file: No such file or directory
ImportError: libcublas.so.9.0: cannot open shared object file: No such file or directory
ImportError: /env/lib/libcusparse.so.12: undefined symbol: __nvJitLinkAddData_12_1, version libnvJitLink.so.12
RuntimeError: cuDNN version incompatibility: PyTorch was compiled against (8, 9, 2) but found runtime version (8, 6, 0)
RuntimeError: CUDA error: the provided PTX was compiled with an unsupported toolchain.
RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 804: forward compatibility was attempted on non supported HW
cupy_backends.cuda.api.runtime.CUDARuntimeError: cudaErrorInsufficientDriver: CUDA driver version is insufficient
jaxlib.xla_extension.XlaRuntimeError: FAILED_PRECONDITION: DNN library initialization failed. Look at the errors above
deepspeed.ops.op_builder.builder.CUDAMismatchException: Installed CUDA version 11.4 does not match the version torch has
AssertionError: Torch not compiled with CUDA enabled
RuntimeError: Found no NVIDIA driver on your system.
Could not load library libcudnn_cnn_infer.so.8. Error: libnvrtc.so: cannot open shared object file
""",
    "gpu-arch-unsupported": r"""
AssertionError: FP8 requires a device of compute capability 8.9
InternalError: 'cuModuleLoadData(&module, data)' failed with 'CUDA_ERROR_NO_BINARY_FOR_GPU'
RuntimeError: CUDA error: invalid device function
RuntimeError: FlashAttention only supports Ampere GPUs or newer.
ValueError: Bfloat16 is only supported on GPUs with compute capability of at least 8.0.
nvcc fatal   : Unsupported gpu architecture 'compute_89'
""",
    "gpu-busy": r"""
RuntimeError: Failed to create CUDA context (compute-exclusive mode)
ValueError: Free memory on device (6.1/79.1 GiB) on startup is less than desired GPU memory utilization (0.9, 71 GiB).
RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable
InternalError: failed call to cuDevicePrimaryCtxRetain: CUDA_ERROR_DEVICE_UNAVAILABLE
RuntimeError: No CUDA GPUs are available
torch.OutOfMemoryError: CUDA out of memory. Process 81 has 38.71 GiB memory in use. Including non-PyTorch memory, this process has 414.00 MiB memory in use.
""",
    "gpu-hardware": r"""
RuntimeError: GPU 3 needs to be reset
RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution
2025-01-02 03:04:05.678901: E tensorflow/cuda_event.cc:29] Error polling for event status: CUDA_ERROR_ECC_UNCORRECTABLE
Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error
NVRM: Xid (PCI:0000:3b:00): 79, pid=1234, GPU has fallen off the bus.
RuntimeError: CUDA error: unspecified launch failure
""",
    "missing-module": r"""
ImportError: No module named yaml
/usr/bin/python3: No module named torch
ImportError: Using the `Trainer` with `PyTorch` requires `accelerate>=0.26.0`: Please run `pip install accelerate`
ImportError: Missing optional dependency 'openpyxl'.  Use pip or conda to install openpyxl.
ImportError: libGL.so.1: cannot open shared object file: No such file or directory
importlib.metadata.PackageNotFoundError: No package metadata was found for bitsandbytes
ERROR: No matching distribution found for torhc
""",
    "glibc-too-old": r"""
LibMambaUnsatisfiableError: nothing provides __glibc >=2.28 needed by pytorch
python: /lib64/libc.so.6: version `GLIBC_2.28' not found (required by python)
ImportError: /lib64/libstdc++.so.6: version `GLIBCXX_3.4.29' not found (required by _c.so)
OSError: /lib64/libstdc++.so.6: version `CXXABI_1.3.9' not found
""",
    "nan-loss": r"""
RuntimeError: Found NaN in the gradients of layer 3
Loss is nan, stopping training
Batch 17: Invalid loss, terminating training
RuntimeError: Function 'LogSoftmaxBackward0' returned nan values in its 0th output.
InvalidArgumentError: loss : Tensor had NaN values [Op:CheckNumerics]
FloatingPointError: Minimum loss scale reached (0.0001). Your loss is probably exploding.
Exception: Current loss scale already at minimum - cannot decrease scale anymore. Exiting run.
FloatingPointError: Loss became infinite or NaN at iteration=212!
ValueError: NaN loss encountered at step 412
RuntimeError: Loss is NaN
AssertionError: loss is inf
""",
    "nccl-timeout": r"""
RuntimeError: The rendezvous of 8 ranks timed out
[E ProcessGroupNCCL.cpp:828] [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5, OpType=BROADCAST)
RuntimeError: [../third_party/gloo/gloo/transport/tcp/unbound_buffer.cc:81] Timed out waiting 1800000ms for recv operation
torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients. 1/2 clients joined.
torch.distributed.DistNetworkError: The client socket has timed out after 900s while trying to connect to (n1, 29500).
torch.distributed.elastic.rendezvous.api.RendezvousTimeoutError
RuntimeError: Socket Timeout
[rank0]:[F409 ProcessGroupNCCL.cpp:1224] [PG 0 Rank 0] ProcessGroupNCCL's watchdog got stuck for 600 seconds
""",
    "no-internet": r"""
OSError: The weights could not be fetched. Check your internet connection.
urllib.error.URLError: <urlopen error [Errno -3] Temporary failure in name resolution>
urllib.error.URLError: <urlopen error [Errno 110] Connection timed out>
socket.gaierror: [Errno -2] Name or service not known
OSError: We couldn't connect to 'https://hub.example.org' to load this file, couldn't find it in the cached files
ConnectionError: Couldn't reach 'imdb' on the Hub (ConnectionError)
requests.exceptions.ConnectTimeout: Pool(host='a.example.org'): Max retries exceeded with url: / (Caused by ConnectTimeoutError)
curl: (6) Could not resolve host: data.example.org
fatal: unable to access 'https://git.example.org/a/': Failed to connect to git.example.org port 443: Connection timed out
CondaHTTPError: HTTP 000 CONNECTION FAILED for url <https://conda.example.org/repodata.json>
""",
    "corrupt-checkpoint": r"""
ValueError: Found an incomplete checkpoint in out/7
safetensors_rust.SafetensorError: Error while deserializing header: MetadataIncompleteBuffer
RuntimeError: unexpected EOF, expected 8124 more bytes. The file might be corrupted.
DataLossError: Unable to open table file ckpt-9: DATA_LOSS: not an sstable (bad magic number)
DataLossError: Checksum does not match: stored 1234 vs. calculated on the restored bytes 5678
""",
    "keras-version": r"""
ValueError: The filepath provided must end in `.keras` (Keras model format). Received: filepath=best.h5
ValueError: Invalid filepath extension for saving. Please add either a `.keras` extension for the native Keras format
ValueError: File format not supported: filepath=saved. Keras 3 only supports V3 `.keras` files
ImportError: `keras.optimizers.legacy` is not supported in Keras 3. When using `tf.keras`, to continue
ValueError: Your currently installed version of Keras is Keras 3, but this is not yet supported in Transformers.
ValueError: A KerasTensor cannot be used as input to a TensorFlow function.
ValueError: Argument(s) not recognized: {'lr': 0.001}
ModuleNotFoundError: No module named 'keras.engine'
ModuleNotFoundError: No module named 'tensorflow.keras.wrappers'
ImportError: cannot import name 'ImageDataGenerator' from 'keras.preprocessing.image' (/env/keras/image/__init__.py)
AttributeError: module 'keras.backend' has no attribute 'mean'
AttributeError: 'Sequential' object has no attribute 'fit_generator'
TypeError: TensorFlowTrainer.fit() got an unexpected keyword argument 'workers'
Exception encountered: Unrecognized keyword arguments: ['batch_shape']
AttributeError: module 'tensorflow' has no attribute 'placeholder'
""",
}

ALONE = {
    "host-oom": r"""
slurmstepd: error: Detected 2 oom_kill events in StepId=81.0. Some of the step tasks have been OOM Killed.
srun: error: n4: task 0: Out Of Memory
slurmstepd: error: Job 81 exceeded memory limit (4211 > 4096), being killed
81.batch   batch   lab   4 OUT_OF_ME+    0:125
81|train|gpu|OUT_OF_MEMORY|0:125
State: OUT_OF_MEMORY (exit code 0)
memory usage exceeded request_memory
Job in status 2 put on hold by SYSTEM_PERIODIC_HOLD due to memory usage 9000 exceeding the request.
""",
    "disk-full": r"""
Error from slot1_1@n1: Job has exceeded request_disk (4.00 GB). Consider increasing the value of request_disk.
Error from slot1_1@n1: disk usage exceeded allocated disk
Transfer output files failure at access point ap1: writing to file /home/a/m.h5: (errno 122) Disk quota exceeded
""",
    "time-limit": r"""
The job exceeded allowed execute duration of 20:00:00
Error from slot1_2@n1: Job failed to complete in 72 hrs
81           train        gpu        lab          4    TIMEOUT      0:0
   JobState=TIMEOUT Reason=TimeLimit Dependency=(null)
""",
    "preempted": r"""
slurmstepd-n1: error: *** JOB 81 ON n1 CANCELLED AT 2025-01-02T03:04:05 DUE TO JOB REQUEUE ***
slurmstepd: error: *** JOB 81 ON n1 CANCELLED AT 2025-01-02T03:04:05 DUE TO NODE FAILURE, SEE SLURMCTLD LOG ***
004 (7.000.000) 04/09 11:47:30 Job was evicted.
PREEMPTED
Job deleted as result of preemption
Job 81 was preempted by job 97.
TERM_PREEMPT: job killed after preemption.
""",
    "missing-input": r"""
Error from slot1@n1: SHADOW at 192.0.2.1 failed to send file(s) to <192.0.2.2:9618>: error reading from /h/a.zip: (errno 2)
Transfer input files failure at execution point slot1@n1 using protocol osdf. Details: server returned 404 Not Found
ERROR: Can't open "/home/a/data.zip"  with flags 00 (No such file or directory)
""",
    "missing-output": r"""
Error from slot1@n1: STARTER at 192.0.2.2 failed to send file(s) to <192.0.2.1:9618>: error reading from /x/m.h5: (errno 2)
""",
    "crlf-script": r"""
sbatch: error: Batch script contains DOS line breaks (\r\n)
ERROR: Executable file run.sh is a script with CRLF (DOS/Windows) line endings.
/var/spool/slurmd/job81/slurm_script: line 2: $'\r': command not found
bash: ./run.sh: /bin/bash^M: bad interpreter: No such file or directory
/usr/bin/env: 'python3\r': No such file or directory
run.sh: line 4: syntax error near unexpected token `$'do\r''
""",
    "env-activation": r"""
CommandNotFoundError: Your shell has not been properly configured to use 'conda activate'.
EnvironmentNameNotFound: Could not find conda environment: lab
Lmod has detected the following error: The following module(s) are unknown: "cuda/12.9"
ERROR: Unable to locate a modulefile for 'python/3.9'
/var/spool/slurmd/job81/slurm_script: line 9: conda: command not found
run.sh: line 3: venv/bin/activate: No such file or directory
run.sh: 3: source: not found
slurmstepd: error: execve(): python: No such file or directory
gpuportal: the environment's setup failed with exit status 1 at: false
gpuportal: n1 has no /envs/lab/bin/python. It was removed, or this machine does not see that folder.
Failed to execute 'run.py': invalid interpreter (/home/a/env/bin/python) specified on first line of script (errno=2: '')
""",
    "invalid-account": r"""
sbatch: error: ERROR: Unknown project 'CCR24011'
srun: error: Unable to allocate resources: Invalid account or account/partition combination specified
sbatch: error: You must specify an account with --account
81  gpu  train  a PD  0:00  1 (InvalidAccount)
""",
    "invalid-partition": r"""
qsub: Unknown queue
gpu-long: No such queue. Job not submitted.
sbatch: error: Batch job submission failed: No partition specified or system default partition
sbatch: error: Batch job submission failed: User's group not permitted to use this partition
""",
    "qos-limit": r"""
sbatch: error: QOS 'debug' allows at most 2 GPUs per job, you asked for 8
   JobState=PENDING Reason=AssocGrpBillingMinutes Dependency=(null)
sbatch: error: AssocMaxSubmitJobLimit
sbatch: error: QOSMinGRES
sbatch: error: Batch job submission failed: Invalid qos specification
sbatch: error: Batch job submission failed: Requested time limit is invalid (missing or exceeds some limit)
QOSMaxGRESPerJob
""",
}

POLICIES = {
    "host-oom": "Job used more than 4096 MB of memory.\nPolicy violation. Memory limit exceeded: 5100 MB > 4096 MB",
    "disk-full": "Job exceeded its disk request.",
    "time-limit": "The job ran for more than 12 hours.\nJob exceeded the runtime of a short GPU job.",
}

FALLBACKS = """
WARNING: context.cc:43: No visible GPU is found, setting device to CPU.
GPU available: False, used: False
GPU available: True (cuda), used: False
Using device: cpu
Using cpu device
2025-01-02 03:04:05,678 - INFO - device: cpu
CUDA is not available, falling back to CPU
WARNING: No GPU found. Training on CPU.
Num GPUs Available:  0
WARNING:jax._src.xla_bridge:An NVIDIA GPU may be present, but a CUDA-enabled jaxlib is not installed. Falling back to cpu.
/env/torch/cuda/__init__.py:138: UserWarning: CUDA initialization: The NVIDIA driver on your system is too old
2025-01-02 03:04:05.678901: E tensorflow/cuda_driver.cc:271] failed call to cuInit: CUDA_ERROR_NO_DEVICE
"""

NO_CAUSE = r"""
RuntimeError: CUDA error: device-side assert triggered
RuntimeError: CUDA error: an illegal memory access was encountered
RuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`
RuntimeError: Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!
RuntimeError: Error(s) in loading state_dict for Net:
KeyError: 'CUDA out of time'
ValueError: Input contains NaN, infinity or a value too large for dtype('float32').
TypeError: Adam.__init__() got an unexpected keyword argument 'decay'
ImportError: cannot import name 'load' from 'model' (/scratch/model.py)
EOFError: Ran out of input
_pickle.UnpicklingError: Weights only load failed. This file can still be loaded
urllib.error.HTTPError: HTTP Error 404: Not Found
requests.exceptions.ConnectionError: HTTPConnectionPool(host='localhost', port=8097): Failed to establish a new connection
ImportError: libgomp.so.1: cannot allocate memory in static TLS block
triton.runtime.errors.OutOfResources: out of resource: shared memory, Required: 131072, Hardware limit: 101376
PermissionError: [Errno 13] Permission denied: '/data'
tensorflow.python.framework.errors_impl.ResourceExhaustedError: a.tfrecord; Too many open files
slurmstepd: error: *** JOB 81 ON n1 CANCELLED AT 2025-01-02T03:04:05 ***
sbatch: error: Batch job submission failed: Socket timed out on send/recv operation
"""


def cases(table):
    return [(cause, line) for cause, lines in table.items() for line in lines.strip("\n").splitlines()]


def found(log, exit_code):
    reader = CauseReader()
    reader.feed(log.encode())
    return [(finding.cause, finding.fatal) for finding in reader.findings(exit_code)]


@pytest.mark.parametrize(("cause", "line"), cases(ERRORS))
def test_an_error_counts_only_where_it_ends_the_job(cause, line):
    assert found(f"{TRAINING}{TRACEBACK}{line}\n", 1) == [(cause, True)]
    assert found(line, 1) == [(cause, True)]
    survived = f"{TRACEBACK}{line}\n{TRAINING * 2}"
    assert found(survived, 0) == found(survived, None) == []
    assert found(f"{survived}{TRACEBACK}KeyError: 'label'\n", 1) == []
    assert found(f'{TRACEBACK}    raise Failure("{line}")\nNameError: name "Failure" is not defined\n', 1) == []
    assert found(f"{TRAINING}Generated text: {line}\n", None) == []


@pytest.mark.parametrize(("cause", "line"), cases(ALONE))
def test_a_scheduler_or_a_shell_is_understood_from_one_line(cause, line):
    assert found(line, None) == found(line + "\n", 1) == [(cause, True)]


@pytest.mark.parametrize(("cause", "line"), cases(POLICIES))
def test_a_site_words_its_own_policy(cause, line):
    assert found(HELD.format(line), None) == [(cause, True)]
    assert found(f"{TRAINING}{line}\n", None) == []


@pytest.mark.parametrize("line", FALLBACKS.strip().splitlines())
def test_training_on_the_cpu(line):
    assert found(f"{line}\n{TRAINING}", 0) == found(f"{line}\n{TRAINING}", None) == [("cpu-fallback", False)]
    assert found(f"{line}\nUsing device: cuda\n{TRAINING}", 0) == []
    assert found(f"{line}\n{TRACEBACK}KeyError: 'label'\n", 1) == []


@pytest.mark.parametrize("line", NO_CAUSE.strip().splitlines())
def test_other_failures_have_no_finding(line):
    assert found(f"{TRAINING}{TRACEBACK}{line}\n", 1) == []
