"""Users' private keys and certificates. Each ValueError is worded for the user."""

import io
import time
from datetime import UTC, datetime
from pathlib import Path

import paramiko
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from paramiko.pkey import PublicBlob

from gpuportal.schedulers.errors import LoginRefused

_Private = ed25519.Ed25519PrivateKey | ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
_FAR_FUTURE = datetime(9000, 1, 1, tzinfo=UTC).timestamp()


def generate() -> str:
    """A private key in OpenSSH's format, with no passphrase."""
    return _text(ed25519.Ed25519PrivateKey.generate())


def adopt(text: str, passphrase: str = "") -> str:
    """A private key as its owner saved it, in the form that `generate` gives."""
    data = "".join(f"{line.strip()}\n" for line in text.lstrip("\ufeff").strip().splitlines()).encode()
    if b"PRIVATE KEY-----" not in data:
        raise ValueError('This is not a private key. Give the file that begins with "-----BEGIN", not the .pub one.')
    load = serialization.load_ssh_private_key if b"OPENSSH" in data[:50] else serialization.load_pem_private_key
    try:
        try:
            key = load(data, None)
        except TypeError:  # it is encrypted
            key = load(data, passphrase.encode())
    except Exception:  # each format fails in its own way
        raise ValueError("This private key cannot be read. Give all of its lines, and its passphrase.") from None
    if not isinstance(key, _Private):
        raise ValueError("This kind of private key cannot be used. Give an Ed25519, ECDSA or RSA key.")
    return _text(key)


def public_half(private: str) -> str:
    return _public_line(serialization.load_ssh_private_key(private.encode(), None).public_key())


def read_certificate(text: str, public_key: str) -> str:
    """A user's certificate for that key, on one line, unless it has expired."""
    certificate = _certificate(text)
    if certificate.type is not serialization.SSHCertificateType.USER:
        raise ValueError("This is a host's certificate. Give the one that the site issued to you.")
    if _public_line(certificate.public_key()) != public_key:
        raise ValueError(
            "This certificate is for another key. Have the portal's public key signed, or give its own private key too."
        )
    if certificate.valid_before <= time.time():
        raise ValueError(_expired(certificate))
    return certificate.public_bytes().decode()


def expiry(certificate: str) -> datetime | None:
    return _expiry(_certificate(certificate))


def from_text(private: str, certificate: str = "") -> paramiko.PKey:
    """What to log in with. An expired certificate is refused here, since the host would not say why."""
    loaded = serialization.load_ssh_private_key(private.encode(), None)
    kind: type[paramiko.PKey] = paramiko.ECDSAKey
    if not isinstance(loaded, ec.EllipticCurvePrivateKey):
        kind = paramiko.RSAKey if isinstance(loaded, rsa.RSAPrivateKey) else paramiko.Ed25519Key
    key = kind.from_private_key(io.StringIO(private if kind is paramiko.Ed25519Key else _pem(loaded)))
    if certificate:
        parsed = _certificate(certificate)
        if parsed.valid_before <= time.time():
            raise LoginRefused(_expired(parsed))
        key.public_blob = PublicBlob.from_string(certificate)
    return key


def from_file(path: Path) -> paramiko.PKey:
    try:
        return paramiko.PKey.from_path(path)
    except Exception as error:  # each type of key fails in its own way
        raise LoginRefused(
            f"Could not read the private key {path}. It must be in OpenSSH's format, with no passphrase."
        ) from error


def _text(key: _Private) -> str:
    form = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    return key.private_bytes(*form).decode()


def _pem(key: serialization.SSHPrivateKeyTypes) -> str:
    form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    return key.private_bytes(*form).decode()


def _public_line(key: serialization.SSHPublicKeyTypes) -> str:
    return key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()


def _certificate(text: str) -> serialization.SSHCertificate:
    try:
        found = serialization.load_ssh_public_identity(" ".join(text.lstrip("\ufeff").split()[:2]).encode())
    except Exception:  # each type of key fails in its own way
        found = None
    if not isinstance(found, serialization.SSHCertificate):
        raise ValueError("This is not an SSH certificate. Give the whole line of the file that ends in -cert.pub.")
    return found


def _expiry(certificate: serialization.SSHCertificate) -> datetime | None:
    return datetime.fromtimestamp(certificate.valid_before, UTC) if certificate.valid_before < _FAR_FUTURE else None


def _expired(certificate: serialization.SSHCertificate) -> str:
    return f"The certificate expired at {_expiry(certificate):%Y-%m-%d %H:%M} UTC. Get a new one from the site."
