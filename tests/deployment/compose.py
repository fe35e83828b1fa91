"""The compose project as `docker compose config` resolves it, which takes no engine."""

import json
import os
import secrets
import shutil
import subprocess

from tests import programs
from tests.stack.harness import ROOT

SECRETS = ("GPUPORTAL_SECRET_KEY", "GPUPORTAL_DATABASE_PASSWORD", "GPUPORTAL_REDIS_PASSWORD")


def filled(**variables):
    return {"GPUPORTAL_DOMAIN": "gpu.example.invalid", **{name: secrets.token_hex(32) for name in SECRETS}, **variables}


def run_config(folder, variables):
    """In a copy of the project, whose .env is the example with these lines added."""
    folder.mkdir(exist_ok=True)
    (folder / "deploy/certs").mkdir(parents=True, exist_ok=True)
    for name in ("docker-compose.yml", "deploy/Caddyfile"):
        shutil.copy(ROOT / name, folder / name)
    lines = "".join(f"{name}={value}\n" for name, value in variables.items())
    (folder / ".env").write_text((ROOT / "deploy/example.env").read_text() + lines)
    command = [programs.deployment() / "docker-compose", "config", "--format", "json"]
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=60, check=False)


def config(folder, variables):
    ran = run_config(folder, variables)
    assert (ran.returncode, ran.stderr) == (0, "")
    return json.loads(ran.stdout)
