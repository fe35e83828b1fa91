from typing import Any

from portal.management.user_command import UserCommand
from portal.server import address
from portal.views import signin


class Command(UserCommand):
    help = "Print a link that signs a user in once."

    def handle(self, *args: Any, **options: Any) -> str:
        return address.recall() + signin.new_link(self.user(options))
