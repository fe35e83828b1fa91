"""The practice login node: its keys and its sshd."""

import shlex
import subprocess
from pathlib import Path

from gpuportal.practice import PracticeError
from gpuportal.practice.daemons import Daemons
from gpuportal.practice.plan import LOOPBACK, Plan


def ensure_key(keygen: Path, key: Path) -> str:
    """Create the private key unless it exists, and return its public half as "ssh-ed25519 AAAA..."."""

    def run(*arguments: str | Path) -> str:
        done = subprocess.run([keygen, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode != 0:
            raise PracticeError(f"ssh-keygen failed: {done.stderr.strip()}\nRemove {key} and start again.")
        return done.stdout

    if not key.exists():
        draft = key.with_suffix(".new")
        draft.unlink(missing_ok=True)
        run("-q", "-t", "ed25519", "-N", "", "-C", "", "-f", draft)
        Path(f"{draft}.pub").unlink()
        draft.rename(key)
    key.chmod(0o600)
    return " ".join(run("-y", "-f", key).split()[:2])


def files(plan: Plan) -> dict[str, str]:
    """The configuration, by name under `plan.etc`. The keys go beside it, as host_key and authorized_keys."""
    settings = {
        "ListenAddress": f"{LOOPBACK}:{plan.ports['ssh']}",
        "HostKey": plan.etc / "host_key",
        "AuthorizedKeysFile": plan.etc / "authorized_keys",
        "SshdSessionPath": plan.tool("access") / "libexec/sshd-session",
        "SshdAuthPath": plan.tool("access") / "libexec/sshd-auth",
        "PidFile": "none",
        "StrictModes": "no",
        "PasswordAuthentication": "no",
        "KbdInteractiveAuthentication": "no",
        "PermitUserRC": "no",
        "DisableForwarding": "yes",
        # Every client has the same address, so one dropped login would lock the portal out.
        "PerSourcePenalties": "no",
        "MaxStartups": "100",
        "Subsystem": "sftp internal-sftp",
        "SetEnv": " ".join(f'"{name}={value}"' for name, value in plan.environment().items()),
    }
    return {"sshd_config": "".join(f"{name} {value}\n" for name, value in settings.items())}


def start(plan: Plan, daemons: Daemons) -> None:
    # A login shell reads /etc/profile, which on Debian resets the path.
    (plan.home / ".profile").write_text(f"export PATH={shlex.quote(plan.environment()['PATH'])}\n")
    daemons.start("sshd", plan.tool("access") / "bin/sshd", "-D", "-e", "-f", plan.etc / "sshd_config")
    daemons.wait("sshd", lambda: "Server listening" in daemons.output("sshd"))
