"""The portal's settings, kept away from the developer's own data."""

import atexit
import os
import shutil
import tempfile

os.environ["GPUPORTAL_HOME"] = tempfile.mkdtemp(prefix="gpuportal-tests-")
atexit.register(shutil.rmtree, os.environ["GPUPORTAL_HOME"], ignore_errors=True)
os.environ["GPUPORTAL_DATABASE_URL"] = os.environ.get("GPUPORTAL_TEST_DATABASE_URL", "")

from portal.settings import *  # noqa: F403
from portal.settings.services import DATABASES, HOME

if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    DATABASES["default"]["TEST"] = {"NAME": HOME / "test.sqlite3"}  # a file, so that threads lock as they do in use
SMTP = None  # never the developer's own mail server
OIDC, PASSWORD_SIGN_IN = None, True
# Counts outlast a test, and users' ids repeat. Tests of the limits set their own.
MAX_REQUESTS = MAX_STRANGER_REQUESTS = SIGN_IN_TRIES = SIGN_IN_TRIES_PER_NAME = SIGN_IN_TRIES_PER_ADDRESS = 10**9
WHITENOISE_AUTOREFRESH = True  # or each test client would list all static files anew
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
