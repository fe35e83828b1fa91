"""The real programs that the tests run. As a script, it installs them: with --full, the long tests' too."""

import fcntl
import os
import shutil
import subprocess
import sys

from gpuportal.practice import PracticeError, debian, tools


def postgresql():
    return tools.install_conda("postgresql", ["postgresql =17", "bubblewrap"], print) / "bin"


def old_tensorflow():
    """The Python of CHTC's TensorFlow template."""
    specs = ["python ==3.7.12", "tensorflow ==2.6.0 cpu_py37*", "keras ==2.6.0"]
    return tools.install_conda("tensorflow26", specs, print) / "bin" / "python"


def login_node():
    """conda-forge's sshd has no PAM, and so asks no questions."""
    bundle = debian.Bundle(
        name="login-node",
        title="OpenSSH with PAM, tcsh and zsh",
        release="bookworm",
        programs=("openssh-server", "libpam-modules", "libpam-oath", "tcsh", "zsh"),
        libraries=(
            *("libaudit1", "libc6", "libcap2", "libcom-err2", "libcrypt1", "libgssapi-krb5-2", "liboath0"),
            *("libpam0g", "libselinux1", "libssl3", "libsystemd0", "libtinfo6", "libwrap0", "zlib1g"),
        ),
        private_libraries=(),
    )
    return tools.install_debian(bundle, print)


def deployment():
    """The folder of `caddy` and `docker-compose`."""
    return tools.install_conda("deployment", ["caddy ==2.11.2", "docker-compose ==5.5.1"], print) / "bin"


def minio():
    return tools.install_conda("minio", ["minio-server ==2025.01.20.14.49.07"], print) / "bin" / "minio"


def node():
    """A prefix with bin/node, and with axe-core and oidc-provider in its node_modules."""
    prefix = tools.install_conda("node", ["nodejs =24"], print)
    packages = ["axe-core@4.14.1", "oidc-provider@9.16.1"]
    with (prefix / "npm.lock").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read().split()[-len(packages) :] != packages:
            command = [prefix / "bin/npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--no-save"]
            environment = {**os.environ, "PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"}
            subprocess.run([*command, "--prefix", prefix, *packages], env=environment, check=True)
            print(*packages, file=stamp)
    return prefix


def chromium():
    if found := os.environ.get("CHROMIUM") or shutil.which("chromium"):
        return found
    print("Installing Chromium with apt", flush=True)
    apt = [*(["sudo"] if os.getuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    try:
        subprocess.run([*apt, "update"], check=False)  # one broken source need not stop the others
        subprocess.run([*apt, "install", "--no-install-recommends", "chromium", "fonts-dejavu-core"], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise PracticeError(f"Could not install Chromium ({error}). Install it, or name it in CHROMIUM.") from None
    return shutil.which("chromium")


if __name__ == "__main__":
    try:
        tools.install_redis(print)
        tools.install_clusters(print, accounting="--full" in sys.argv)
        postgresql()
        login_node()
        deployment()
        minio()
        node()
        chromium()
        if "--full" in sys.argv:
            old_tensorflow()
    except PracticeError as error:
        raise SystemExit(str(error)) from None
