"""Errors of libraries whose wordings are not known, told by what they speak of."""

from itertools import product

from gpuportal.doctor.causes.rule import Role, Rule

_RAISED = "(?:Error|Exception): ~"


def _then(firsts: str, seconds: str, before: str = "") -> str:
    """One of the first phrases, and later one of the second. Each list has commas between."""
    pairs = product(firsts.split(", "), seconds.split(", "))
    return "".join(rf"{before}\b{first}\b~\b{second}\b" + "\n" for first, second in pairs)


def _near(some: str, others: str, before: str = "") -> str:
    return _then(some, others, before) + _then(others, some, before)


def _topic(cause: str, *wordings: str, unless: str = "") -> Rule:
    return Rule(f"about-{cause}", cause, Role.ERROR, "\n".join(wordings), unless=unless)


RULES = (
    _topic("shared-memory", _near("shm", "exceeds, too small, insufficient, not enough, out of, exhausted, is full")),
    _topic(
        "gpu-busy",
        _then("GPU, CUDA, device", "exclusive mode, compute-exclusive, is busy, is occupied, already in use"),
        _then("GPUs, devices", "are busy, are occupied, are in use"),
        r"\bno (?:more )?(?:free|idle|unused|available) \bGPU\b",
        r"\bno (?:more )?(?:free|idle|unused|available) \bGPUs\b",
    ),
    _topic(
        "gpu-hardware",
        r"\b(?:double.bit|uncorrect\w+|DBE)\b~\bECC\b~\berror\b(?!s? *[:=] *0)",
        _then("GPU", "hardware error, hardware fault, hardware failure, needs to be reset, needs a reset"),
    ),
    _topic(
        "gpu-arch-unsupported",
        _then("requires, needs, only supports, not supported, unsupported", "compute capability, Ampere, Hopper"),
        _then("compute capability", "not supported, unsupported, too low, too old"),
    ),
    _topic(
        "cuda-mismatch",
        _then(r"CUDA\b~\bversion, cuDNN\b~\bversion, driver\b~\bversion", "mismatch, incompatible, too old, not match"),
    ),
    _topic("nccl-timeout", _near("NCCL, gloo, rendezvous", r"timed out\b(?!\. Due)")),
    _topic(
        "corrupt-checkpoint",
        _near("checkpoint, ckpt, weights, safetensors", "corrupt, corrupted, truncated, damaged, incomplete"),
    ),
    _topic(
        "no-internet",
        r"\b(?:no|check (?:your|the)|without|requires?) \binternet\b",
        _then(r"download\b~\bhttps", "timed out, unreachable, refused"),
    ),
    _topic("nan-loss", _near("loss, gradient, gradients", "nan, nans, non-finite", _RAISED)),
    _topic(
        "missing-input",
        _then("file, directory, folder, path, dataset", "not found, not exist, doesn't exist, is missing", _RAISED),
        unless="writing",
    ),
)
