"""What the commands that print a user's secret share."""

from typing import Any

from django.contrib.auth.hashers import make_password
from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError, CommandParser

from portal.campus import identities
from portal.management import database
from portal.models import User


class UserCommand(BaseCommand):
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", help="the user, who is created if need be")
        parser.add_argument("--staff", action="store_true", help="make the user staff")

    def user(self, options: dict[str, Any]) -> User:
        database.migrate()
        name = User.normalize_username(options["name"])
        try:
            User._meta.get_field("username").clean(name, None)
        except ValidationError as error:
            raise CommandError(f"{name!r} cannot be a user's name. {' '.join(error.messages)}") from None
        user = User.objects.get_or_create(username=name, defaults={"password": make_password(None)})[0]
        if identities.of(user):  # the name may have been meant for a new user
            self.stderr.write(f"Note: {name} exists, and signs in through the campus.")
        if options["staff"] and not (user.is_staff and user.is_active):
            user.is_staff = user.is_active = True
            user.save()
        if not user.is_active:
            raise CommandError(f"{name} is deactivated. Staff can change that in the admin site.")
        return user
