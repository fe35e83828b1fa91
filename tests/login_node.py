"""A real sshd with PAM on loopback, whose users each log in in another way.

The second factors are PAM's own: a one-time passcode, and a command that waits as Duo does for a push to be approved.
"""

import os
import signal
import subprocess

import psutil

from gpuportal.practice import sshd, tools
from gpuportal.practice.processes import Child, wait_until_ready
from tests import programs
from tests.stack.harness import free_port

PASSWORD = "correct hörse ~ battery"
PASSCODE = "755224"  # the first of RFC 4226's example
_HASH = "$5$tests$2lW6GfYan8FIadQ3qR1JXurQSKw4xKv8cAOxmYBtZC2"
_SECRET = b"12345678901234567890".hex()
# Name: login shell, and sshd's AuthenticationMethods.
USERS = {
    "duo": ("tcsh", "keyboard-interactive"),
    "push": ("zsh", "publickey,keyboard-interactive"),
    "plain": ("zsh", "password"),
    "keyed": ("tcsh", "publickey"),
    "either": ("zsh", "publickey keyboard-interactive"),
}


class LoginNode:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self._prefix = programs.login_node()
        self._programs = tools.install_access(print) / "bin"
        self.home = folder / "home"
        for name in ("etc/pam.d", "home"):
            (folder / name).mkdir(parents=True)
        self.host_key = self.new_key("host_key")
        self.new_key("authority")
        for name, text in self._files().items():
            (folder / name).write_text(text)
        self.reset()

    def start(self):
        system = [path for path in ("/usr", "/bin", "/lib", "/lib64", str(self._prefix)) if os.path.exists(path)]  # noqa: PTH110
        argv = [self._programs / "bwrap", "--unshare-user", "--uid", "1000", "--gid", "1000", "--dev", "/dev"]
        argv += [word for path in system for word in ("--ro-bind", path, path)]
        argv += ["--proc", "/proc", "--bind", self.folder, "/node", "--ro-bind", self.folder / "etc", "/etc"]
        argv += ["--unshare-pid", self._prefix / "usr/sbin/sshd", "-D", "-e", "-f", "/etc/sshd_config"]
        self._child = Child("sshd", list(map(str, argv)), self.folder / "log", {"PATH": "/usr/bin:/bin"})
        wait_until_ready(self._child, lambda: "Server listening" in self._child.output(), 30)
        return self

    def stop(self):
        self._child.stop(grace=1)

    def reset(self):
        """The passcode can be used again, no key is authorized, and no push has been sent."""
        self.renew_passcode()
        for name in ("authorized_keys", "pushes", "phone"):
            (self.folder / name).write_text("")

    def renew_passcode(self):
        (self.folder / "passcodes").write_text(f"HOTP duo - {_SECRET}\n")

    def new_key(self, name):
        """Returns its public half. As "host_key", it is what the next connection is shown."""
        (self.folder / name).unlink(missing_ok=True)
        return sshd.ensure_key(self._programs / "ssh-keygen", self.folder / name)

    def keygen(self, *words):
        argv = [self._programs / "ssh-keygen", "-q", *words]
        return subprocess.run(argv, cwd=self.folder, capture_output=True, text=True, check=True).stdout

    def certify(self, public_key, name="keyed", validity="+1h"):
        (self.folder / "user.pub").write_text(public_key)
        self.keygen("-s", "authority", "-I", "test", "-n", name, "-V", validity, "user.pub")
        return (self.folder / "user-cert.pub").read_text()

    def authorize(self, public_key):
        (self.folder / "authorized_keys").write_text(f"{public_key}\n")

    def tap(self, choice):
        """Answer "approve" or "deny" to the push that waits, and to those that follow."""
        (self.folder / "phone").write_text(f"{choice}\n")

    def hang_up(self):
        """End every connection, as a restart of the node would."""
        for process in self._sessions():
            process.send_signal(signal.SIGKILL)

    @property
    def has_sessions(self):
        return bool(self._sessions())

    @property
    def pushes(self):
        return len((self.folder / "pushes").read_text())

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def connections(self):
        return self.log.count("Connection from")

    def _sessions(self):
        found = []
        for process in psutil.Process(self._child.pid).children(recursive=True):
            try:
                if process.name() == "sshd" and process.parent().name() == "sshd" and process.status() != "zombie":
                    found.append(process)
            except psutil.NoSuchProcess:
                continue
        return found

    def _files(self):
        (modules,) = self._prefix.glob("lib/*/security")
        (oath,) = self._prefix.glob("**/security/pam_oath.so")
        shells = {name: next(self._prefix.glob(f"**/bin/{name}")) for name in ("tcsh", "zsh")}
        noise = "echo Welcome; /bin/sh -c 'printf \"Disk quota: 93%%\" >&2'\n"
        return {
            "etc/passwd": "".join(
                f"{name}:{_HASH}:1000:1000::/node/home:{shells[shell]}\n" for name, (shell, _) in USERS.items()
            ),
            "etc/group": "users:x:1000:\n",
            "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
            "etc/banner": "Authorized use only.\n\x1b[1mMaintenance on Tuesday\x1b[0m\n",
            "etc/menu": "Duo two-factor login for <b>%u</b>\n\nEnter a passcode.\n",
            "etc/push": "printf . >> /node/pushes\nuntil read choice < /node/phone; do sleep 0.05; done\n"
            '[ "$choice" = approve ]\n',
            "etc/pam.d/sshd": f"""
                auth [success=ignore default=2] {modules}/pam_succeed_if.so user = push
                auth optional {modules}/pam_echo.so Pushed a login request to your device
                auth [success=done default=die] {modules}/pam_exec.so quiet /bin/sh /etc/push
                auth requisite {modules}/pam_unix.so nodelay
                auth sufficient {modules}/pam_succeed_if.so user != duo
                auth optional {modules}/pam_echo.so file=/etc/menu
                auth requisite {oath} usersfile=/node/passcodes
                account required {modules}/pam_permit.so
                session required {modules}/pam_permit.so
            """.replace("    ", ""),
            "etc/sshd_config": f"""
                ListenAddress 127.0.0.1:{self.port}
                HostKey /node/host_key
                AuthorizedKeysFile /node/authorized_keys
                TrustedUserCAKeys /node/authority.pub
                Banner /etc/banner
                UsePAM yes
                PidFile none
                StrictModes no
                LogLevel VERBOSE
                PermitOpen 127.0.0.1:*
            """
            + "".join(f"Match User {name}\nAuthenticationMethods {ways}\n" for name, (_, ways) in USERS.items()),
            "authority.pub": self.keygen("-y", "-f", "authority"),
            "home/.tcshrc": noise,
            "home/.zshenv": noise,
        }
