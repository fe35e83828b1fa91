"""Signing in, cookies, and what a page may load."""

import hashlib

from csp.constants import NONE, SELF

from portal.campus import configuration
from portal.settings.services import SECRET_KEY
from portal.settings.variables import switch, text

AUTH_USER_MODEL = "portal.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword")
]
OIDC = configuration.read(text)
PASSWORD_SIGN_IN = switch("PASSWORD_SIGN_IN") or not text("PASSWORD_SIGN_IN")
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "jobs:list"
AUTHENTICATION_BACKENDS = ["portal.sessions.Backend"]
SESSION_ENGINE = "portal.sessions"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"
# Browsers share cookies among a host's ports, and two homes can run at once.
_suffix = hashlib.sha256(SECRET_KEY.encode()).hexdigest()[:8]
SESSION_COOKIE_NAME = f"gpuportal-session-{_suffix}"
CSRF_COOKIE_NAME = f"gpuportal-csrf-{_suffix}"
CAMPUS_COOKIE_NAME = f"gpuportal-campus-{_suffix}"
KNOWN_BROWSER_COOKIE_NAME = f"gpuportal-browser-{_suffix}"
# A sign-in link's address is a secret. With no-referrer, forms would send “Origin: null” and fail the CSRF check.
SECURE_REFERRER_POLICY = "same-origin"
SECURE_CROSS_ORIGIN_OPENER_POLICY = "same-origin"
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        **{f"{kind}-src": [SELF] for kind in ("script", "style", "img", "connect")},
        "form-action": [SELF],
        **{name: [NONE] for name in ("default-src", "base-uri", "frame-ancestors")},
    }
}
