"""A real mail server and a webhook's receiver, on loopback."""

import email
import email.policy
import ipaddress
import json
import ssl
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from aiosmtpd.controller import Controller
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.stack.harness import free_port

SECRET_PATH = "/services/T0/hush-hush?token=mum"


class MailServer:
    """It refuses recipients with the `refusals`, one each, and then takes them."""

    def __init__(self, **options):
        self.mails, self.refusals, self.port = [], [], free_port()
        self._controller = Controller(self, "127.0.0.1", self.port, server_hostname="localhost", **options)

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    @property
    def variables(self):
        given = {"HOST": "127.0.0.1", "PORT": str(self.port), "SECURITY": "none", "USER": "", "PASSWORD": ""}
        named = {f"GPUPORTAL_SMTP_{name}": value for name, value in given.items()}
        return {**named, "GPUPORTAL_MAIL_FROM": "portal@example.invalid", "GPUPORTAL_PUBLIC_URL": ""}

    def to(self, address):
        return [mail for mail in self.mails if mail.recipients == [address]]

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.refusals:
            return self.refusals.pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        mail.recipients = envelope.rcpt_tos
        self.mails.append(mail)
        return "250 OK"


class Receiver:
    """It gives the `answers`, one each, and then 200. An answer is bytes, or a function of the connection's file."""

    def __init__(self, tls=None):
        self.posts, self.answers = [], []
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                post = SimpleNamespace(path=self.path, headers=self.headers, body=body, json=json.loads(body))
                answer = receiver.answers.pop(0) if receiver.answers else b"HTTP/1.0 200 OK\r\n\r\nok"
                receiver.posts.append(post)
                answer(self.wfile) if callable(answer) else self.wfile.write(answer)

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # the portal hangs up on some answers
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}{SECRET_PATH}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def certify(path):
    """A server's context for 127.0.0.1. A client trusts it with SSL_CERT_FILE set to `path`."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=receiver")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context
