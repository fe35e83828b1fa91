"""The value of `settings.SMTP`. The settings import this, so it needs no Django."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class MailServer:
    host: str
    port: int
    security: str
    sender: str
    sender_name: str
    user: str
    password: str = field(repr=False)

    @property
    def domain(self) -> str:
        return self.sender.partition("@")[2]
