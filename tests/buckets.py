"""A real MinIO server on loopback."""

import contextlib
import os
import secrets
import subprocess
import tempfile

import requests

from gpuportal.practice.processes import wait_until
from tests.programs import minio
from tests.stack.harness import free_port


@contextlib.contextmanager
def running():
    """Yields the setting S3, with no bucket in it yet."""
    address, password = f"127.0.0.1:{free_port()}", secrets.token_hex(16)
    variables = {"MINIO_ROOT_USER": "portal", "MINIO_ROOT_PASSWORD": password, "PATH": os.environ["PATH"]}
    variables |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
    with tempfile.TemporaryDirectory(prefix="minio-") as folder, requests.Session() as session:
        session.trust_env = False

        def is_ready():
            with contextlib.suppress(requests.ConnectionError):
                return session.get(f"http://{address}/minio/health/cluster", timeout=10).ok

        command = [minio(), "server", "--quiet", "--address", address, f"{folder}/data"]
        server = subprocess.Popen(command, env={**variables, "HOME": folder})
        try:
            wait_until(is_ready, 120, "MinIO")
            unset = dict.fromkeys(("BUCKET", "REGION", "PREFIX", "CA_FILE"), "")
            yield {"URL": f"http://{address}", "ACCESS_KEY": "portal", "SECRET_KEY": password, **unset}
        finally:
            server.kill()
            server.wait()
