"""What a webhook is sent."""

import base64
import hmac
import html
from typing import Any

from django.views.decorators.debug import sensitive_variables

from jobs.models.notifications import Delivery
from jobs.notifications.message import Message

_SLACK_SECTION = 3000  # characters


def plain(delivery: Delivery) -> dict[str, Any]:
    message = Message(**delivery.message)
    return {
        "id": delivery.message_id.hex,
        "type": message.type,
        "timestamp": delivery.created.isoformat(),
        "subject": message.subject,
        "text": "\n\n".join(message.paragraphs),
        "url": message.url,
        "data": message.data,
    }


@sensitive_variables()
def signature(secret: str, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    """The headers of Standard Webhooks, for which receivers have libraries."""
    key = base64.b64decode(secret.removeprefix("whsec_"))
    digest = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }


def slack(delivery: Delivery) -> dict[str, Any]:
    """Slack makes links and mentions in `text` and in mrkdwn, so those hold only the portal's own words."""
    message = Message(**delivery.message)
    linked = f"<{_escape(message.url)}|{message.headline}>"
    texts: list[dict[str, Any]] = [{"type": "mrkdwn", "text": f"*{linked}*", "verbatim": True}]
    texts += [
        {"type": "plain_text", "text": _escape(text), "emoji": False}
        for text in (message.name, *message.paragraphs)
        if text
    ]
    blocks = [{"type": "section", "text": text} for text in texts]
    return {"text": linked, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}


def _escape(text: str) -> str:
    escaped = html.escape(text, quote=False)
    if len(escaped) <= _SLACK_SECTION:
        return escaped
    cut = escaped[: _SLACK_SECTION - 1]
    return f"{cut.rpartition('&')[0] if cut.rfind('&') > cut.rfind(';') else cut}…"
