"""Pick the specifics out of a telling line: a module, a file, a version."""

import re

_SIZE = r"(\d[\d.,]{0,20} ?(?:[KMGT]i?B|megabytes|bytes))"
_FILE = (
    r"(?:reading from file|writing to file|Executable file|working directory|unable to open file(?!:| \()|found at"
    r"|find directory|files for|table file|filepath=|find or open) ?([^\s:,']{0,160}[^\s:,'.])",
    r"(?:directory:|open file|cannot stat|name =|Can't open|Failed to execute) ['\"]([^'\"]{1,160})['\"]",
    r"([^\s:']{1,160})(?:: Cannot \w+)?[:;] No such file",
)
_LIBRARY = (r"\b(lib[\w+-]{1,60}\.so[\d.]{0,12}(?<!\.))",)
_LIMIT = (rf"(?:limit of|allocated disk \(|request_disk \() ?{_SIZE}",)

_PATTERNS: dict[str, dict[str, tuple[str, ...]]] = {
    "gpu-oom": {
        "size": (rf"allocat(?:e|ing) {_SIZE}",),
        "capacity": (rf"total capac\w+ of {_SIZE}", rf"{_SIZE} total"),
    },
    "host-oom": {"limit": _LIMIT, "size": (rf"allocate {_SIZE}",)},
    "disk-full": {"limit": _LIMIT, "file": (r"(?:device|exceeded): '([^']{1,160})'",)},
    "missing-input": {"file": _FILE},
    "missing-output": {"file": _FILE},
    "crlf-script": {"file": (r"(?:execute '|Executable file |^)([^\s':]{1,160})(?:'| is a|: line)",)},
    "corrupt-checkpoint": {"file": (r"([\w./-]{1,160}\.(?:pt|pth|ckpt|h5|keras|safetensors|bin))\b",)},
    "cuda-mismatch": {"library": _LIBRARY},
    "gpu-arch-unsupported": {
        "architecture": (r"\b((?:sm|compute)_\d{2,3}a?)\b", r"(?:compute|cuda) (capability (?:\(CC\) )?\d+\.\d)"),
        "gpu": (r"((?:NVIDIA|Tesla|GeForce|Quadro|A100)[\w -]{0,50}?) (?:with CUDA|which is)",),
    },
    "gpu-hardware": {"fault": (r"(uncorrectable \w+ error|Xid \d+)",)},
    "missing-module": {
        "module": (r"(?:No module named|distribution found for|metadata was found for|dependency) '?([\w.-]{1,80})",),
        "library": _LIBRARY,
    },
    "env-activation": {
        "environment": (r"(?:environment:|are unknown:|modulefile for|exist at:|requested:) +['\"]?([^\s'\"]{1,160})",),
        "missing": (r"([\w./~-]{1,160})\W?: (?:bad interpreter|No such file|command not found|not found)",),
    },
    "glibc-too-old": {"version": (r"\b((?:GLIBC|GLIBCXX|CXXABI)_[\d.]{1,12})",)},
    "nccl-timeout": {"operation": (r"OpType=_?(\w{1,40})",), "milliseconds": (r"Timeout\(ms\)=(\d{4,12})",)},
    "invalid-partition": {"partition": (r"partition specified: ([\w.,-]{1,80})",)},
    "qos-limit": {"limit": (r"\b((?:QOS|Assoc)(?:Max|Min|Grp)\w{1,60}|Partition\w{1,20}Limit|MAX_JOBS_\w{1,40})",)},
    "no-internet": {"host": (r"(?:https?://|host='|resolve host: |host address \W)([\w.-]{1,120}\w)",)},
}
_COMPILED = {
    cause: {name: [re.compile(source) for source in sources] for name, sources in fields.items()}
    for cause, fields in _PATTERNS.items()
}


def of(cause: str, line: str) -> dict[str, str]:
    found = {}
    for name, patterns in _COMPILED.get(cause, {}).items():
        if match := next(filter(None, (pattern.search(line) for pattern in patterns)), None):
            found[name] = match[1]
    return found
