"""The exchange with the provider: a code flow with PKCE, a state and a nonce.

Its metadata and keys are read for each sign-in. So a new key works at once, and an outage is told on our own page.
"""

import contextlib
import logging
import re
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import requests
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client.errors import InvalidIDTokenError, InvalidUserInfoError, MismatchingIssuerError
from authlib.integrations.django_client import OAuth

from portal.campus.configuration import Campus, is_private
from portal.campus.failures import Denied, Failure, Misconfigured, Stale, Unavailable

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5
# A provider that hangs must leave threads for the pages of those who are signed in.
_turns = threading.BoundedSemaphore(8)
_REQUIRED = ("authorization_endpoint", "token_endpoint", "jwks_uri")


@dataclass(frozen=True)
class Flow:
    """What the browser keeps while it is at the provider."""

    state: str
    nonce: str
    code_verifier: str


def begin(campus: Campus, callback: str) -> tuple[str, Flow]:
    """Returns where to send the browser."""
    with _client(campus) as client:
        made = client.create_authorization_url(callback)
    return made["url"], Flow(made["state"], made["nonce"], made["code_verifier"])


def finish(campus: Campus, callback: str, flow: Flow, answer: Mapping[str, Any]) -> dict[str, Any]:
    """The verified claims, for the query with which the browser came back."""
    if "error" in answer:
        logger.warning("Campus sign-in: %.100r, %.300r", answer["error"], answer.get("error_description"))
        raise _refusal(answer["error"])
    if not answer.get("code"):
        raise Stale
    with _client(campus) as client:
        token = client.fetch_access_token(callback, code=answer["code"], code_verifier=flow.code_verifier)
        if not (signed := client.parse_id_token(token, nonce=flow.nonce)):
            raise InvalidIDTokenError(description="There is none.")
        if not (isinstance(signed["sub"], str) and 0 < len(signed["sub"]) <= 255 and signed["sub"].isprintable()):
            raise InvalidIDTokenError(description="Its subject is not a text of 1 to 255 characters.")
        more = {}
        if client.server_metadata.get("userinfo_endpoint"):
            more = dict(client.userinfo(token={**token, "userinfo": signed}))  # which holds the subjects to each other
    if "email" in signed and signed["email"] != more.get("email"):
        more.pop("email_verified", None)  # that is said of another address
    return {**more, **signed}


@contextlib.contextmanager
def _client(campus: Campus) -> Iterator[Any]:
    if not _turns.acquire(blocking=False):
        logger.warning("Campus sign-in: too many are waiting for the provider.")
        raise Unavailable
    try:
        yield _discover(campus)
    except Failure:
        raise
    except Exception as error:  # a malformed answer surfaces from Authlib as nearly anything
        logger.warning("Campus sign-in: %s: %.500r", type(error).__name__, str(error))
        raise _explain(error) from None
    finally:
        _turns.release()


def _discover(campus: Campus) -> Any:
    client = OAuth().register(
        "campus",
        issuer=campus.issuer,
        server_metadata_url=f"{campus.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_id=campus.client_id,
        client_secret=campus.client_secret or None,
        client_kwargs={"scope": campus.scopes, "code_challenge_method": "S256", "default_timeout": TIMEOUT_SECONDS},
    )
    metadata = client.load_server_metadata()
    for name in (*_REQUIRED, *["userinfo_endpoint"] * bool(metadata.get("userinfo_endpoint"))):
        if not is_private(metadata.get(name) or ""):
            raise ValueError(f"The provider's {name} is not an https address: {metadata.get(name)}")
    methods = metadata.get("token_endpoint_auth_methods_supported") or ()
    if campus.client_secret and "client_secret_post" in methods and "client_secret_basic" not in methods:
        client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
    return client


def _explain(error: Exception) -> Failure:
    match error:
        case requests.exceptions.SSLError():
            return Misconfigured("The portal could not make a trusted TLS connection to the provider.")
        case requests.ConnectionError() | requests.Timeout() | requests.exceptions.ChunkedEncodingError():
            return Unavailable()
        case requests.HTTPError(response=requests.Response(status_code=status)) if status >= 500 or status == 429:
            return Unavailable()
        case MismatchingIssuerError():
            return Misconfigured("The provider calls itself by another address than GPUPORTAL_OIDC_ISSUER.")
        case InvalidIDTokenError() | InvalidUserInfoError():
            return Misconfigured("The provider's word on who you are could not be verified.")
        case AuthlibBaseError():
            return _refusal(str(error.error))
        case _:
            return Misconfigured("What answers at GPUPORTAL_OIDC_ISSUER is not an OpenID provider that can be used.")


def _refusal(code: str) -> Failure:
    """By the codes of RFC 6749. Their descriptions go only to the log, since they can come by a link."""
    match code:
        case "access_denied":
            return Denied("The sign-in was cancelled, or your campus does not let you use this portal.")
        case "invalid_grant":
            return Stale()
        case "server_error" | "temporarily_unavailable":
            return Unavailable()
        case "invalid_client":
            return Misconfigured("The provider does not accept the portal's client id and secret.")
        case _:
            named = f" with “{code}”" if re.fullmatch("[a-z_]{1,40}", code) else ""
            return Misconfigured(f"The provider refused the portal's request{named}.")
