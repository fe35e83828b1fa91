from typing import Any

from django.conf import settings

from portal.management.user_command import UserCommand
from portal.views import signin


class Command(UserCommand):
    help = "Print a link that signs a user in once."

    def handle(self, *args: Any, **options: Any) -> str:
        return f"{settings.PUBLIC_URL}{signin.new_link(self.user(options))}"
