"""Running out of GPU memory, memory, shared memory or disk."""

from gpuportal.doctor.causes.rule import Role, Rule

RULES = (
    Rule(
        "shared-memory",
        "shared-memory",
        Role.ERROR,
        r"""
        bus error encountered in worker
        is killed by signal: Bus error
        \b(?:out of|insufficient|not enough) shared memory(?! (?:for|per) )
        unable to write to file </torch_
        unable to (?:open|allocate|mmap|resize) shared memory
        unable to (?:mmap|resize)~</torch_~(?:No space|Cannot allocate)
        \bError while creating shared memory segment
        failed to extend /dev/shm/
        No space left on device~/dev/shm\b
        /dev/shm\b~No space left on device
        NCCL WARN Call to posix_fallocate failed
        """,
        firm=True,
    ),
    Rule(
        "gpu-allocator",
        "gpu-oom",
        Role.HINT,
        r"""
        failed to allocate~from device: CUDA_ERROR_OUT_OF_MEMORY
        \bbytes on host: CUDA_ERROR_OUT_OF_MEMORY
        Allocator \(GPU~ran out of memory
        """,
    ),
    Rule(
        "host-allocation",
        "host-oom",
        Role.ERROR,
        r"""
        OOM when allocating~(?:device:CPU|allocator (?:cpu|mklcpu))
        \bDefaultCPUAllocator: (?:can't allocate|not enough) memory
        \bMemoryError\b(?:$|:(?!.{0,200}(?:CUDA|RMM)))
        \b_ArrayMemoryError\b
        \bArrowMemoryError\b
        Unable to allocate [\d.]+ \w+ for an array
        \bstd::bad_alloc\b(?!.{0,200}(?:CUDA|RMM))
        \bCannot allocate memory\b(?! in static TLS)
        \bmemory allocation of \d+ bytes failed
        killed due to the node running low on memory
        \bOut of memory: Kill(?:ed)? process
        """,
        title="The script could not get the memory (RAM) that it needed[, {size} at once].",
    ),
    Rule(
        "occupied",
        "gpu-busy",
        Role.ERROR,
        r"\bCUDA out of memory~\bProcess \d+ has [\d.]+ GiB memory in use~\bthis process has [\d.]+ MiB",
        title="Another process holds the GPU's memory, and the script got almost none.",
    ),
    Rule(
        "gpu-memory",
        "gpu-oom",
        Role.ERROR,
        r"""
        \b(?:CUDA|HIP|GPU) out of memory
        \b(?:CUDA|HIP)\b~(?:error|failure|failed)~\bout of memory
        \bCUDA_ERROR_OUT_OF_MEMORY\b
        \bcudaErrorMemoryAllocation\b
        \b(?:torch|cuda|memory)\.OutOfMemoryError\b
        \bOOM when allocating
        \bResourceExhaustedError\b(?!.{0,300}(?:open files|No space|quota))
        \bRESOURCE_EXHAUSTED: ~(?:Out of memory|allocat|OOM)
        \bOut of memory (?:while trying to allocate|allocating)
        \bfailed to allocate memory\b(?= *$| *\[)
        \b(?:CUBLAS|CUDNN|CUSOLVER|CUSPARSE)_STATUS_ALLOC_FAILED\b
        \bNo executable batch size found
        \bDst tensor is not initialized
        \b(?:cu(?:da)?Malloc\w*|cuMemAlloc\w*|GPU|VRAM|gpu_\w+)\b~\bout of memory\b(?! errors)
        \bout of memory\b~\b(?:GPU|VRAM|on (?:the )?device)\b
        \b(?:not enough|insufficient|out of) (?:free )?(?:GPU|CUDA|device|video) memory\b
        \b(?:cannot|failed to|unable to) allocate\b~\b(?:on (?:the )?(?:GPU|device)|(?:GPU|device) memory)\b
        \bstd::bad_alloc\b~(?:CUDA|RMM)
        """,
    ),
    Rule(
        "quota",
        "disk-full",
        Role.ERROR,
        r"\bDisk quota exceeded",
        title="The script could not write[ {file}], because your disk quota is used up.",
    ),
    Rule(
        "disk",
        "disk-full",
        Role.ERROR,
        r"""
        \bNo space left on device
        \bNot enough (?:free )?disk space
        \bdatabase or disk is full
        \bdisk (?:is )?full\b
        \b(?:insufficient|out of) (?:disk|storage) space\b
        \bquota (?:has been |was )?exceeded\b(?<!API quota exceeded)(?! for quota metric)
        \bENOSPC\b
        \bEDQUOT\b
        """,
        unless="semaphore",
        otherwise="shared-memory",  # where Linux keeps semaphores
    ),
    Rule(
        "failed-write",
        "disk-full",
        Role.ERROR,
        r"""
        \bPytorchStreamWriter failed writing file
        \binline_container\b~unexpected pos \d+ vs \d+
        \bOSError: \d+ requested and \d+ written
        """,
        title="A file could be written only in part, most likely because the disk or your quota is full.",
    ),
    Rule(
        "killed",
        "host-oom",
        Role.GUESS,
        r"""
        (?:^|\] ?|\d|\d: |line \d+: +\d+ |\]\+? +|/step)(?=(?-i:K))Killed\b(?: *$|  +\S|: 9)
        \btask(?:s)? [\d,-]+: Killed
        is killed by signal: Killed
        \breturn code\b(?: =|:)? -9\b
        \bexit code\b:? -9\b
        \b(?:died with|terminated with signal|workers are) ~\bSIGKILL\b
        \bexited on signal 9\b
        Abnormal termination \(signal 9\)
        """,
        title="The script was killed with no reason given, most likely for using more memory than the job had.",
    ),
    Rule(
        "killed-rank",
        "host-oom",
        Role.GUESS,
        r"""
        \bexitcode\b *: -9\b
        \bSignal 9 \(SIGKILL\) received
        """,
        title="A rank was killed with no reason given, most likely for using more memory than the job had.",
    ),
    Rule(
        "bus-error",
        "shared-memory",
        Role.GUESS,
        r"""
        (?:^|\d |: )\bBus error\b(?: *$| +\(core|  )
        \bSignal 7 \(SIGBUS\) received
        """,
        title="The script died of a bus error, most likely because shared memory ran out.",
    ),
)
