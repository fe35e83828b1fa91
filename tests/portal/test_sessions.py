from datetime import timedelta

from django.contrib.auth import BACKEND_SESSION_KEY
from django.contrib.sessions.backends import db as django_own
from django.contrib.sessions.models import Session
from django.utils import timezone

from portal.models import User
from portal.sessions import SessionStore


def test_a_session_that_django_stored_is_read_until_it_expires(db):
    stored = django_own.SessionStore()
    stored["name"] = "alice"
    stored.save()
    assert SessionStore(stored.session_key)["name"] == "alice"
    Session.objects.update(expire_date=timezone.now() - timedelta(seconds=1))
    expired = SessionStore(stored.session_key)
    assert (expired.get("name"), expired.session_key) == (None, None)


def test_a_user_whom_djangos_backend_signed_in_stays_so_until_deactivated(alice):
    session = alice.browser.session
    session[BACKEND_SESSION_KEY] = "django.contrib.auth.backends.ModelBackend"
    session.save()
    user = alice.browser.get("/jobs").context["user"]
    assert (user, user.username, user.is_staff) == (alice.user, "alice", False)
    assert user.date_joined == alice.user.date_joined
    User.objects.update(is_active=False)
    assert alice.browser.get("/jobs").status_code == 302
