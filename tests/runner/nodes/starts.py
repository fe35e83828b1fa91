"""Starts on several nodes with no scheduler: a runner for each, with the variables that srun and job.sbatch give."""

import contextlib
import itertools
import signal

import psutil

from tests.runner.harness import is_gone, wait_for

_meetings = itertools.count()


class Nodes:
    def __init__(self, job, count=2, **options):
        job.change_spec(nodes=count)
        step = {"GPUPORTAL_MEETING": f"submits/a1/meeting-{next(_meetings)}", "OMP_NUM_THREADS": "1"}
        step |= dict.fromkeys(("SLURM_NTASKS", "SLURM_NNODES"), str(count))
        places = [dict.fromkeys(("SLURM_PROCID", "SLURM_NODEID"), str(index)) for index in range(count)]
        # The first comes last, since the harness works out the start's number before its runner claims it.
        self.runners = [
            job.start(**step, **places[index], SLURMD_NODENAME=f"n{index + 1}", **options)
            for index in reversed(range(count))
        ][::-1]
        self.first = self.runners[0]

    def wait(self):
        """Return the first node's start."""
        self.statuses = [runner.wait().status for runner in self.runners]
        return self.first

    def family(self, index):
        runner = psutil.Process(self.runners[index].process.pid)
        return [*runner.children(recursive=True), runner]

    def signal(self, processes, number=signal.SIGTERM):
        """Signal some processes, and wait until none is left on any node."""
        everyone = [process.pid for index in range(len(self.runners)) for process in self.family(index)]
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        self.wait()
        wait_for(lambda: all(map(is_gone, everyone)), "the script's processes to end", 20)
        return self.first

    def evict(self, everything=False):
        """`everything`: every process is signalled, as where Slurm tracks them all."""
        families = [self.family(index) for index in range(len(self.runners))]
        return self.signal([process for family in families for process in (family if everything else family[-1:])])


def results(log):
    """The lines of all nodes, whose order is a matter of chance."""
    return sorted(line[line.index("RESULT") :] for line in log.splitlines() if "RESULT" in line)
