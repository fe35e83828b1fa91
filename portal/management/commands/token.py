from typing import Any

from portal.management.user_command import UserCommand
from portal.models import ApiToken


class Command(UserCommand):
    help = "Print a new API token for a user."

    def handle(self, *args: Any, **options: Any) -> str:
        return ApiToken.issue(self.user(options))
