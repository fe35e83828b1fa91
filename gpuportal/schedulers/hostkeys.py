"""Public keys as text: "TYPE BASE64"."""

import base64
import hashlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import paramiko

_TYPES = ("ssh-ed25519", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521", "ssh-rsa")
_ADVICE = 'Give one line like "ssh-ed25519 AAAA...", as ssh-keyscan prints it or known_hosts has it.'


def parse_host_key(text: str) -> "paramiko.PKey":
    """Read one key, with or without host names before it and a comment after it."""
    import paramiko  # slow to import, and pages rarely need it

    lines = _lines(text)
    if len(lines) > 1:
        raise ValueError(f"These are {len(lines)} lines, and one key is pinned. {_ADVICE}")
    words = lines[0] if lines else [""]
    if words[0].startswith("@"):
        raise ValueError(f"A line that begins with @ holds an authority's key or a revoked one. {_ADVICE}")
    if words[0] not in _TYPES:
        words = words[1:]
    if len(words) < 2 or words[0] not in _TYPES:
        raise ValueError(f"This is not a host's public key. {_ADVICE}")
    try:
        blob = base64.b64decode(words[1], validate=True)
        key = paramiko.PKey.from_type_string(words[0], blob)
    except Exception as error:  # each type of key fails in its own way
        raise ValueError(f"This host key is damaged. {_ADVICE}") from error
    if key.asbytes() != blob or key.get_name() != words[0]:  # paramiko pads a key that was cut short
        raise ValueError(f"This host key is damaged. {_ADVICE}")
    return key


def line(key: "paramiko.PKey") -> str:
    return f"{key.get_name()} {key.get_base64()}"


def fingerprint(text: str) -> str:
    """Of a key that `parse_host_key` has accepted, as `ssh-keygen -l` prints it."""
    words = _lines(text)[0]
    blob = base64.b64decode(next(words[place + 1] for place, word in enumerate(words) if word in _TYPES))
    return "SHA256:" + base64.b64encode(hashlib.sha256(blob).digest()).decode().rstrip("=")


def _lines(text: str) -> list[list[str]]:
    """The words of each that is no comment."""
    return [words for words in map(str.split, text.lstrip("\ufeff").splitlines()) if words and words[0][0] != "#"]
