"""One settings file, driven by the environment. docs/administration.md lists the variables."""

import hashlib
import math
import os
from pathlib import Path
from typing import Any

import dj_database_url
import django_stubs_ext
from csp.constants import NONE, SELF

from gpuportal.practice.redis import socket_path
from portal import home, outward

django_stubs_ext.monkeypatch()


def _number(name: str, default: float) -> float:
    text = os.environ.get(f"GPUPORTAL_{name}")
    try:
        value = float(text or default)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise SystemExit(f"GPUPORTAL_{name} must be a number above 0, not {text!r}.")
    return value


def _megabytes(name: str, default: float) -> int:
    return int(_number(name, default) * 2**20)


def _bundled(name: str) -> Path:
    """The wheel carries these folders inside the package; a checkout has them beside it."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


HOME = home.prepare()
EXAMPLES = _bundled("examples")

FOLLOW_WATCHED_SECONDS = _number("FOLLOW_WATCHED_SECONDS", 1)
FOLLOW_SECONDS = _number("FOLLOW_SECONDS", 10)
WATCH_SECONDS = _number("WATCH_SECONDS", 15)
SCAN_SECONDS = _number("SCAN_SECONDS", 1)
LEASE_SECONDS = _number("LEASE_SECONDS", 15)
RETRY_SECONDS = _number("RETRY_SECONDS", 5)
LOGIN_RETRY_SECONDS = _number("LOGIN_RETRY_SECONDS", 600)
ANSWER_SECONDS = _number("ANSWER_SECONDS", 120)
SUBMIT_SETTLE_SECONDS = _number("SUBMIT_SETTLE_SECONDS", 120)
RESULT_SETTLE_SECONDS = _number("RESULT_SETTLE_SECONDS", 60)
MISSING_SECONDS = _number("MISSING_SECONDS", 600)
SILENT_SECONDS = _number("SILENT_SECONDS", 300)
SAMPLE_SECONDS = _number("SAMPLE_SECONDS", 5)
PATIENCE_SECONDS = _number("PATIENCE_SECONDS", 60)
KEEP_FOLDER_SECONDS = _number("KEEP_FOLDER_SECONDS", 600)
FILES_SECONDS = _number("FILES_SECONDS", 3)
FILE_REPLY_SECONDS = _number("FILE_REPLY_SECONDS", 600)
GIT_SECONDS = _number("GIT_SECONDS", 900)
QUEUE_SECONDS = _number("QUEUE_SECONDS", 60)
QUOTA_SECONDS = _number("QUOTA_SECONDS", 10)
OFFERS_SECONDS = _number("OFFERS_SECONDS", 3600)
KEEP_UPLOADS_SECONDS = _number("KEEP_UPLOADS_SECONDS", 86400)
KEEP_PARTIAL_SECONDS = _number("KEEP_PARTIAL_SECONDS", 604800)
SWEEP_SECONDS = _number("SWEEP_SECONDS", 3600)
LINK_SECONDS = _number("LINK_SECONDS", 86400)

CONDA_FORGE_URL = os.environ.get("GPUPORTAL_CONDA_FORGE_URL", "")

PUBLIC_URL = outward.public_url(home.local_url(HOME))
SMTP = outward.mail_server()
NOTIFY_SECONDS = _number("NOTIFY_SECONDS", 15)
NOTIFY_RETRY_SECONDS = _number("NOTIFY_RETRY_SECONDS", 30)
NOTIFY_GIVE_UP_SECONDS = _number("NOTIFY_GIVE_UP_SECONDS", 86400)
KEEP_DELIVERIES_SECONDS = _number("KEEP_DELIVERIES_SECONDS", 2592000)

MAX_SCRIPT_BYTES = _megabytes("MAX_SCRIPT_MB", 10)
MAX_UPLOAD_BYTES = _megabytes("MAX_UPLOAD_MB", 512)
MAX_PROJECT_FILES = int(_number("MAX_PROJECT_FILES", 2000))
MAX_UPLOAD_FILES = int(_number("MAX_UPLOAD_FILES", 200))
MAX_DATASET_BYTES = _megabytes("MAX_DATASET_MB", 51200)
MAX_DATASET_FILES = int(_number("MAX_DATASET_FILES", 500000))
MAX_LOG_BYTES = _megabytes("MAX_LOG_MB", 2048)
MAX_ARTIFACT_BYTES = _megabytes("MAX_ARTIFACT_MB", 102400)
MAX_IDLE_STARTS = int(_number("MAX_IDLE_STARTS", 5))
MAX_METRICS = int(_number("MAX_METRICS", 100))

SECRET_KEY = os.environ.get("GPUPORTAL_SECRET_KEY") or home.secret_key(HOME)
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *os.environ.get("GPUPORTAL_HOSTS", "").replace(",", " ").split()]
ROOT_URLCONF = "portal.urls"
USE_I18N = False
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "portal",
    "workers",
    "jobs",
    "clusters",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "ninja",  # for its copy of Swagger UI
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "portal.middleware.FullDisk",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "portal.middleware.whole_page_redirects",
    "portal.api.wrong_method_refusals",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_bundled("templates")],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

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

MEDIA_ROOT = HOME / "artifacts"
FILE_UPLOAD_HANDLERS = ["jobs.intake.receiving.LimitedUploadHandler"]
FILE_UPLOAD_TEMP_DIR = HOME / "tmp"
FILE_UPLOAD_PERMISSIONS = 0o600
FILE_UPLOAD_DIRECTORY_PERMISSIONS = 0o700
DATA_UPLOAD_MAX_NUMBER_FILES = None  # the handler counts them, and keeps the rest of the form
DATA_UPLOAD_MAX_NUMBER_FIELDS = 1000 + MAX_UPLOAD_FILES

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True
WHITENOISE_MAX_AGE = 0

AUTH_USER_MODEL = "portal.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword")
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "jobs:list"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"
# Browsers share cookies among a host's ports, and two homes can run at once.
_suffix = hashlib.sha256(SECRET_KEY.encode()).hexdigest()[:8]
SESSION_COOKIE_NAME = f"gpuportal-session-{_suffix}"
CSRF_COOKIE_NAME = f"gpuportal-csrf-{_suffix}"
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        **{f"{kind}-src": [SELF] for kind in ("script", "style", "img", "connect")},
        "form-action": [SELF],
        **{name: [NONE] for name in ("default-src", "base-uri", "frame-ancestors")},
    }
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"timed": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "timed"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django.request": {"level": "ERROR"}, "paramiko": {"level": "CRITICAL"}},
}
