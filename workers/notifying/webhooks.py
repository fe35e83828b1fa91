"""Post a message to a webhook. Its address is a secret, and an answer may repeat it, so errors quote neither."""

import contextlib
import http.client
import json
import re
import time

from django.views.decorators.debug import sensitive_variables

from clusters import sealing
from gpuportal.schedulers.errors import LoginRefused
from jobs.models.notifications import Delivery, Destination
from jobs.notifications import destinations, hosts
from workers.notifying import payloads
from workers.notifying.attempt import Attempt, Undelivered

_PASSING = (408, 425, 429)
_ANSWER_BYTES = 100
_SLACK_ERRORS = {
    b"channel_is_archived": "Its channel is archived.",
    b"channel_not_found": "Its channel no longer exists.",
    b"action_prohibited": "The workspace's administrators forbid it to post there.",
    b"invalid_token": "Its token is wrong or has been revoked.",
    b"no_service": "It has been disabled or removed.",
}


@sensitive_variables()
def send(delivery: Delivery) -> None:
    destination = delivery.destination
    try:
        target = hosts.check(sealing.unseal(destination.sealed_url))
        secret = destinations.signing_secret(destination)
    except hosts.NotAllowed as error:
        raise Undelivered(str(error), is_final=True) from None
    except LoginRefused:
        why = "Its address cannot be decrypted, because the portal's own secret key has changed. Add the webhook again."
        raise Undelivered(why, is_final=True) from None
    payload = payloads.slack if destination.kind == Destination.Kind.SLACK else payloads.plain
    body = json.dumps(payload(delivery)).encode()
    headers = {"Content-Type": "application/json", "User-Agent": "gpuportal", "Connection": "close"}
    if secret:
        headers |= payloads.signature(secret, delivery.message_id.hex, int(time.time()), body)
    _post(target, body, headers)


@sensitive_variables()
def _post(target: hosts.Target, body: bytes, headers: dict[str, str]) -> None:
    """http.client follows no redirect, reads no proxy or .netrc, logs nothing, and bounds an answer's headers."""
    client = http.client.HTTPConnection(target.host, target.port)
    client.default_port = 443 if target.scheme == "https" else 80  # which the Host header leaves out
    with Attempt(target.host) as attempt, contextlib.closing(client):
        connection = attempt.connect(target.host, target.port, only_public=not target.is_internal)
        client.sock = attempt.encrypt(connection, target.host) if target.scheme == "https" else connection
        try:
            client.request("POST", target.path, body, headers)
            response = client.getresponse()
        except http.client.HTTPException:
            raise ConnectionError from None
        with response:
            if not 200 <= response.status < 300:
                raise _refusal(target.host, response)


def _refusal(host: str, response: http.client.HTTPResponse) -> Undelivered:
    status = response.status
    answered = f"{host} answered {status} {http.client.responses.get(status, '')}".strip()
    if status >= 500 or status in _PASSING:
        wait = re.fullmatch("[0-9]{1,9}", response.getheader("Retry-After", ""))
        return Undelivered(f"{answered}.", wait=int(wait[0]) if wait else 0)
    if 300 <= status < 400:
        return Undelivered(f"{answered}. Redirects are not followed: add the address that it leads to.", is_final=True)
    why = "Check the webhook's address and format."
    with contextlib.suppress(OSError, http.client.HTTPException):
        why = _SLACK_ERRORS.get(response.read(_ANSWER_BYTES).strip(), why)
    return Undelivered(f"{answered}. {why}", is_final=True)
