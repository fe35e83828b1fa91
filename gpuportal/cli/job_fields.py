"""The fields of a new job, as the command's options and the API's reference describe them."""

from typing import NamedTuple


class Field(NamedTuple):
    """`kind` is a JSON type or `file`. A field that repeats has `one`: the name of its option in the singular."""

    name: str
    kind: str
    meaning: str
    one: str = ""


CODE = (
    Field("script", "file", "A Python or shell script, a notebook, or an archive of a project."),
    Field("files", "file", "Another file, placed beside the script.", "file"),
    Field("entry", "string", "What to run in a project: a file, a module or a command."),
    Field("arguments", "string", "The script's arguments, split as a shell would. Nothing is expanded."),
    Field("variables", "string", "An environment variable, as NAME=value.", "variable"),
    Field("secrets", "string", "The name of a secret that the script gets as a variable.", "secret"),
    Field("datasets", "string", "A dataset, as NAME, or NAME=PLACE to have it elsewhere.", "dataset"),
    Field("git_url", "string", "A repository that the cluster fetches, in place of a script."),
    Field("git_commit", "string", "A hash, tag or branch. Default: the default branch."),
    Field("git_secret", "string", "The name of the secret that holds the repository's token."),
    Field("start_from", "string", "JOB/ARTIFACT to start from, or JOB for its model or newest checkpoint."),
    Field("name", "string", "The job's name. Default: that of its script or project."),
    Field("group", "string", "The name of a group of yours to share the job with."),
    Field("trial", "boolean", "Run only a few steps, a save and a resume, and report."),
)
RESOURCES = (
    Field("cluster", "string", "The name of a cluster that is open to you. A new job needs it."),
    Field("pools", "string", "A pool that it may run in. Default: the cluster's first.", "pool"),
    Field("environment", "string", "A Python environment on that cluster. Default: the first."),
    Field("job_length", "string", "For pools that ask for one. Default: the shortest that fits the time limit."),
    Field("nodes", "integer", "Nodes, on Slurm. Default: 1."),
    Field("gpus", "integer", "GPUs on each node, which may be 0. Default: 1."),
    Field("cpus", "integer", "CPUs on each node. Default: 1."),
    Field("memory_mb", "integer", "Memory on each node, in MB. Default: 2048."),
    Field("disk_mb", "integer", "Disk in MB, on HTCondor. Default: 2048."),
    Field("minutes", "integer", "The time limit of each start. Default: the pool's."),
    Field("memory_budget", "string", "GPU memory that a Keras train step keeps within: auto, or MB."),
)
SITE_OPTIONS = (
    Field("gpu_model", "string", "Whole words of the GPU's name, such as A100."),
    Field("gpu_memory_mb", "integer", "The least GPU memory, in MB."),
    Field("gpu_capability", "string", "The least CUDA compute capability, such as 8.0."),
    Field("requirements", "string", "A ClassAd expression, on HTCondor."),
    Field("slurm_account", "string", "The account to charge, on Slurm."),
    Field("qos", "string", "The quality of service, on Slurm."),
    Field("constraint", "string", "Features that the nodes must have, on Slurm."),
    Field("reservation", "string", "A reservation to run in, on Slurm."),
    Field("exclude", "string", "Nodes to keep off, on Slurm."),
    Field("exclusive", "boolean", "Take a whole node, on Slurm."),
)
SAVING = (
    Field("checkpoint_epochs", "integer", "Epochs between checkpoints. Default: 1, unless minutes are given."),
    Field("checkpoint_minutes", "number", "Minutes between checkpoints, which can then fall in mid-epoch."),
    Field("keep_checkpoints", "integer", "How many checkpoints to keep, at least 2. Default: 5."),
    Field("sync_checkpoints", "string", "Which checkpoints come back: every (the default) or last."),
    Field("outputs", "string", "A pattern of the script's files that come back. Default: all.", "output"),
)
ALL = (*CODE, *RESOURCES, *SITE_OPTIONS, *SAVING)
