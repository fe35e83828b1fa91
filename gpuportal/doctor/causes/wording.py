"""Word a finding. In a title, `[a|b]` is the first choice whose specifics the log gave, or else nothing."""

import re

from gpuportal.doctor.causes.ledger import Sighting
from gpuportal.doctor.causes.rule import Role
from gpuportal.doctor.causes.voice import Voice
from gpuportal.doctor.findings import Finding

_CHOICE = re.compile(r"\[([^\]]*)\]")
_FIELD = re.compile(r"\{(\w+)\}")
_PACKAGES = {
    "Bio": "biopython",
    "PIL": "pillow",
    "absl": "absl-py",
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "dotenv": "python-dotenv",
    "faiss": "faiss-cpu",
    "fitz": "pymupdf",
    "git": "GitPython",
    "google.protobuf": "protobuf",
    "hydra": "hydra-core",
    "imblearn": "imbalanced-learn",
    "mpl_toolkits": "matplotlib",
    "open_clip": "open-clip-torch",
    "osgeo": "gdal",
    "pkg_resources": "setuptools",
    "pywt": "PyWavelets",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "skopt": "scikit-optimize",
    "tree": "dm-tree",
    "umap": "umap-learn",
    "whisper": "openai-whisper",
    "yaml": "PyYAML",
    "zmq": "pyzmq",
}

TEXTS = {
    "gpu-oom": (
        "The GPU[, which has {capacity},] ran out of memory[ when asked for {size} more].",
        "Use a smaller batch, mixed precision or recomputed activations, or ask for a GPU with more memory.",
    ),
    "host-oom": (
        "The job used more memory (RAM) than [the {limit} that it asked for|it had asked for].",
        "Ask for more memory, or hold less data at once and use fewer data-loading workers.",
    ),
    "shared-memory": (
        "The job ran out of shared memory (/dev/shm), through which its processes pass data.",
        "Use fewer data-loading workers (`num_workers=0` needs none), or give the job or its container more shared "
        "memory.",
    ),
    "disk-full": (
        "The script could not write[ {file}], because the disk is full.",
        "Delete files or keep fewer checkpoints, ask for more disk, or write to a folder with more room.",
    ),
    "time-limit": (
        "The job was stopped at its time limit.",
        "Resume it from its last checkpoint, or ask for more time.",
    ),
    "preempted": (
        "The scheduler took the job's node away, through no fault of the script.",
        "Let it resume from its last checkpoint. If this happens too often, save more often or use a pool that is not "
        "preempted.",
    ),
    "missing-input": (
        "The job needs [{file}, which|a file that] is not there.",
        "Check the path, and that the file is sent with the job or lies in a folder that the node can see.",
    ),
    "missing-output": (
        "The job ended without writing [{file}|a file], which was to be brought back.",
        "See whether the script failed before it wrote the file, or wrote it under another name or in another folder.",
    ),
    "crlf-script": (
        "The script[ {file}] has Windows line endings (CRLF), which Linux takes for part of each command.",
        "Save it with Unix line endings (LF), or run `dos2unix` on it.",
    ),
    "cpu-fallback": (
        "The script does not use the GPU, so training runs on the CPU.",
        "Check that the framework is a CUDA build that fits the node's driver, and that the script selects the GPU and "
        "leaves CUDA_VISIBLE_DEVICES alone.",
    ),
    "cuda-mismatch": (
        "[The CUDA library {library} is missing or does|The CUDA or cuDNN libraries do] not fit the framework.",
        "Install the framework with its own CUDA libraries, and keep other CUDA versions out of "
        "LD_LIBRARY_PATH. Or load exactly the CUDA and cuDNN versions that it was built for.",
    ),
    "gpu-arch-unsupported": (
        "The installed software does not support this GPU[ ({gpu}, {architecture})| ({architecture})].",
        "For a new GPU, install a build for a newer CUDA. For an old one, ask for a GPU with a higher compute "
        "capability.",
    ),
    "gpu-busy": (
        "The GPU was busy or unavailable, as when another process has it to itself.",
        "Check that the script leaves CUDA_VISIBLE_DEVICES alone and starts one process for each GPU. If it does, run "
        "the job on another node and tell the site's administrators.",
    ),
    "gpu-hardware": (
        "The GPU had a hardware fault[ ({fault})].",
        "Run the job on another node, and give the site's administrators the name of this one.",
    ),
    "missing-module": (
        "[The Python module {module}|A Python package that the script needs] is not installed.",
        "Add [the package {package}|it] to the job's environment[ (`pip install {package}`)]. If the module "
        "is your own, send it with the script.",
    ),
    "env-activation": (
        "The job's environment could not be set up[: {missing} was not found].",
        "Load or activate the environment in the job itself, by a whole path that the nodes can see. A job "
        "does not read your interactive shell's settings.",
    ),
    "glibc-too-old": (
        "The node's Linux is too old for the environment[, which needs {version}].",
        "Run the job in a container, ask for nodes with a newer Linux, or install the packages on a system as "
        "old as the node.",
    ),
    "nan-loss": (
        "Training stopped because the loss or its gradients became NaN or infinite.",
        "Lower the learning rate or clip the gradients, check the data for NaN, and prefer bfloat16 to float16. Start "
        "again from a checkpoint that is older than the first NaN.",
    ),
    "nccl-timeout": (
        "The job's processes waited[ {seconds} s] for each other[ in {operation}], and timed out.",
        "Look for a rank that died or took another path, such as saving alone or having fewer batches. If "
        "there is none, raise the timeout or try other nodes.",
    ),
    "invalid-account": (
        "Slurm does not accept the job's account, or not with this partition.",
        "Give an account that you belong to and that may use the partition: `sacctmgr show assoc user=$USER` "
        "lists yours.",
    ),
    "invalid-partition": (
        "[The partition {partition}|The job's partition] does not exist, or is not open to you.",
        "Choose one of the partitions that `sinfo` lists.",
    ),
    "qos-limit": (
        "The job goes beyond a limit of the site[ ({limit})].",
        "Fit the job's time, GPUs and memory to the limit, or wait for some of your other jobs to end. On Slurm, "
        "`sacctmgr show qos` lists the limits.",
    ),
    "no-internet": (
        "The job could not reach [{host}|the internet]: many clusters' nodes have no way out.",
        "Download the data or weights beforehand, on the login node, and give the job the copy.",
    ),
    "corrupt-checkpoint": (
        "The checkpoint[ {file}] is damaged, most likely because its writing was cut short.",
        "Remove it and resume from an older one. To prevent this, save under another name and then rename.",
    ),
    "keras-version": (
        "The script or its saved model was made for another version of Keras than the one installed.",
        "Change what the message names. Or, for Keras 2 code, install `tf-keras` and set TF_USE_LEGACY_KERAS=1, or use "
        "TensorFlow 2.15.",
    ),
}


