"""A user at the practice login node, who knows the schedulers' own commands and nothing of the portal."""

import shlex
import uuid
from dataclasses import dataclass

import paramiko

from gpuportal.practice.processes import wait_until

SCHEDULERS = ("htcondor", "slurm")


@dataclass(frozen=True)
class Job:
    id: str
    folder: str


class Login:
    def __init__(self, access):
        self.access = access
        known = paramiko.hostkeys.HostKeyEntry.from_line(f"[{access.host}]:{access.port} {access.host_key}")
        self._client = paramiko.SSHClient()
        self._client.get_host_keys().add(known.hostnames[0], known.key.get_name(), known.key)
        key = paramiko.Ed25519Key.from_private_key_file(str(access.key_file))
        self._client.connect(access.host, access.port, access.username, pkey=key, timeout=30)

    def close(self):
        self._client.close()

    def run(self, command, stdin=""):
        """The output of a shell command, which must succeed."""
        feed, out, err = self._client.exec_command(command, timeout=60)
        if stdin:
            feed.write(stdin)
        feed.close()
        output, errors = out.read().decode(), err.read().decode()
        assert out.channel.recv_exit_status() == 0, f"{command}\n{output}{errors}"
        return output.strip()

    def submit(self, scheduler, script, options=None):
        """Queue a shell script with one GPU. It finds its folder on the login node in $FOLDER."""
        folder = f"{self.access.work_root}/{uuid.uuid4().hex}"
        text = f"#!/bin/sh\nFOLDER={folder}\n{script}\n"
        self.run(f"mkdir {folder} && cat >{folder}/job.sh && chmod +x {folder}/job.sh", text)
        if scheduler == "slurm":
            step = shlex.quote(f"exec srun {folder}/job.sh")
            command = f"sbatch --parsable --nodes=1 --gpus=1 --mem=2048 {' '.join(options or [])} --wrap={step}"
            return Job(self.run(f"cd {folder} && {command}"), folder)
        lines = [
            *("executable = job.sh", "should_transfer_files = yes", "request_gpus = 1", "request_memory = 2048"),
            *(["+WantGPULab = true"] if options is None else options),
            "queue\n",
        ]
        return Job(self.run(f"cd {folder} && condor_submit -terse", "\n".join(lines)).split()[0], folder)

    def lines(self, job, name):
        """The lines so far of a file in the job's folder."""
        return self.run(f"cat {job.folder}/{name} 2>/dev/null || true").splitlines()

    def wait_for_lines(self, job, name, count=1, seconds=60):
        wait_until(lambda: len(self.lines(job, name)) >= count, seconds, f"line {count} of {name} from {job}")
        return self.lines(job, name)
