"""`gpuportal login` and `logout`."""

import getpass
import os
import sys
from collections.abc import Sequence
from urllib.parse import urlsplit

from gpuportal.cli import saved_logs
from gpuportal.cli.client import credentials, screen
from gpuportal.cli.client.exits import Exit, Failure
from gpuportal.cli.client.options import Parser
from gpuportal.cli.client.portal import Portal


def login(parser: Parser, words: Sequence[str]) -> Exit:
    parser.add_argument("url", nargs="?", metavar="URL", help="the portal; by default, the one in use")
    parser.add_argument("--token", help="by default it is asked for, or read from stdin, which other users cannot see")
    options = parser.read(words)
    if not (url := credentials.address(options.url) if options.url else credentials.chosen_url()):
        parser.error("give the portal's address")
    saved = credentials.load()
    if url.startswith("http:") and not credentials.is_local(urlsplit(url).hostname):
        screen.tell(f"Warning: {url} is not encrypted, so others on the network could read your token.")
    token = credentials.token(options.token if options.token not in (None, "-") else _ask(url))
    me = Portal(url, token).get("me")
    credentials.store(credentials.Saved(url, {**saved.tokens, url: token}))
    for name, value in (("GPUPORTAL_URL", url), ("GPUPORTAL_TOKEN", token)):
        if os.environ.get(name, "").strip().rstrip("/") not in ("", value):
            screen.tell(f"Warning: {name} is set, and overrides this login.")
    if options.json:
        screen.json_document({"url": url, **me})
    else:
        until = f", until {screen.moment(me['token']['expires'])}" if me["token"]["expires"] else ""
        screen.show(screen.plain(f"Logged in to {url} as {me['username']}{until}."))
    return Exit.OK


def logout(parser: Parser, words: Sequence[str]) -> Exit:
    parser.add_argument("url", nargs="?", metavar="URL", help="the portal; by default, the one in use")
    options = parser.read(words)
    url = credentials.address(options.url) if options.url else credentials.chosen_url()
    saved = credentials.load()
    if forgotten := saved.tokens.pop(url, None) is not None:
        credentials.store(saved)
    if options.json:
        screen.json_document({"url": url or None, "forgotten": forgotten})
    else:
        screen.show(f"The token is forgotten. Revoke it at {url}/tokens." if forgotten else "No token was saved.")
    return Exit.OK


def _ask(url: str) -> str:
    try:
        if sys.stdin.isatty():
            text = getpass.getpass(f"Token, from {url}/tokens: ")
        else:
            text = next(saved_logs.chunks(sys.stdin.buffer), b"").decode(errors="replace")
    except EOFError:
        text = ""
    if not (text := text.strip() or os.environ.get("GPUPORTAL_TOKEN", "")):
        raise Failure(Exit.NOT_ALLOWED, f"No token was given. Make one at {url}/tokens.")
    return text
