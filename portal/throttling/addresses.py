"""Where a request comes from."""

import contextlib
import ipaddress

from django.conf import settings
from django.http import HttpRequest


def of(request: HttpRequest) -> str:
    """An IPv4 address, or an IPv6 network, since one machine can use all the addresses of its /64."""
    said = [request.META.get("REMOTE_ADDR", "")]
    if settings.DEPLOYED:
        # The proxy wrote the last entry. The client may have written those before it.
        said.insert(0, request.META.get("HTTP_X_FORWARDED_FOR", "").rpartition(",")[2].strip())
    for text in said:
        with contextlib.suppress(ValueError):
            address = ipaddress.ip_address(text)
            if isinstance(address, ipaddress.IPv4Address):
                return str(address)
            return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))
    return "unknown"
