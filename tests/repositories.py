"""Git repositories, and a server for them on loopback."""

import base64
import datetime
import http.server
import ipaddress
import os
import ssl
import subprocess
import threading

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_SETTINGS = ("user.name=Tester", "user.email=tester@localhost", "protocol.file.allow=always")


class Repository:
    def __init__(self, path, files):
        self.path = path
        path.mkdir(parents=True)
        self.git("init", "-q", "-b", "main", "--template=")
        self.first = self.commit(files)

    def git(self, *words):
        options = [word for setting in _SETTINGS for word in ("-c", setting)]
        environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        done = subprocess.run(["git", *options, *words], cwd=self.path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, files):
        """A text that begins with `-> ` makes a link, and a name that ends in `*` an executable."""
        for name, content in files.items():
            path = self.path / name.removesuffix("*")
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str) and content.startswith("-> "):
                path.symlink_to(content[3:])
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
                path.chmod(0o755 if name.endswith("*") else 0o644)
        self.git("add", "-A")
        self.git("commit", "-q", "-m", "Change")
        return self.git("rev-parse", "HEAD")


class Server(http.server.ThreadingHTTPServer):
    """Serves the repositories below `root` over HTTPS, by git's own backend, to those who have `password`."""

    def __init__(self, root, password):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root, self.password, self.logins = root, password, []
        self.certificate = root / f"{self.server_port}.pem"
        self.certificate.write_bytes(_key_and_certificate(str(self.server_port)))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        self.server.logins += [login] if login else []
        if login.partition(":")[2] != self.server.password:
            self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="git"\r\nContent-Length: 0\r\n\r\n')
            return
        path, _, query = self.path.partition("?")
        variables = {
            **{"PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": str(self.server.root), "GIT_HTTP_EXPORT_ALL": "1"},
            **{"REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query},
            **{
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
            },
        }
        answer = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True).stdout
        status = answer[8:11] if answer.startswith(b"Status: ") else b"200"
        head, _, content = answer.partition(b"\r\n\r\n")
        self.wfile.write(b"HTTP/1.0 %b -\r\nContent-Length: %d\r\n%b\r\n\r\n%b" % (status, len(content), head, content))

    def do_POST(self):
        self.do_GET()


def _key_and_certificate(title):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, title)]), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .add_extension(x509.BasicConstraints(True, None), True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private + certificate.public_bytes(pem)
