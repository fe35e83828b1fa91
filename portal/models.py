"""Users, and the secrets that stand for them."""

import hashlib
import secrets
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import AbstractUser
from django.db import models
from django.utils import timezone


class User(AbstractUser):
    """There are two roles. Staff may do everything in the admin site."""

    def has_perm(self, perm: str, obj: object = None) -> bool:
        return self.is_active and self.is_staff

    def has_module_perms(self, app_label: str) -> bool:
        return self.is_active and self.is_staff


class Secret(models.Model):
    """Only a digest is stored. The secret is random enough that a fast hash will do."""

    user = models.ForeignKey(User, models.CASCADE)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self._meta.verbose_name} of {self.user}"

    @classmethod
    def issue(cls, user: User) -> str:
        secret = secrets.token_hex(24)
        cls(user=user, digest=_digest(secret)).save()
        return secret


class ApiToken(Secret):
    class Meta:
        verbose_name = "API token"

    @classmethod
    def owner(cls, secret: str) -> User | None:
        return User.objects.filter(apitoken__digest=_digest(secret), is_active=True).first()


class SignInLink(Secret):
    @classmethod
    def redeem(cls, secret: str) -> User | None:
        oldest = timezone.now() - timedelta(seconds=settings.LINK_SECONDS)
        links = cls.objects.filter(digest=_digest(secret), created__gt=oldest, user__is_active=True)
        link = links.select_related("user").first()
        # Of two requests at once, only one deletes the row.
        return link.user if link and links.delete()[0] else None


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
