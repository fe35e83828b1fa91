"""Whether a job's code looks fit for several nodes, from reading it. No answer keeps a job from being submitted."""

import re

from jobs.intake.code import Code

SUFFIXES = (".py", ".sh", ".bash", ".sbatch", ".slurm", ".yaml", ".yml")
MOST_BYTES = 4 << 20

_SIGNS = re.compile(
    rb"torchrun|torch\.distributed|init_process_group|DistributedDataParallel|num_nodes|accelerate|TrainingArguments"
    rb"|deepspeed|MultiWorkerMirroredStrategy|TF_CONFIG|jax\.distributed|RANK|WORLD_SIZE|SLURM_(PROC|NODE)ID"
)
_SRUN = re.compile(rb"^[^#\n]{0,200}\b(srun|mpirun|mpiexec)[ \t]", re.MULTILINE)


def warnings(code: Code, nodes: int) -> list[str]:
    if nodes == 1 or code.repository:
        return []
    entry, *others = code.as_scripts()
    if code.is_shell and (launcher := _SRUN.search(entry.read()[:MOST_BYTES])):
        return [
            f"The entry point runs once on each of the {nodes} nodes, so {launcher[1].decode()} in it would start the "
            "work again from each. Call torchrun or python directly."
        ]
    room = MOST_BYTES
    for file in (entry, *(file for file in others if file.name.endswith(SUFFIXES))):
        room -= file.size
        if room < 0 or _SIGNS.search(file.read()):
            return []
    return [
        f"Nothing in the code suggests that it is distributed, so each of the {nodes} nodes would do the same work and "
        "write the same files. Ask for 1 node, or start it with torchrun and wrap the model in DistributedDataParallel."
    ]
