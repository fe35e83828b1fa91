"""Where the portal runs: its home, its address, the database and Redis."""

import os
from typing import Any

import dj_database_url

from gpuportal.practice.redis import socket_path
from portal import home, outward
from portal.settings.variables import switch

# Behind one TLS proxy, which sets X-Forwarded-For and X-Forwarded-Proto.
DEPLOYED = switch("DEPLOYED")
HOME = home.prepare()
PUBLIC_URL = outward.public_url(home.local_url(HOME))
SMTP = outward.mail_server()
SECRET_KEY = os.environ.get("GPUPORTAL_SECRET_KEY") or home.secret_key(HOME)
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *os.environ.get("GPUPORTAL_HOSTS", "").replace(",", " ").split()]

_database: Any
if _url := os.environ.get("GPUPORTAL_DATABASE_URL"):
    _database = dj_database_url.parse(_url)
else:
    _database = {"ENGINE": "django.db.backends.sqlite3", "NAME": HOME / "portal.sqlite3"}
if _database["ENGINE"].endswith("sqlite3"):
    # A deferred transaction that later writes fails at once when another is writing, whatever the timeout.
    _database["OPTIONS"] = {"transaction_mode": "IMMEDIATE", "timeout": 30, "init_command": "PRAGMA journal_mode=WAL"}
DATABASES = {"default": {**_database, "CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}}

_socket = socket_path(HOME)
_timeouts = {"socket_timeout": 3, "socket_connect_timeout": 3}
REDIS_URL = f"unix://{_socket}?db=1"
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.redis.RedisCache",
        "LOCATION": REDIS_URL,
        "OPTIONS": _timeouts,
    }
}
CELERY_BROKER_URL = f"redis+socket://{_socket}"
# A message only wakes a worker, so no page waits for Redis to come back.
CELERY_BROKER_TRANSPORT_OPTIONS = {"max_retries": 0, **_timeouts}
CELERY_TASK_PUBLISH_RETRY = False
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
