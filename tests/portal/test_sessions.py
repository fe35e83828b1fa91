from datetime import timedelta

from django.contrib.sessions.backends import db as django_own
from django.contrib.sessions.models import Session
from django.utils import timezone

from portal.sessions import SessionStore


def test_a_session_that_django_stored_is_read_until_it_expires(db):
    stored = django_own.SessionStore()
    stored["name"] = "alice"
    stored.save()
    assert SessionStore(stored.session_key)["name"] == "alice"
    Session.objects.update(expire_date=timezone.now() - timedelta(seconds=1))
    expired = SessionStore(stored.session_key)
    assert (expired.get("name"), expired.session_key) == (None, None)
