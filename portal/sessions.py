"""Django's sessions in the database, found by a ready statement: each open job page reads its own every second."""

from django.contrib.sessions.backends import db
from django.db import connection
from django.utils import timezone


class SessionStore(db.SessionStore):
    """Its name salts the sessions' signatures, so with Django's own it reads those that are already stored."""

    def load(self) -> dict[str, object]:
        find = "SELECT session_data FROM django_session WHERE session_key = %s AND expire_date > %s"
        with connection.cursor() as cursor:
            cursor.execute(find, [self.session_key, connection.ops.adapt_datetimefield_value(timezone.now())])
            row = cursor.fetchone()
        return self.decode(row[0]) if row else super().load()
