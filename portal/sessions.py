"""Django's sessions and their users, found by ready statements: each open job page reads its own every second."""

from django.conf import settings
from django.contrib.auth import BACKEND_SESSION_KEY
from django.contrib.auth.backends import ModelBackend
from django.contrib.sessions.backends import db
from django.contrib.sessions.models import Session
from django.db import connection
from django.utils import timezone

from jobs import prepared
from portal.models import User

_COLUMNS = ("id", "password", "is_superuser", "username", "email", "is_staff", "is_active")
_USER = prepared.Query(lambda pk: User.objects.filter(pk=pk, is_active=True).only(*_COLUMNS))
_DATA = prepared.Query(lambda key, now: Session.objects.filter(pk=key, expire_date__gt=now).values_list("session_data"))


class SessionStore(db.SessionStore):
    """Its name salts the sessions' signatures, so with Django's own it reads those that are already stored."""

    def load(self) -> dict[str, object]:
        rows = _DATA.tuples(self.session_key, connection.ops.adapt_datetimefield_value(timezone.now()))
        data: dict[str, object] = self.decode(rows[0][0]) if rows else super().load()
        if BACKEND_SESSION_KEY in data:  # an older session names Django's
            data[BACKEND_SESSION_KEY] = settings.AUTHENTICATION_BACKENDS[0]
        return data


class Backend(ModelBackend):
    def get_user(self, user_id: int) -> User | None:
        return _USER.first(user_id)
