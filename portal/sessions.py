"""Django's sessions and their users, found by ready statements: each open job page reads its own every second."""

from django.conf import settings
from django.contrib.auth import BACKEND_SESSION_KEY
from django.contrib.auth.backends import ModelBackend
from django.contrib.sessions.backends import db
from django.db import connection
from django.utils import timezone

from portal.models import User

_COLUMNS = ("id", "password", "is_superuser", "username", "email", "is_staff", "is_active")  # in the model's order


class SessionStore(db.SessionStore):
    """Its name salts the sessions' signatures, so with Django's own it reads those that are already stored."""

    def load(self) -> dict[str, object]:
        find = "SELECT session_data FROM django_session WHERE session_key = %s AND expire_date > %s"
        with connection.cursor() as cursor:
            cursor.execute(find, [self.session_key, connection.ops.adapt_datetimefield_value(timezone.now())])
            row = cursor.fetchone()
        data: dict[str, object] = self.decode(row[0]) if row else super().load()
        if BACKEND_SESSION_KEY in data:  # an older session names Django's
            data[BACKEND_SESSION_KEY] = settings.AUTHENTICATION_BACKENDS[0]
        return data


class Backend(ModelBackend):
    def get_user(self, user_id: int) -> User | None:
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT {', '.join(_COLUMNS)} FROM portal_user WHERE id = %s AND is_active", [user_id])
            row = cursor.fetchone()
        return User.from_db(connection.alias, _COLUMNS, row) if row else None