def finding(seen: Sighting, sightings: list[Sighting], fatal: bool) -> Finding:
    cause = seen.rule.cause
    others = [other for other in sightings if other is not seen and _supports(other, seen)]
    facts = {name: value for each in (*others, seen) for name, value in each.details.items()}
    if module := facts.get("module"):
        top = module.partition(".")[0]
        facts["package"] = _PACKAGES.get(module) or _PACKAGES.get(top, top)
    if "milliseconds" in facts:
        facts["seconds"] = facts["milliseconds"][:-3]
    shown = sorted([seen, *others[-1:]], key=lambda each: each.at)
    evidence = "\n".join(dict.fromkeys(each.evidence for each in shown))
    title, advice = TEXTS[cause]
    advice = seen.rule.advice or _fill(advice, facts)
    return Finding(cause, fatal, _fill(seen.rule.title or title, facts), evidence, advice)


def _supports(other: Sighting, seen: Sighting) -> bool:
    if other.progress != seen.progress:
        return False
    if seen.rule.role is Role.FALLBACK:  # the reason for it
        return other.rule.cause == "cuda-mismatch"
    is_noise = other.rule.role is Role.REASON or (other.voice is Voice.WARNED and other.rule.role is Role.ERROR)
    return (
        other.rule.cause == seen.rule.cause
        and not is_noise
        and seen.rule.cause not in ("missing-module", "missing-input")
    )


def _fill(template: str, facts: dict[str, str]) -> str:
    def choose(choices: re.Match[str]) -> str:
        known = (choice for choice in choices[1].split("|") if facts.keys() >= set(_FIELD.findall(choice)))
        return next(known, "").format_map(facts)

    return _CHOICE.sub(choose, template)
