"""Which portal to talk to, and the token for it. A saved token is only ever sent to the address it was saved for."""

import json
import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import urlsplit

from gpuportal.cli.client import saving
from gpuportal.cli.client.exits import Exit, Failure


@dataclass
class Saved:
    """`url` is the portal of the last login. `tokens` is by address."""

    url: str
    tokens: dict[str, str]


def path() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "gpuportal", "credentials.json")


def load() -> Saved:
    try:
        fields = json.loads(path().read_bytes())
        return Saved(str(fields["url"]), {url: str(token) for url, token in fields["tokens"].items()})
    except FileNotFoundError:
        return Saved("", {})
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Failure(Exit.LOCAL, f"{path()} is damaged. Delete it, and run “gpuportal login URL”.") from None


def store(saved: Saved) -> None:
    path().parent.mkdir(0o700, parents=True, exist_ok=True)
    with saving.whole(path(), replace=True, mode=0o600) as file:
        file.write(json.dumps(asdict(saved), indent=2).encode())


def chosen_url() -> str:
    """Empty if there is none."""
    text = os.environ.get("GPUPORTAL_URL", "").strip() or load().url
    return text and address(text)


def current() -> tuple[str, str]:
    if not (url := chosen_url()):
        raise Failure(Exit.NOT_ALLOWED, "No portal is chosen. Run “gpuportal login URL”, or set GPUPORTAL_URL.")
    if not (text := os.environ.get("GPUPORTAL_TOKEN", "").strip() or load().tokens.get(url)):
        raise Failure(Exit.NOT_ALLOWED, f"You have no token here. Run “gpuportal login {url}”, or set GPUPORTAL_TOKEN.")
    return url, token(text)


def token(text: str) -> str:
    """As it is pasted. The refusal does not repeat it."""
    if not (found := re.fullmatch(r"(?:Bearer\s+)?([!-~]+)", text.lstrip("\ufeff").strip().strip("\"'"))):
        raise Failure(Exit.NOT_ALLOWED, "That is not a token, which is one word of letters and digits.")
    return found[1]


def address(text: str) -> str:
    """The portal's own, from that of any of its pages."""
    text = text.strip()
    try:
        parts = urlsplit(text if "://" in text else f"//{text}")
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        host = ""
    if not re.fullmatch(r"[\w.:-]+", host) or parts.scheme not in ("", "http", "https") or "@" in parts.netloc:
        raise Failure(Exit.USAGE, "Give the portal's address, such as https://gpu.example.org, with no user name.")
    scheme = parts.scheme or ("http" if is_local(host) else "https")
    ending = "" if port in (None, {"http": 80, "https": 443}[scheme]) else f":{port}"
    return f"{scheme}://{f'[{host}]' if ':' in host else host}{ending}"


def is_local(host: str | None) -> bool:
    return re.fullmatch(r"localhost|127(\.\d+){3}|::1", host or "") is not None
