"""The real oidc-provider, and a person who signs in at it over plain HTTP."""

import contextlib
import json
import subprocess
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import requests
from django.contrib import auth
from django.test import Client

from portal.campus import configuration
from tests import programs

PUBLIC_URL = "http://testserver"
CLIENT = {"client_id": "portal", "client_secret": "a:b+c %2F/=", "redirect_uris": [f"{PUBLIC_URL}/campus/callback"]}
DISCOVERY = "/.well-known/openid-configuration"


@contextlib.contextmanager
def running_provider():
    prefix = programs.node()
    library = prefix / "node_modules/oidc-provider/lib/index.js"
    command = [prefix / "bin/node", Path(__file__).with_name("provider.mjs"), library, json.dumps(CLIENT)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield next(line for line in process.stdout if line.startswith("Ready at")).split()[-1]
        process.terminate()


class Campus:
    def __init__(self, issuer, settings):
        self.issuer, self._settings = issuer, settings
        settings.PUBLIC_URL = PUBLIC_URL
        self.configure()
        self.change({})

    def configure(self, **more):
        given = {"ISSUER": self.issuer, "CLIENT_ID": CLIENT["client_id"], "CLIENT_SECRET": CLIENT["client_secret"]}
        self._settings.OIDC = configuration.read(lambda name: (given | more).get(name.removeprefix("OIDC_"), ""))

    def change(self, answers):
        """Has the provider alter its answers. Returns where the last request for a token had the client's secret."""
        return requests.post(f"{self.issuer}/test", json=answers, timeout=30).text

    def visit(self, address, claims, **altered):
        """Signs in at the provider, and returns the path to which it sends the browser back."""
        query = dict(parse_qsl(urlsplit(address).query)) | altered
        with requests.Session() as browser:
            form = browser.get(f"{address.partition('?')[0]}?{urlencode(query)}", allow_redirects=False, timeout=30)
            assert form.next.url.startswith(self.issuer), form.next.url
            sent = browser.post(form.next.url, {"claims": json.dumps(claims)}, allow_redirects=False, timeout=30)
            back = browser.get(sent.next.url, allow_redirects=False, timeout=30).headers["Location"]
        assert back.startswith(f"{PUBLIC_URL}/campus/callback?")
        return back.removeprefix(PUBLIC_URL)

    def sign_in(self, sub="1", name="ada", client=None, start="/campus/sign-in", **claims):
        """The callback's answer, whose `client` is the browser."""
        client = client or Client()
        return client.get(self.visit(client.get(start).url, {"sub": sub, "preferred_username": name, **claims}))


def who(answer):
    return auth.get_user(answer.client).username
