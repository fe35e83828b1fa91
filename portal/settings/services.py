"""Where the portal runs: its home, its address, the database and Redis."""

import os
import re
from typing import Any
from urllib.parse import urlsplit

import dj_database_url

from gpuportal.practice.redis import socket_path
from portal import home
from portal.settings import outward
from portal.settings.variables import switch, text

# Behind one TLS proxy, which sets X-Forwarded-For and X-Forwarded-Proto.
DEPLOYED = switch("DEPLOYED")
HOME = home.prepare()
PUBLIC_URL = outward.public_url(home.local_url(HOME))
SMTP = outward.mail_server()
SECRET_KEY = os.environ.get("GPUPORTAL_SECRET_KEY") or home.secret_key(HOME)
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *os.environ.get("GPUPORTAL_HOSTS", "").replace(",", " ").split()]

if DEPLOYED:
    if not (_public := re.fullmatch(r"https://([\w.-]+|\[[\w:.]+\])(:\d+)?", PUBLIC_URL)):
        raise SystemExit(
            "A deployment needs GPUPORTAL_PUBLIC_URL: its https address with no path, such as https://gpu.example.org."
        )
    if len(SECRET_KEY) < 50 or len(set(SECRET_KEY)) < 10 or SECRET_KEY.startswith("django-insecure-"):
        raise SystemExit(
            "GPUPORTAL_SECRET_KEY is too weak for a deployment, which needs 50 random characters or more. "
            "Make one with: openssl rand -hex 32"
        )
    ALLOWED_HOSTS.append(_public[1])
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = ["^healthz$"]  # a container's health check does not pass the proxy
    SECURE_HSTS_SECONDS = 365 * 86400
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

# These messages leave the address out, since it holds a password.
_ENCODING = "Percent-encode any character of the password that is not a letter or a digit."

_database: Any
if _url := os.environ.get("GPUPORTAL_DATABASE_URL"):
    try:
        _database = dj_database_url.parse(_url)
    except ValueError:
        raise SystemExit(
            f"GPUPORTAL_DATABASE_URL must be like postgres://USER:PASSWORD@HOST:5432/NAME. {_ENCODING}"
        ) from None
else:
    _database = {"ENGINE": "django.db.backends.sqlite3", "NAME": HOME / "portal.sqlite3"}
if _database["ENGINE"].endswith("sqlite3"):
    # Mapped, a search of many rows needs no system call for each page, and all threads share one cache.
    _pragmas = f"PRAGMA journal_mode=WAL; PRAGMA mmap_size={1 << 30}; PRAGMA temp_store=MEMORY"
    # A deferred transaction that later writes fails at once when another is writing, whatever the timeout.
    _database["OPTIONS"] = {"transaction_mode": "IMMEDIATE", "timeout": 30, "init_command": _pragmas}
else:
    # jobs/prepared.py has a statement prepared at its second use. A pooler may be unable to follow that.
    _options = _database.setdefault("OPTIONS", {})
    if _options.get("prepare_threshold", "off") != "off":
        raise SystemExit("In GPUPORTAL_DATABASE_URL, prepare_threshold can only be off. Otherwise leave it out.")
    _options["prepare_threshold"] = None if "prepare_threshold" in _options else 1
DATABASES = {"default": {**_database, "CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}}


def _is_redis_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_server = parts.scheme == "redis" and parts.hostname and parts.port != 0
    except ValueError:
        return False
    return bool(is_server and re.fullmatch(r"/?\d*", parts.path) and not parts.query and not parts.fragment)


OWN_REDIS = not text("REDIS_URL")  # which `gpuportal start` runs
if OWN_REDIS:
    _socket = socket_path(HOME)
    REDIS_URL, CELERY_BROKER_URL = f"unix://{_socket}?db=1", f"redis+socket://{_socket}"
else:
    REDIS_URL = CELERY_BROKER_URL = text("REDIS_URL")
    if not _is_redis_url(REDIS_URL):
        raise SystemExit(f"GPUPORTAL_REDIS_URL must be like redis://:PASSWORD@HOST:6379/0. {_ENCODING}")
_timeouts = {"socket_timeout": 3, "socket_connect_timeout": 3}
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.redis.RedisCache",
        "LOCATION": REDIS_URL,
        "OPTIONS": _timeouts,
    }
}
# A message only wakes a worker, so no page waits for Redis to come back.
CELERY_BROKER_TRANSPORT_OPTIONS = {"max_retries": 0, **_timeouts}
CELERY_TASK_PUBLISH_RETRY = False
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
