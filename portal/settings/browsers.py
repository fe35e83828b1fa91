"""Signing in, cookies, and what a page may load."""

import hashlib

from csp.constants import NONE, SELF

from portal.settings.services import SECRET_KEY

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
