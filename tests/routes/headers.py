"""What every answer must tell a browser."""

import re
from html.parser import HTMLParser

STRICT = {
    **{name: {"'none'"} for name in ("default-src", "base-uri", "frame-ancestors")},
    **{name: {"'self'"} for name in ("script-src", "style-src", "img-src", "connect-src", "form-action")},
}
FIXED = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
# These show a secret, or ask for one.
NEVER_STORED = re.compile(
    r"/(sign-in.*|password|tokens|secrets|notifications|clusters/\{name\}/\w+(/live)?|admin/.*|campus/.*)"
)


class Inline(HTMLParser):
    """What the policy would keep from working."""

    def __init__(self, page):
        super().__init__()
        self.found = []
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        named = dict(attrs)
        if tag == "style" or (tag == "script" and "src" not in named and named.get("type") != "application/json"):
            self.found.append(f"<{tag}>")
        self.found += [name for name in named if name == "style" or name.startswith(("on", "hx-on"))]


def faults(route, response, body):
    for name, value in FIXED.items():
        if response.get(name) != value:
            yield f"gets {name}: {response.get(name)}"
    if "camera=()" not in response.get("Permissions-Policy", ""):
        yield "gets no Permissions-Policy"
    kind, caching = response.get("Content-Type", ""), response.get("Cache-Control", "")
    shows_secret = response.status_code < 300 and NEVER_STORED.fullmatch(route)
    if not re.search("no-store" if shows_secret or kind == "application/json" else "no-store|private", caching):
        yield f"gets Cache-Control: {caching}"
    rules = [rule.split() for rule in response.get("Content-Security-Policy", "").split(";")]
    policy = {rule[0]: set(rule[1:]) for rule in rules if rule}
    if kind.startswith("text/html"):
        if policy != STRICT | ({"img-src": {"'self'", "data:"}} if route == "/api/v1/docs" and body else {}):
            yield f"gets the policy {policy}"
        if inline := Inline(body).found:
            yield f"gets inline {inline}"
    elif policy.get("default-src") != {"'none'"}:
        yield f"gets the policy {policy}"
