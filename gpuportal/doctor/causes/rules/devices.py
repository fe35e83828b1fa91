"""A GPU that is broken or taken, or that the software does not fit."""

from gpuportal.doctor.causes.rule import Role, Rule

_GPU_TROUBLE = ("gpu-hardware", "gpu-arch-unsupported", "gpu-busy", "cuda-mismatch")

RULES = (
    Rule(
        "hardware",
        "gpu-hardware",
        Role.ERROR,
        r"""
        \buncorrectable (?:ECC|NVLink) error(?!s? *[:=] *0)
        \bCUDA_ERROR_(?:ECC|NVLINK)_UNCORRECTABLE\b
        \bcudaErrorECCUncorrectable\b
        \bCUDA_ERROR_HARDWARE_STACK_ERROR\b
        \bCUDA error: hardware stack error
        \bfallen off the bus
        \bGPU is lost\b
        \bGPU requires reset\b
        Unable to determine the device handle for\b
        \bover nvlink or a hardware error
        \bXid\b(?: \(PCI[\w:.]+\))?:? (?:48|62|64|74|79|94|95|119|120|140)\b
        """,
        firm=True,
    ),
    Rule(
        "launch-failure",
        "gpu-hardware",
        Role.ERROR,
        r"""
        \bunspecified launch failure
        \bCUDA error: unknown error
        """,
        title="The GPU failed in a way that may come from its hardware or driver, or from a faulty kernel.",
        advice="Run the job on another node. If it fails there at the same place, the fault is in the code.",
        because=_GPU_TROUBLE,
    ),
    Rule(
        "busy",
        "gpu-busy",
        Role.ERROR,
        r"""
        \bCUDA-capable ~\bbusy or unavailable
        \bCUDA_ERROR_DEVICE(?:S)?_UNAVAILABLE\b
        \bcudaErrorDevicesUnavailable\b
        \bCUDA_ERROR_DEVICE_ALREADY_IN_USE\b
        \bCUDA_ERROR_CONTEXT_ALREADY_IN_USE\b
        \bcudaErrorDeviceAlreadyInUse\b
        \bexclusive-thread device already in use
        \bFree memory on device\b~\bon startup is less than desired
        """,
    ),
    Rule(
        "architecture",
        "gpu-arch-unsupported",
        Role.ERROR,
        r"""
        \bno kernel image is available
        \bdevice kernel image is invalid
        \bCUDA_ERROR_NO_BINARY_FOR_GPU\b
        \bcudaErrorNoKernelImageForDevice\b
        \bCUDA\b~\binvalid device function
        \b(?:CUDNN|CUBLAS)_STATUS_(?:NOT_SUPPORTED_)?ARCH_MISMATCH\b
        \bUnsupported gpu architecture
        \bUnknown CUDA arch\b
        \bis not defined for option 'gpu-name'
        \binvalid value for --gpu-architecture\b
        \bonly supports Ampere GPUs or newer
        \btoo old to be supported by the triton GPU compiler
        \bonly supported on GPUs with compute capability
        \bDevice does not support bfloat16
        \bsetup doesn't support bf16/gpu
        \brequires \.target sm_\d+ or higher
        """,
    ),
    Rule(
        "architecture-warning",
        "gpu-arch-unsupported",
        Role.HINT,
        r"""
        with CUDA capability sm_\d+ is not compatible
        \bwhich is of (?:cuda|compute) capability
        \bnot built with CUDA kernel binaries compatible with compute capability
        """,
    ),
    Rule(
        "driver",
        "cuda-mismatch",
        Role.ERROR,
        r"""
        \bdriver version is insufficient
        \bNVIDIA driver on your system is too old
        \bcudaErrorInsufficientDriver\b
        \bforward compatibility was attempted
        \bunsupported display driver / cuda driver combination
        \bCUDA_ERROR_SYSTEM_DRIVER_MISMATCH\b
        \bDriver/library version mismatch
        \bdoes not match DSO version
        \bPTX was compiled with an unsupported toolchain
        \bCUDA_ERROR_UNSUPPORTED_PTX_VERSION\b
        \bUnsupported \.version \d
        \bunsatisfied condition: cuda\b
        \bAPI call is not supported in the installed CUDA driver
        """,
        title="The node's NVIDIA driver does not fit the version of CUDA that the environment uses.",
        advice="Install a build of your framework for the CUDA version that `nvidia-smi` shows on the node, or an "
        "older one. Or ask for nodes with a newer driver.",
    ),
    Rule(
        "cpu-build",
        "cuda-mismatch",
        Role.ERROR,
        r"\bTorch not compiled with CUDA enabled",
        title="The environment's PyTorch is a build without CUDA.",
        advice="Install a CUDA build of PyTorch. Conda picks the CPU build when it installs on a node without a GPU.",
    ),
    Rule("dynamic-library", "cuda-mismatch", Role.HINT, r"\bCould not (?:load dynamic|dlopen) library 'libcu"),
    Rule(
        "no-driver",
        "cuda-mismatch",
        Role.ERROR,
        r"""
        \bFound no NVIDIA driver
        \blibcuda\.so\b~cannot open shared object
        """,
        title="The script found no NVIDIA driver.",
        advice="Check that the job asks for a GPU, and that a container is started with `--nv`.",
    ),
    Rule(
        "libraries",
        "cuda-mismatch",
        Role.ERROR,
        r"""
        \blib(?:cu(?!rl|ps)|nccl|nvrtc|nvJit|npp|torch_cuda|c\d+_cuda)[\w-]*\.so\b~(?:cannot open shared|not found in)
        \bCould not (?:load|locate) (?:library )?(?:lib)?cudnn
        \bundefined symbol: _*(?:nvJitLink|cublas|cudnn|cusparse|cuda|nccl|cupti)
        \blib(?:cu(?!rl|ps)|nccl|nvJit)[\w-]*\.so\b~(?:undefined symbol|not defined in file|version \S+ not found)
        \bLoaded runtime CuDNN library
        \bcuDNN version (?:incompatibility|mismatch)
        \bCUDNN_STATUS_(?:SUBLIBRARY_)?VERSION_MISMATCH\b
        \bCUDNN_STATUS_SUBLIBRARY_LOADING_FAILED\b
        \bcompiled with different CUDA (?:major )?versions
        \bdetected CUDA version~mismatches the version
        \bCUDA version ~does not match the version
        \bversion of Cuda that does not match
        \bJAX was built against\b
        \bOutdated \w+ installation found
        \bUnable to load (?:cuDNN|cuSPARSE|cuBLAS|cuSOLVER|CUDA)\b
        \blibdevice not found at
        \bCUDA Setup failed despite
        """,
    ),
    Rule(
        "dnn",
        "cuda-mismatch",
        Role.ERROR,
        r"""
        \bDNN library (?:initialization failed|is not found)
        \bNo DNN (?:support for|in) stream
        """,
        title="cuDNN could not start, most likely because its version does not fit the framework or the driver.",
        because=(*_GPU_TROUBLE, "gpu-oom"),
    ),
    Rule(
        "no-gpu",
        "gpu-busy",
        Role.ERROR,
        r"""
        \bNo CUDA GPUs are available
        \bNo supported gpu backend found
        \bCUDA\b~error\b~: no CUDA-capable device is detected
        \bdeserialize object on a CUDA device but\b
        """,
        title="No GPU was available to the script.",
        advice="Check that the job asks for a GPU and that the script leaves CUDA_VISIBLE_DEVICES alone. If both hold, "
        "run it on another node.",
        because=_GPU_TROUBLE,
    ),
    Rule(
        "vague-gpu",
        "",
        Role.ERROR,
        r"""
        \b(?:CUBLAS|CUDNN)_STATUS_(?:NOT_INITIALIZED|INTERNAL_ERROR|EXECUTION_FAILED)
        \bFailed to get convolution algorithm
        \bBlas \w+ launch failed
        \bwithout BLAS support
        \bNo algorithm worked
        \bunable to find an? (?:engine|valid cuDNN algorithm)
        \bJIT compilation failed
        \bCUDA_ERROR_INVALID_(?:PTX|HANDLE)\b
        \bCUDA driver initialization failed
        \bCUDA unknown error
        (?:Error|Exception): Unable to initialize backend 'cuda'
        """,
        because=(*_GPU_TROUBLE, "gpu-oom"),
    ),
)
