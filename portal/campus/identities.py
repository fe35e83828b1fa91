"""Which user a campus account is. Only its issuer and subject decide that, never a name or a mail address."""

import itertools

from django.conf import settings
from django.db import IntegrityError, transaction

from portal.campus.claims import Visitor
from portal.campus.failures import Denied
from portal.models import CampusIdentity, User

# `gpuportal start` prints a link for whoever has this name, and `gpuportal link admin --staff` makes them staff.
RESERVED = "admin"


def of(user: User) -> CampusIdentity | None:
    return CampusIdentity.objects.filter(user=user, issuer=settings.OIDC.issuer).first() if settings.OIDC else None


def admit(visitor: Visitor) -> User | None:
    """Their user, or None if they may come in and have none yet."""
    if identity := _known(visitor):
        _follow_staff_group(identity, visitor)
    if visitor.why_not:
        raise Denied(f"{visitor.why_not} Ask the portal's staff for access.")
    if identity and not identity.user.is_active:
        raise Denied("Your user on this portal is deactivated. Ask its staff.")
    return identity.user if identity else None


def free_name(wanted: str) -> str:
    taken = {
        name.lower() for name in User.objects.filter(username__istartswith=wanted).values_list("username", flat=True)
    }
    names = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken and name != RESERVED)


def enrol(visitor: Visitor) -> User:
    """A new user, under a name that nobody has."""
    for _ in range(5):
        if user := admit(visitor):
            return user
        try:
            with transaction.atomic():
                return _attach(visitor, User.objects.create_user(free_name(visitor.name)))
        except IntegrityError:
            continue  # another request has just taken the name, or enrolled this very visitor
    raise Denied("No user could be made for you. Try again.")


def check_linkable(visitor: Visitor, user: User) -> None:
    if other := admit(visitor):
        remedy = "" if other == user else " Staff can remove that link, and you can then make this one."
        raise Denied(f"This campus account is already linked to the user {other}.{remedy}")
    if of(user):
        raise Denied(f"The user {user} is linked to another campus account. Staff can remove that link.")


def link(visitor: Visitor, user: User) -> None:
    check_linkable(visitor, user)
    try:
        with transaction.atomic():
            _attach(visitor, user)
    except IntegrityError:
        raise Denied("This campus account or this user has just been linked.") from None


def _known(visitor: Visitor) -> CampusIdentity | None:
    return CampusIdentity.objects.filter(issuer=visitor.issuer, subject=visitor.subject).select_related("user").first()


def _attach(visitor: Visitor, user: User) -> User:
    fields = {"issuer": visitor.issuer, "subject": visitor.subject, "name": visitor.name}
    _follow_staff_group(CampusIdentity.objects.create(user=user, **fields), visitor)
    return user


def _follow_staff_group(identity: CampusIdentity, visitor: Visitor) -> None:
    """The group takes away only what it gave, so staff who were appointed here stay staff."""
    user = identity.user
    gains, loses = visitor.is_staff and not user.is_staff, identity.made_staff and not visitor.is_staff
    if gains or loses:
        user.is_staff = identity.made_staff = gains
        with transaction.atomic():
            user.save(update_fields=["is_staff"])
            identity.save(update_fields=["made_staff"])
