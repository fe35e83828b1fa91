"""The settings, driven by the environment. docs/settings.md lists the variables."""

import gc
from pathlib import Path

import django_stubs_ext

from portal.settings import variables
from portal.settings.browsers import *
from portal.settings.intervals import *
from portal.settings.limits import *
from portal.settings.services import *
from portal.settings.storage import *

django_stubs_ext.monkeypatch()
# At the default of 700, the collector takes a fifth of a command's start and a third of a migration.
gc.set_threshold(20_000)


def _bundled(name: str) -> Path:
    """The wheel carries these folders inside the package; a checkout has them beside it."""
    package = Path(__file__).parents[1]
    return package / name if (package / name).is_dir() else package.parent / name


EXAMPLES = _bundled("examples")

CONDA_FORGE_URL = variables.text("CONDA_FORGE_URL")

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
    "csp.middleware.CSPMiddleware",
    "portal.middleware.guarding_headers",
    "django.middleware.security.SecurityMiddleware",
    "portal.assets.Middleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "portal.middleware.FullDisk",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "portal.middleware.whole_page_redirects",
    "portal.throttling.middleware.limit_rate",
    "portal.throttling.middleware.limit_size",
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

STATIC_URL = "/static/"
STORAGES = {
    "default": {"BACKEND": "django.core.files.storage.FileSystemStorage"},
    "staticfiles": {"BACKEND": "portal.assets.Storage"},
}
WHITENOISE_USE_FINDERS = True
WHITENOISE_MAX_AGE = 0

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "timed": {"class": "portal.logs.WithoutLinks", "format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "timed"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django.request": {"level": "ERROR"}, "paramiko": {"level": "CRITICAL"}},
}
