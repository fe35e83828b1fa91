"""Users, and the secrets that stand for them."""

import contextlib
import hashlib
import secrets
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import AbstractUser
from django.db import OperationalError, models
from django.db.models import Q
from django.utils import timezone


class User(AbstractUser):
    """There are two roles. Staff may do everything in the admin site."""

    def has_perm(self, perm: str, obj: object = None) -> bool:
        return self.is_active and self.is_staff

    def has_module_perms(self, app_label: str) -> bool:
        return self.is_active and self.is_staff


class CampusIdentity(models.Model):
    """An account at an OpenID provider, which signs its holder in as a user."""

    user = models.ForeignKey(User, models.CASCADE)
    issuer = models.CharField(max_length=255)
    subject = models.CharField(max_length=255)
    name = models.CharField(max_length=150, help_text="What the provider called it when it was linked.")
    made_staff = models.BooleanField(default=False, help_text="The user is staff because of a group at the provider.")
    created = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        verbose_name_plural = "campus identities"
        constraints = [
            models.UniqueConstraint(fields=["issuer", "subject"], name="one_user_per_identity"),
            models.UniqueConstraint(fields=["issuer", "user"], name="one_identity_per_user"),
        ]

    def __str__(self) -> str:
        return f"{self.name} at {self.issuer}"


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
    def issue(cls, user: User, **fields: object) -> str:
        secret = secrets.token_hex(24)
        cls(user=user, digest=_digest(secret), **fields).save()
        return secret


class ApiToken(Secret):
    USE_NOTED_EVERY = timedelta(hours=1)

    name = models.CharField(max_length=100, blank=True, help_text="Empty for one that “gpuportal token” made.")
    expires = models.DateTimeField(null=True, blank=True)
    last_used = models.DateTimeField(null=True, editable=False)

    class Meta:
        verbose_name = "API token"
        constraints = [models.UniqueConstraint(fields=["user", "name"], condition=~Q(name=""), name="token_name")]

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= timezone.now()

    @classmethod
    def find(cls, secret: str) -> "ApiToken | None":
        """It may have expired."""
        return cls.objects.filter(digest=_digest(secret), user__is_active=True).select_related("user").first()

    def note_use(self) -> None:
        now = timezone.now()
        if self.last_used is None or now - self.last_used >= self.USE_NOTED_EVERY:
            self.last_used = now
            with contextlib.suppress(OperationalError):  # a full disk must not keep anyone from reading
                ApiToken.objects.filter(pk=self.pk).update(last_used=now)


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
